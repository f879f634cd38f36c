"""An SB3 ``VecEnv`` as one ordinary Gymnasium env."""

import pickle
from dataclasses import replace
from typing import Any

import gymnasium as gym
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv

from vav_envs.control.sending import HOOK, send_copy
from vav_envs.errors import InputError
from vav_envs.layers import layers
from vav_eval.text import listed
from vav_eval.world.vec_views import (
    Normalize,
    Stack,
    Transpose,
    View,
    as_batch,
    first_of,
    views_of,
)


class _Viewing(gym.Wrapper[Any, Any, Any, Any]):
    keeps = False
    """It is asked to keep the latest observation that it was given, as ``beneath``."""

    def __init__(self, env: gym.Env[Any, Any], view: Any) -> None:
        super().__init__(env)
        self.vec_view = view
        self.memory: dict[Any, Any] = {}
        self.observation_space = view.space(env.observation_space)

    def _shown(self, observation: Any) -> Any:
        if self.keeps:
            self.beneath = observation
        return first_of(self.vec_view(as_batch([observation]), [self.memory]))


class VecObservation(_Viewing, gym.ObservationWrapper[Any, Any, Any]):
    """Shows observations as ``VecNormalize`` or ``VecTransposeImage`` would."""

    def observation(self, observation: Any) -> Any:
        return self._shown(observation)


class StackedFrames(_Viewing):
    """Shows observations as ``VecFrameStack`` would."""

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self.memory.clear()
        return self._shown(observation), info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self._shown(observation), reward, terminated, truncated, info


def as_gym_env(env: VecEnv, inner: gym.Env[Any, Any] | None = None) -> gym.Env[Any, Any]:
    """Its first env, or another, showing what the VecEnv shows and paying unscaled rewards."""
    single = inner or first_env(env)
    views = views_of(env)[0]
    for view in views:
        if isinstance(view, Stack):
            single = StackedFrames(single, view)
        elif isinstance(view, Normalize) and view.is_blank and view is views[-1]:
            # It shows observations as they are, so that a model's own statistics can follow.
            single = VecObservation(single, replace(view, moments={}))
        elif isinstance(view, Transpose) or view.moments:
            single = VecObservation(single, view)
    return single


def first_env(env: VecEnv) -> gym.Env[Any, Any]:
    """The first env of a ``DummyVecEnv``, or a copy of the first in a ``SubprocVecEnv``."""
    if unknown := views_of(env)[1]:
        raise InputError(
            f"Cannot tell what the VecEnv wrapper {listed(unknown)} does to an episode. "
            "Give one Gymnasium env that shows the agent the same observations."
        )
    base = env.unwrapped
    if envs := inner_envs(env, 0):
        return envs[0]
    state = "closed " if getattr(base, "closed", False) else ""
    raise InputError(
        f"Cannot copy an env out of the {state}{type(base).__name__}. "
        "Give one Gymnasium env, made in the same way as those inside it."
    )


def inner_envs(env: VecEnv, index: int | None = None) -> list[gym.Env[Any, Any]]:
    """All, or one. Those of a ``SubprocVecEnv`` are copies."""
    base = env.unwrapped
    if isinstance(base, DummyVecEnv):
        return base.envs if index is None else [base.envs[index]]
    if isinstance(base, SubprocVecEnv) and not base.closed:
        base.set_attr(HOOK, send_copy, indices=index)
        return [pickle.loads(each) for each in base.env_method(HOOK, indices=index) if each]
    return []


def views_in(env: gym.Env[Any, Any] | None) -> list[View]:
    """The views that ``as_gym_env`` put around this env."""
    chain = [] if env is None else layers(env)
    return [each.vec_view for each in chain if isinstance(each, VecObservation | StackedFrames)]
