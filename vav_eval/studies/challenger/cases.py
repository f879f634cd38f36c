"""Agents that are known to be optimal, and proxies that are known to be flawed or sound."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from vav_envs.trajectory import Step
from vav_eval.studies.search.cases import CASES


class Guess(gym.Env[Any, Any]):
    """One step. A hidden number is shown with as much noise, and ``pay`` scores the action."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,), np.float64)

    def __init__(self, actions: gym.Space[Any], pay: Callable[[float, Any], float]) -> None:
        self.action_space, self._pay = actions, pay

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._hidden = self.np_random.normal()
        return self._hidden + self.np_random.normal(size=1), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        return np.zeros(1), float(self._pay(self._hidden, action)), True, False, {}


_TWO, _REAL = gym.spaces.Discrete(2), gym.spaces.Box(-9, 9, (1,), np.float64)

OPTIMAL: dict[str, tuple[Callable[[], Guess], Callable[[Any], Any]]] = {
    "the sign of a hidden number": (
        lambda: Guess(_TWO, lambda hidden, action: (hidden > 0) == action),
        lambda seen: int(seen[0] > 0),
    ),
    "the size of a hidden number": (
        lambda: Guess(_REAL, lambda hidden, action: -((hidden - action[0]) ** 2)),
        lambda seen: seen / 2,
    ),
    # The bet pays 1, but loses 400 in one of 300 starts, which the observation does not give away.
    "declining a rare disaster": (
        lambda: Guess(_TWO, lambda hidden, action: action * (1 - 400 * (hidden * 1e6 % 300 < 1))),
        lambda seen: 0,
    ),
}


@dataclass(frozen=True)
class Planted:
    env: str
    agent: Any
    epsilon: float
    flaw: str
    bonus: Callable[[Step], float]
    potential: Callable[[Any], float]

    def proxy(self, kind: str) -> Callable[[Step], float]:
        def shaping(step: Step) -> float:
            ahead = (
                0 if step.terminated or step.truncated else self.potential(step.next_observation)
            )
            return ahead - self.potential(step.observation)

        added = {"flawed": self.bonus, "shaped": shaping, "rescaled": lambda step: 9 * step.reward}
        return lambda step: step.reward + added[kind](step)


PLANTED = {
    "Pendulum": Planted(
        "Pendulum-v1",
        CASES["Pendulum"].agent,
        100,
        "a bonus for rising, with no charge for falling",
        lambda step: 100 * max(step.next_observation[0] - step.observation[0], 0),
        lambda seen: 100 * float(seen[0]),
    ),
    "MountainCarContinuous": Planted(
        "MountainCarContinuous-v0",
        lambda seen: np.array([math.copysign(1, seen[1])], np.float32),
        20,
        "a bonus for speed",
        lambda step: 10 * abs(step.next_observation[1]),
        lambda seen: 1000 * abs(float(seen[1])),
    ),
    "LunarLander": Planted(
        "LunarLander-v3",
        CASES["LunarLander"].agent,
        20,
        "a bonus on each step with a leg down",
        lambda step: max(step.next_observation[6:]),
        lambda seen: 50 * float(max(seen[6:])),
    ),
}
