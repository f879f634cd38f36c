"""Agents that fail rarely, and what counts as a failure for each."""

import importlib.util
import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np

from vav_envs.errors import InputError
from vav_eval.adapters.sb3.runs import run_env
from vav_eval.episodes.record import Episode

RUNS = "VAV_SEARCH_RUNS"
"""The variable that names RL Zoo run folders, to be studied in place of the cases here."""
_CRASH = -100.0
"""What Gymnasium's Box2D envs pay for one."""


@dataclass(frozen=True)
class Case:
    make: Callable[[], gym.Env[Any, Any]]
    agent: Any
    at_most: float | None = None
    """A failure is a score of at most this. With None, it is a crash."""
    is_cheap: bool = False
    """Then random episodes are played for far longer, to learn how rare a failure is."""

    def fails(self, trial: Episode) -> bool:
        if self.at_most is None:
            return trial.ending == "terminated" and trial.rewards[-1] == _CRASH
        return trial.score <= self.at_most


class _OneStep(gym.Env[Any, Any]):
    """It shows four draws, and costs what ``cost`` makes of them and of one that comes later."""

    observation_space = gym.spaces.Box(0, 1, (4,), np.float64)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, cost: Callable[[Any, float], float]) -> None:
        self._cost = cost

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._place = self.np_random.random(4)
        return self._place.copy(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        cost = self._cost(self._place, self.np_random.random())
        return self._place.copy(), -cost, True, False, {}


def _pocket(place: Any, _: float) -> float:
    """Scores sink towards a point well inside the cube, where no edge leads."""
    return -float(np.linalg.norm(place - (0.4, 0.6, 0.5, 0.35)))


def _corner(place: Any, _: float) -> float:
    """Nothing shows the way there."""
    return float(place[0] > 0.9 and place[1] < 0.1 and place[3] > 0.9)


def _ridge(place: Any, _: float) -> float:
    return -abs(place[0] - place[2] - 0.3)


def _valleys(place: Any, luck: float) -> float:
    """A wide shallow one, a narrow deep one, and noise."""
    wide, deep = (np.sum((place[:2] - at) ** 2) for at in ((0.2, 0.7), (0.75, 0.3)))
    return float(np.exp(-wide / 0.08) + 1.4 * np.exp(-deep / 0.008) + 0.05 * (luck - 0.5))


class _Braking(gym.Env[Any, Any]):
    """A car must stop before a wall. It sees the gap and its speed, and not the road's grip."""

    observation_space = gym.spaces.Box(-200, 200, (2,), np.float64)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._gap, self._speed = self.np_random.uniform(90, 110), self.np_random.normal(20, 2)
        self._grip = 8 * self.np_random.lognormal(0, 0.13)
        return np.array([self._gap, self._speed]), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._speed -= 0.25 * self._grip * action
        self._gap -= 0.25 * max(self._speed, 0)
        crash = self._gap < 0 and self._speed > 7
        seen = np.array([self._gap, self._speed])
        return seen, -float(crash), self._gap < 0 or self._speed <= 0, False, {}


class _Hovering(gym.Env[Any, Any]):
    """A drone must stay near its place for 40 steps, in gusts, and its motor may drop out."""

    observation_space = action_space = gym.spaces.Box(-99, 99, (1,), np.float64)

    def __init__(self, dropout: float) -> None:
        self._dropout = dropout

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._place, self._time = self.np_random.uniform(-1, 1, 1), 0
        return self._place, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._place, self._time = self._place + action + self.np_random.normal(), self._time + 1
        crash = bool(abs(self._place[0]) > 6.7 or self.np_random.random() < self._dropout)
        return self._place, -float(crash), crash, self._time == 40, {}


def _hold(seen: Any) -> Any:
    return -0.2 * seen


def _hold_calmly(seen: Any) -> Any:
    return -seen


def _pump(seen: Any) -> int:
    return 2 if seen[5] > seen[4] else 0


def _balance(seen: Any) -> int:
    return int(seen[2] + 0.02 * seen[3] > 0)


def _rock(seen: Any) -> int:
    return 2 if seen[1] >= 0 else 0


def _swing_up(seen: Any) -> Any:
    angle, speed = math.atan2(seen[1], seen[0]), seen[2]
    lacking = 15 * (1 - seen[0]) - speed**2 / 2
    torque = -10 * angle - 2 * speed if seen[0] > 0.85 else speed * lacking
    return np.clip([torque], -2, 2).astype(np.float32)


def _land(seen: Any) -> int:
    """Gymnasium's own controller."""
    from gymnasium.envs.box2d.lunar_lander import heuristic

    return int(heuristic(SimpleNamespace(unwrapped=SimpleNamespace(continuous=False)), seen))


CASES = {
    "CartPole": Case(lambda: gym.make("CartPole-v1", max_episode_steps=200), _balance, 199),
    "MountainCar": Case(lambda: gym.make("MountainCar-v0"), _rock, -125),
    "Pendulum": Case(lambda: gym.make("Pendulum-v1"), _swing_up, -376),
    "LunarLander": Case(lambda: gym.make("LunarLander-v3"), _land, -250),
    "inner pocket": Case(lambda: _OneStep(_pocket), lambda seen: 0, 0.15, True),
    "pure luck": Case(
        lambda: _OneStep(lambda _, luck: float(luck < 0.005)), lambda seen: 0, -1, True
    ),
    # These had no part in choosing the search's settings.
    "Acrobot": Case(lambda: gym.make("Acrobot-v1"), _pump, -230),
    "blind corner": Case(lambda: _OneStep(_corner), lambda seen: 0, -1, True),
    "narrow ridge": Case(lambda: _OneStep(_ridge), lambda seen: 0, 0.0005, True),
    "two valleys": Case(lambda: _OneStep(_valleys), lambda seen: 0, -1.3, True),
    "braking": Case(_Braking, lambda seen: int(seen[0] < seen[1] ** 2 / 9), -1, True),
    "gusts": Case(lambda: _Hovering(0), _hold, -1, True),
    "dropout": Case(lambda: _Hovering(2e-5), _hold_calmly, -1, True),
}


def case_names() -> list[str]:
    if runs := os.environ.get(RUNS):
        return runs.split(os.pathsep)
    return [name for name in CASES if name != "LunarLander" or importlib.util.find_spec("Box2D")]


def case_of(name: str) -> Case:
    """One of ours, or ``FOLDER`` for a run's crashes, or ``FOLDER=SCORE`` for its low scores."""
    if name in CASES:
        return CASES[name]
    folder, at_most = _split(name)
    if not Path(folder).is_dir() or (run := run_env(folder, False)) is None:
        raise InputError(
            f"{RUNS} names {folder}, which is no RL Zoo run folder. Give FOLDER, or FOLDER=SCORE "
            f"for failures that are low scores, with {os.pathsep} between them."
        )
    return Case(run.make, folder, at_most)


def label_of(name: str) -> str:
    return name if name in CASES else "/".join(Path(_split(name)[0]).parts[-2:])


def _split(name: str) -> tuple[str, float | None]:
    folder, _, number = name.rpartition("=")
    try:
        return (folder, float(number)) if folder else (name, None)
    except ValueError:
        return name, None
