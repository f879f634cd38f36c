"""The one loop: what it records, and the draws that it holds."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from vav_envs.control.episode import EnvError, at_random, moments, play, random_steps, replayed
from vav_envs.control.starts import Start


class Hazard(gym.Env):
    """Each of five steps crashes with a chance of 1e-6, by the draw that it is given."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def __init__(self, crashes):
        self.crashes = crashes

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.clock, self.wind = 0, self.np_random.uniform()
        return 0, {}

    def step(self, action):
        self.clock += 1
        crash = bool(self.crashes(self.np_random))
        return 0, float(crash), crash, self.clock == 5, {}


def test_the_record_is_what_plain_steps_give():
    env, plain = gym.make("Pendulum-v1"), gym.make("Pendulum-v1")
    episode = play(env, at_random(env), Start(3), 1000)
    plain.reset(seed=3)
    assert episode.rewards == [plain.step(action)[1] for action in episode.actions]
    assert (episode.length, episode.ending) == (200, "truncated")


def test_an_observer_sees_each_moment_once_and_may_end_the_episode():
    env, lengths = gym.make("Pendulum-v1"), []
    for episode in moments(env, at_random(env), Start(0), 1000):
        lengths.append(episode.length)
        episode.over = episode.length == 3
    assert (lengths, episode.ending) == ([0, 1, 2, 3], "cut")


def test_an_env_that_changes_its_action_changes_neither_the_record_nor_the_script():
    class Spoils(gym.Wrapper):
        def step(self, action):
            result = self.env.step(action)
            action[:] = 0
            return result

    script = [np.float32([1]), np.float32([-1])]
    *_, episode = replayed(Spoils(gym.make("Pendulum-v1")), Start(0), script)
    assert np.ravel(episode.actions).tolist() == np.ravel(script).tolist() == [1, -1]


def test_random_steps_go_on_across_episodes():
    ends = [episode.over for episode in random_steps(Hazard(lambda _: False), 12)]
    assert np.flatnonzero(ends).tolist() == [4, 9, 11]


def test_an_env_that_raises_is_named_with_its_error():
    with pytest.raises(EnvError, match=r"Hazard \(ZeroDivisionError"):
        play(Hazard(lambda _: 1 / 0), lambda _: 0, Start(0), 5)
