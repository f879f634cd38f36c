"""Pendulum with three features, some controllers for it, and some tastes."""

import math
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from vav_envs.layers import Env
from vav_envs.wrappers import RewardFeatures

FEATURES = ("height", "speed", "effort")
TASTES = {"upright": (1.0, -0.3, -0.2), "restful": (-0.4, -1.0, -0.6), "lively": (0.2, 1.0, -0.3)}
_MOST_SPEED, _MOST_TORQUE = 8.0, 2.0


def features(observation: Any, action: Any, next_observation: Any) -> list[float]:
    """Each is at most 1 on a step."""
    height, _, speed = next_observation.tolist()
    return [height, abs(speed) / _MOST_SPEED, min(abs(float(action[0])) / _MOST_TORQUE, 1)]


def make_env(steps: int = 200) -> Env:
    """It pays for nothing that a person here wants, so only their answers can tell."""
    env = gym.make("Pendulum-v1", max_episode_steps=steps)
    return RewardFeatures(env, features, FEATURES, [0, 0, 1])


@dataclass(frozen=True)
class Controller:
    style: str
    """``"balance"``, ``"brake"``, ``"spin"`` or ``"idle"``."""
    strength: float = 1.0
    """The share of the motor's torque that it may use."""

    def __repr__(self) -> str:
        return self.style if self.strength == 1 else f"{self.style} at {self.strength:.0%}"

    def act(self, observation: Any) -> Any:
        height, sine, speed = observation.tolist()
        if self.style == "balance" and height > 0.85:
            torque = -10 * math.atan2(sine, height) - 2 * speed
        elif self.style == "balance":  # Towards the energy of standing upright.
            torque = speed * (15 * (1 - height) - speed**2 / 2)
        else:
            torque = {"brake": -1, "spin": 5, "idle": 0}[self.style] * speed
        most = self.strength * _MOST_TORQUE
        return np.array([max(-most, min(torque, most))], np.float32)
