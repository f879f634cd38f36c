"""Three continuous envs with a trade-off, each with a copy that steps many states at once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from vav_envs.arrays import Floats
from vav_envs.driver import dynamics
from vav_envs.driver.env import SCENERY
from vav_envs.layers import Env
from vav_envs.wrappers import RewardFeatures
from vav_eval.studies.values.learners import Copy

_CAR_STEPS = 400


@dataclass(frozen=True)
class Trade:
    make: Callable[[], Env]
    copy: Copy
    weights: dict[str, float]
    varied: str
    against: str
    """The feature that ``varied`` is traded against. Their ratio is what is measured."""
    hidden: tuple[float, ...] = ()
    """The weights of ``varied`` that planners are given."""
    ends: Any = None
    """(2, 2) the least and the most of each number of a state."""
    state_of: Callable[[Floats], Floats] = np.asarray

    @property
    def pair(self) -> tuple[float, float]:
        """The weights of ``varied`` that networks are trained with."""
        return self.weights[self.varied] / 10, self.weights[self.varied]

    def having(self, weight: float) -> Floats:
        return np.array([*(self.weights | {self.varied: weight}).values()])


def _joined(*parts: Any) -> Floats:
    return np.stack(parts, axis=-1)


def pendulum() -> Env:
    """Pendulum-v1, whose own reward is that of the weights (-1, -0.001)."""

    def features(step: Any) -> list[float]:
        effort = float(step.action[0]) ** 2
        return [-step.reward - 0.001 * effort, effort]

    return RewardFeatures(gym.make("Pendulum-v1"), features, ["error", "effort"], [-1, -0.001])


def _swing(states: Floats, controls: Floats) -> tuple[Floats, Floats, bool]:
    angle, speed, torque = states[..., 0], states[..., 1], 2 * controls[..., 0]
    faster = np.clip(speed + 0.75 * np.sin(angle) + 0.15 * torque, -8, 8)
    turned = (angle + 0.05 * faster + np.pi) % (2 * np.pi) - np.pi
    return _joined(turned, faster), _joined(angle**2 + 0.1 * speed**2, torque**2), False


def _car() -> Env:
    env = gym.make("MountainCarContinuous-v0", max_episode_steps=_CAR_STEPS)
    return RewardFeatures(env, lambda step: [1, step.action[0] ** 2], ["time", "effort"], [-1, -1])


def _roll(states: Floats, controls: Floats) -> tuple[Floats, Floats, Any]:
    place, force = states[..., 0], controls[..., 0]
    speed = np.clip(states[..., 1] + 0.0015 * force - 0.0025 * np.cos(3 * place), -0.07, 0.07)
    place = np.clip(place + speed, -1.2, 0.6)
    speed = np.where((place == -1.2) & (speed < 0), 0, speed)
    arrived = (place >= 0.45) & (speed >= 0)
    return _joined(place, speed), _joined(np.ones_like(force), force**2), arrived


def _drive(states: Floats, controls: Floats) -> tuple[Floats, Floats, bool]:
    """A state is the observation, whose last number is the time."""
    steer, accelerate = np.moveaxis(controls, -1, 0)
    car = dynamics.advance(np.moveaxis(states[..., :4], -1, 0), steer, accelerate, np)
    other = SCENERY[round(states.flat[-1] * dynamics.HORIZON) + 1]
    features = _joined(*dynamics.step_terms(car, other, np)) * dynamics.FEATURE_SCALE
    return _joined(*np.broadcast_arrays(*car, *other)), features, False


_FIRST = np.array([*dynamics.START, *SCENERY[0]])

TRADES = {
    "Pendulum": Trade(
        pendulum,
        Copy(
            lambda rng, count: rng.uniform([-np.pi, -1], [np.pi, 1], (count, 2)),
            _swing,
            lambda states: _joined(np.cos(states[..., 0]), np.sin(states[..., 0]), states[..., 1]),
            steps=200,
            spread=np.array([1, 1, 4]),
            strength=2.0,
            generations=300,
        ),
        {"error": -1, "effort": -2},
        "effort",
        "error",
        (-0.001, -0.005, -0.03, -0.1, -0.3, -1, -2),
        np.array([[-np.pi, -8], [np.pi, 8]]),
        lambda seen: _joined(np.arctan2(seen[..., 1], seen[..., 0]), seen[..., 2]),
    ),
    "MountainCar": Trade(
        _car,
        Copy(
            lambda rng, count: rng.uniform([-0.6, 0], [-0.4, 0], (count, 2)),
            _roll,
            np.asarray,
            steps=_CAR_STEPS,
            centre=np.array([-0.5, 0]),
            spread=np.array([0.4, 0.02]),
            starts=4,
        ),
        {"time": -1, "effort": -3},
        "effort",
        "time",
        (-0.1, -0.3, -0.6, -1, -3),
        np.array([[-1.2, -0.07], [0.6, 0.07]]),
    ),
    "Driver": Trade(
        lambda: gym.make("vav/Driver-v0"),
        Copy(
            lambda rng, count: np.tile(_FIRST, (count, 1)),
            _drive,
            np.asarray,
            steps=dynamics.HORIZON,
            centre=_FIRST,
            spread=np.array([0.2, 2, 0.5, 0.5, 0.2, 2, 0.5, 0.5, 0.5]),
            controls=2,
            starts=1,
            generations=600,
        ),
        dict(zip(dynamics.FEATURE_NAMES, dynamics.DEFAULT_WEIGHTS, strict=True)),
        "collision",
        "speed",
    ),
}
