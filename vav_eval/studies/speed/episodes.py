"""Playing an SB3 model's episodes, beside other tools and beside the env alone.

Each side plays the same number of whole episodes, and its wall time is divided by their steps. The
other tools get their envs ready made. VAV's time is that of a whole ``verify``.
"""

import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from statistics import median
from typing import Any

import gymnasium as gym
import numpy as np

from vav_envs.control.episode import at_random
from vav_eval.harness.run import verify
from vav_eval.parallel import CAN_FORK
from vav_eval.studies.runner import Row
from vav_eval.studies.speed.timing import take_steps, timing_row

ALONE, ONE_CORE, TWO_CORES = "env alone", "VAV, 1 core", "VAV, 2 cores"
PEERS = ("evaluate_policy", "PyDSMC")
IN_PROCESSES = "SubprocVecEnv, 2 cores"
_ENVS, _ROUNDS = 32, 3

Side = Callable[[], Callable[[], int]]
"""Sets up the work that is timed, which returns its steps."""


class Tank(gym.Env[Any, Any]):
    """An env as a user might write it: keep a level up against a random drain."""

    observation_space, action_space = gym.spaces.Box(-99, 99, (2,)), gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.level = self.np_random.uniform(0, 2)
        return np.array([self.level, 0], np.float32), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        drain = self.np_random.normal(0, 0.05)
        self.level += 0.1 * float(action[0]) - drain
        return np.array([self.level, drain], np.float32), -abs(self.level - 1), False, False, {}


class Lagging(gym.Wrapper[Any, Any, Any, Any]):
    """A user's wrapper with state of its own: each action comes one step late."""

    def reset(self, **arguments: Any) -> Any:
        self.pending = np.zeros(1, np.float32)
        return self.env.reset(**arguments)

    def step(self, action: Any) -> Any:
        late, self.pending = self.pending, action
        return self.env.step(late)


def _tank() -> Any:
    return gym.wrappers.TimeLimit(Lagging(Tank()), 200)


def _space_invaders() -> Any:
    env = gym.make("ale_py:SpaceInvadersNoFrameskip-v4")
    return gym.wrappers.FrameStackObservation(gym.wrappers.AtariPreprocessing(env), 4)


@dataclass(frozen=True)
class Game:
    make: Callable[[], Any]
    episodes: int
    needs: str = "gymnasium"
    policy: str = "MlpPolicy"


GAMES = {
    "Pendulum": Game(partial(gym.make, "Pendulum-v1"), 1_024),
    "LunarLander": Game(partial(gym.make, "LunarLander-v3"), 1_024, "Box2D"),
    "HalfCheetah": Game(partial(gym.make, "HalfCheetah-v5"), 128, "mujoco"),
    "SpaceInvaders": Game(_space_invaders, 64, "ale_py", "CnnPolicy"),
    "own env and wrapper": Game(_tank, 1_024),
}


def playing(name: str, quick: bool, seed: int) -> Iterator[Row]:
    game = GAMES[name]
    slow = quick and game.needs != "gymnasium"
    if slow or not all(map(find_spec, ("stable_baselines3", game.needs))):
        return
    sides = sides_of(game, _ENVS if quick else game.episodes, seed)
    rounds = 1 if quick or game.policy == "CnnPolicy" else _ROUNDS
    times = [{side: _per_step(play) for side, play in sides.items()} for _ in range(rounds)]
    each = {side: median(turn[side] for turn in times) for side in sides}
    peer = min(each.keys() & PEERS, key=each.__getitem__)
    for side in (ONE_CORE, TWO_CORES):
        row = timing_row(f"a step of {name}, {side}", each[side], peer, each[peer])
        yield row | {"game": name, "seconds a step": each}


def sides_of(game: Game, episodes: int, seed: int) -> dict[str, Side]:
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

    model = PPO(game.policy, game.make(), n_steps=64, seed=seed, device="cpu")
    sides = {
        ALONE: partial(_alone, game, seed),
        PEERS[0]: partial(_evaluate_policy, model, DummyVecEnv, game, episodes),
    }
    if find_spec("pydsmc"):
        sides[PEERS[1]] = partial(_pydsmc, model, game, episodes)
    if CAN_FORK:
        kind = partial(SubprocVecEnv, start_method="fork")
        sides[IN_PROCESSES] = partial(_evaluate_policy, model, kind, game, episodes)
    ours = partial(_verify, model, game, episodes, seed)
    return sides | {ONE_CORE: partial(ours, 1), TWO_CORES: partial(ours, 2)}


def _per_step(side: Side) -> float:
    play = side()
    start = time.perf_counter()
    steps = play()
    return (time.perf_counter() - start) / steps


def _alone(game: Game, seed: int) -> Callable[[], int]:
    env = game.make()
    env.reset(seed=seed)
    policy: Any = at_random(env, seed)
    actions = [policy(None) for _ in range(20 * game.episodes)]

    def play() -> int:
        take_steps(env, actions, None)
        return len(actions)

    return play


def _verify(model: Any, game: Game, episodes: int, seed: int, jobs: int) -> Callable[[], int]:
    # With so wide a range there is no verdict, so every episode is played.
    options: dict[str, Any] = {"reference": 0, "return_range": (-1e12, 1e12), "search": 0}
    env = game.make()

    def play() -> int:
        report = verify(model, env, max_episodes=episodes, seed=seed, jobs=jobs, **options)
        assert len(report.scores) == episodes
        return report.results["rollout"].queries

    return play


def _evaluate_policy(model: Any, kind: Any, game: Game, episodes: int) -> Callable[[], int]:
    from stable_baselines3.common.evaluation import evaluate_policy

    envs = kind([game.make] * _ENVS)

    def play() -> int:
        _, lengths = evaluate_policy(model, envs, episodes, return_episode_rewards=True, warn=False)
        envs.close()
        return int(np.sum(lengths))

    return play


def _pydsmc(model: Any, game: Game, episodes: int) -> Callable[[], int]:
    from pydsmc import Evaluator, create_predefined_property

    envs = gym.vector.SyncVectorEnv([game.make] * _ENVS)
    evaluator = Evaluator(envs, log_dir=None, log_level=logging.ERROR)
    length = create_predefined_property("episode_length", epsilon=None)
    evaluator.register_properties([create_predefined_property("return", epsilon=None), length])

    def play() -> int:
        counts = dict.fromkeys(("episode_limit", "num_initial_episodes"), episodes)
        evaluator.eval(model, stop_on_convergence=False, deterministic=True, **counts)
        return round(length.mean * evaluator.total_episodes)

    return play
