"""An env whose every frame tells its state, and reports with episodes that we choose."""

from dataclasses import replace

import gymnasium as gym
import numpy as np

from vav_envs.control.borrowing import borrowed
from vav_eval import verify
from vav_eval.counterexample import Counterexample
from vav_eval.figures.recording import with_replays

TURN = 3


class Ledge(gym.Env):
    """Action 1 walks towards a ledge at 6. A frame is red by the place, and green by the time."""

    observation_space = gym.spaces.Box(0, np.inf, (2,), np.float64)
    action_space = gym.spaces.Discrete(2)
    action_names = ("wait", "walk")
    metadata = {"render_modes": ["rgb_array"], "render_fps": 30}  # noqa: RUF012

    def __init__(self, length=10):
        self.length = length

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.time = self.np_random.random(), 0
        return np.array([self.place, 0.0]), {}

    def step(self, action):
        self.place, self.time = self.place + action, self.time + 1
        fell = self.place >= 6
        reward = -20 - self.place if fell else 1.0
        return np.array([self.place, self.time]), reward, fell, self.time == self.length, {}

    def render(self):
        assert self.render_mode == "rgb_array"
        frame = np.zeros((40, 60, 3), np.uint8)
        frame[:36] = 30 * int(self.place), self.time % 256, 0
        return frame


class Unseen(Ledge):
    metadata = {"render_modes": []}  # noqa: RUF012


def fall(env, seed, *, corrected=True):
    """It walks off, and could have waited from ``TURN`` on."""
    episodes = [1] * 6, [1] * TURN + [0] * (env.unwrapped.length - TURN)
    scores = []
    for actions in episodes:
        env.reset(seed=seed)
        scores.append(float(sum(env.step(action)[1] for action in actions)))
    better = (episodes[1], scores[1]) if corrected else ()
    return Counterexample(seed, episodes[0], scores[0], TURN, *better)


def report_on(env, count=1, *, corrected=True, **options):
    report = verify(lambda _: 1, env, search=0, **{"max_episodes": 20} | options)
    with borrowed(env, disturb=True):
        examples = tuple(fall(env, seed, corrected=corrected) for seed in range(count))
        return replace(report, counterexamples=with_replays(report.world, examples))
