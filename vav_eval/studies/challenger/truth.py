"""Pendulum and MountainCar with a charge for effort, solved by dynamic programming on a grid."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import gymnasium as gym
import numpy as np
from scipy import sparse

from vav_envs.arrays import Floats
from vav_eval.queries import Queries, Situations

_POINTS, _HORIZON = 201, 200


class Charged(gym.Wrapper[Any, Any, Any, Any]):
    """The square of the torque, or each push, costs so much more."""

    def __init__(self, name: str, charge: float) -> None:
        super().__init__(gym.make(name))
        self.charge, self.is_car = charge, name.startswith("MountainCar")

    def step(self, action: Any) -> Any:
        observation, reward, *others = self.env.step(action)
        effort = action != 1 if self.is_car else float(action[0]) ** 2
        return observation, float(reward) - self.charge * effort, *others


@dataclass(frozen=True)
class Grid:
    """The envs' equations, written again for arrays. A state is a place and a speed."""

    is_car: bool
    charge: float

    @property
    def actions(self) -> Any:
        return np.arange(3) if self.is_car else np.linspace(-2, 2, 21)

    @property
    def ends(self) -> Floats:
        return np.array([(-1.2, 0.6), (-0.07, 0.07)] if self.is_car else [(-np.pi, np.pi), (-8, 8)])

    def states(self, observations: Any) -> tuple[Floats, Floats]:
        *place, speed = np.array(observations, np.float64).T
        return place[0] if self.is_car else np.arctan2(place[1], place[0]), speed

    def step(self, place: Floats, speed: Floats) -> tuple[Floats, Any, Floats, Floats]:
        """(N,) → (N, A) each: the reward, whether it goes on, and the next state."""
        x, v, u = place[:, None], speed[:, None], self.actions
        if self.is_car:
            v = np.clip(v + 0.001 * (u - 1) - 0.0025 * np.cos(3 * x), -0.07, 0.07)
            x = np.clip(x + v, -1.2, 0.6)
            v = np.where((x == -1.2) & (v < 0), 0, v)
            return -1 - self.charge * (u != 1) + 0 * x, (x < 0.5) | (v < 0), x, v
        reward = -(x**2 + 0.1 * v**2 + (0.001 + self.charge) * u**2)
        v = np.clip(v + 0.05 * (15 * np.sin(x) + 3 * u), -8, 8)
        return reward, 1, (x + 0.05 * v + np.pi) % (2 * np.pi) - np.pi, v

    def corners(self, place: Floats, speed: Floats) -> tuple[Any, Floats]:
        """(..., 4) the points of the grid around each state, and their shares."""
        lows, highs = self.ends.T
        at = (np.stack([place, speed], -1) - lows) / (highs - lows) * (_POINTS - 1)
        cell = np.clip(at.astype(int), 0, _POINTS - 2)
        a, b = np.moveaxis(at - cell, -1, 0)
        shares = np.stack([(1 - a) * (1 - b), (1 - a) * b, a * (1 - b), a * b], -1)
        return (cell @ [_POINTS, 1])[..., None] + np.array([0, 1, _POINTS, _POINTS + 1]), shares

    def value(self, place: Floats, speed: Floats) -> Floats:
        """The best score of a whole episode."""
        points, shares = self.corners(place, speed)
        return (_solved(self)[points] * shares).sum(axis=-1)

    def planner(self) -> Queries:
        """It always acts as is best at the first step."""

        def actions(situations: Situations) -> Any:
            reward, goes_on, *after = self.step(*self.states(situations.observations))
            best = self.actions[(reward + goes_on * self.value(*after)).argmax(axis=1)]
            return best if self.is_car else best[:, None].astype(np.float32)

        return Queries(f"planner for {self.charge:g}", actions, repeatable=True)


@cache
def _solved(grid: Grid) -> Floats:
    axes = np.meshgrid(*(np.linspace(low, high, _POINTS) for low, high in grid.ends), indexing="ij")
    reward, goes_on, *after = grid.step(*map(np.ravel, axes))
    points, shares = grid.corners(*after)
    entries = (shares * np.expand_dims(goes_on, -1)).ravel(), points.ravel()
    moves = sparse.csr_array((*entries, 4 * np.arange(reward.size + 1)), (reward.size, len(reward)))
    values = np.zeros(len(reward))
    for _ in range(_HORIZON):
        values = (reward + (moves @ values).reshape(reward.shape)).max(axis=1)
    return values
