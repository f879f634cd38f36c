"""Wrappers that make a world noisier, slower, heavier or more slippery."""

import math
import sys
from collections import deque
from collections.abc import Callable
from copy import deepcopy
from numbers import Real
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.utils import RecordConstructorArgs

from vav_envs.errors import InputError
from vav_envs.layers import Env, ancestry, env_name


class ObservationNoise(gym.ObservationWrapper[Any, Any, Any], RecordConstructorArgs):
    """Adds normal noise to each number that is observed, and keeps it within the space.

    Example:
        >>> env = ObservationNoise(gym.make("CartPole-v1"), std=0.05)
        >>> env.reset(seed=0)[0] in env.observation_space
        True
    """

    def __init__(self, env: Env, std: float) -> None:
        RecordConstructorArgs.__init__(self, std=std)
        gym.ObservationWrapper.__init__(self, env)
        self.std = _checked("observation_noise", std)
        if not _has_box(env.observation_space):
            raise InputError(
                f"observation_noise needs Box observations, not {env.observation_space}."
            )

    def observation(self, observation: Any) -> Any:
        return (
            _noisy(self.observation_space, observation, self.std, self) if self.std else observation
        )


class ActionNoise(gym.ActionWrapper[Any, Any, Any], RecordConstructorArgs):
    """Adds normal noise to a ``Box`` action. For a ``Discrete`` one, ``size`` is the chance that
    a random action takes its place."""

    def __init__(self, env: Env, size: float) -> None:
        RecordConstructorArgs.__init__(self, size=size)
        gym.ActionWrapper.__init__(self, env)
        is_discrete = isinstance(env.action_space, spaces.Discrete)
        self.size = _checked("action_noise", size, 1 if is_discrete else math.inf)
        if not (is_discrete or _has_box(env.action_space)):
            raise InputError(f"action_noise needs Box or Discrete actions, not {env.action_space}.")

    def action(self, action: Any) -> Any:
        space = self.action_space
        if not isinstance(space, spaces.Discrete):
            return _noisy(space, action, self.size, self) if self.size else action
        if self.size and self.np_random.random() < self.size:
            return int(space.start + self.np_random.integers(space.n))
        return action


class ActionDelay(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Each action takes effect so many steps late. Until then, an episode's first one is held."""

    def __init__(self, env: Env, steps: int) -> None:
        RecordConstructorArgs.__init__(self, steps=steps)
        gym.Wrapper.__init__(self, env)
        if _checked("action_delay", steps) % 1:
            raise InputError(f"action_delay must be a whole number of steps, but got {steps!r}.")
        self.steps, self._waiting = int(steps), deque[Any]()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._waiting.clear()
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        while len(self._waiting) <= self.steps:
            self._waiting.append(action.copy() if type(action) is np.ndarray else deepcopy(action))
        return self.env.step(self._waiting.popleft())


class _ScaleModel(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """It sets the model at each reset, since a copy of a MuJoCo env forgets what was set."""

    name: str
    arrays: tuple[str, ...]

    def __init__(self, env: Env, multiple: float) -> None:
        RecordConstructorArgs.__init__(self, multiple=multiple)
        gym.Wrapper.__init__(self, env)
        if not is_mujoco(env):
            raise InputError(f"{self.name} is for MuJoCo envs, and {env_name(env)} is none.")
        if not _checked(self.name, multiple) and self.name == "mass":
            raise InputError("mass must be above 0.")
        model = vars(env.unwrapped)["model"]
        self._scaled = {name: multiple * getattr(model, name) for name in self.arrays}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        model = vars(self.unwrapped)["model"]
        if any((getattr(model, name) != wanted).any() for name, wanted in self._scaled.items()):
            for name, wanted in self._scaled.items():
                getattr(model, name)[:] = wanted
            settle_mujoco(self)
        return self.env.reset(seed=seed, options=options)


class ScaleMass(_ScaleModel):
    """Multiplies the mass and the inertia of every body of a MuJoCo env."""

    name, arrays = "mass", ("body_mass", "body_inertia")


class ScaleFriction(_ScaleModel):
    """Multiplies the friction of every contact of a MuJoCo env."""

    name, arrays = "friction", ("geom_friction", "pair_friction")


DISTURBANCES: dict[str, tuple[Callable[[Env, Any], Env], float]] = {
    "mass": (ScaleMass, 1.0),
    "friction": (ScaleFriction, 1.0),
    "action_noise": (ActionNoise, 0.0),
    "action_delay": (ActionDelay, 0),
    "observation_noise": (ObservationNoise, 0.0),
}
"""Each with the value that changes nothing. The innermost is first."""


def is_mujoco(env: Env) -> bool:
    return "mujoco.MjModel" in ancestry(vars(env.unwrapped).get("model"))


def settle_mujoco(env: Env) -> None:
    """Bring up to date what MuJoCo derives from its model's numbers."""
    mujoco, model = sys.modules["mujoco"], vars(env.unwrapped)["model"]
    mujoco.mj_setConst(model, mujoco.MjData(model))


def _checked(name: str, value: Any, most: float = math.inf) -> float:
    if not (isinstance(value, Real) and 0 <= float(value) <= most and math.isfinite(value)):
        limits = "0 or more" if most == math.inf else f"from 0 to {most:g}"
        raise InputError(f"{name} must be a number, {limits}, but got {value!r}.")
    return float(value)


def _has_box(space: gym.Space[Any]) -> bool:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return any(map(_has_box, space.values() if isinstance(space, spaces.Dict) else space))
    return isinstance(space, spaces.Box)


def _noisy(space: gym.Space[Any], value: Any, std: float, env: Env) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _noisy(part, value[key], std, env) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_noisy(*pair, std, env) for pair in zip(space, value, strict=True))
    if not isinstance(space, spaces.Box):
        return value
    noisy = np.clip(value + env.np_random.normal(0, std, space.shape), space.low, space.high)
    return (noisy if np.issubdtype(space.dtype, np.floating) else noisy.round()).astype(space.dtype)
