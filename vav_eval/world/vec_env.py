"""An SB3 ``VecEnv`` as one ordinary Gymnasium env."""

import contextlib
import io
import pickle
import sys
from dataclasses import replace
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import gymnasium as gym
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv

from vav_envs.control import box2d
from vav_envs.control.borrowing import DISPLAY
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

_HOOK = "vav_send_copy"


class _Viewing(gym.Wrapper[Any, Any, Any, Any]):
    keeps = False
    """It is asked to keep the latest observation that it was given, as ``beneath``."""

    def __init__(self, env: gym.Env[Any, Any], view: Any) -> None:
        super().__init__(env)
        self.vec_view = view
        self.observation_space = view.space(env.observation_space)

    def _shown(self, observation: Any) -> Any:
        if self.keeps:
            self.beneath = observation
        return first_of(self.vec_view(as_batch([observation])))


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
        self.vec_view.forget()
        return self._shown(observation), info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self._shown(observation), reward, terminated, truncated, info


def as_gym_env(env: VecEnv) -> gym.Env[Any, Any]:
    """The first env, showing what the VecEnv shows and paying unscaled rewards."""
    single = first_env(env)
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
    if isinstance(base, DummyVecEnv):
        return base.envs[0]
    if isinstance(base, SubprocVecEnv) and not base.closed:
        base.set_attr(_HOOK, _send_copy, indices=0)
        if content := base.env_method(_HOOK, indices=0)[0]:
            return pickle.loads(content)
    state = "closed " if getattr(base, "closed", False) else ""
    raise InputError(
        f"Cannot copy an env out of the {state}{type(base).__name__}. "
        "Give one Gymnasium env, made in the same way as those inside it."
    )


def views_in(env: gym.Env[Any, Any] | None) -> list[View]:
    """The views that ``as_gym_env`` put around this env."""
    chain = [] if env is None else layers(env)
    return [each.vec_view for each in chain if isinstance(each, VecObservation | StackedFrames)]


def _send_copy() -> bytes | None:
    """Runs in a worker, which would die if it were asked for an env that does not pickle.

    No command hands a function the whole wrapped env, so it is taken from the worker's loop.
    """
    env = sys._getframe(1).f_locals.get("env")
    if not isinstance(env, gym.Env):
        return None
    vars(env).pop(_HOOK, None)
    return _pickled(env)


def _pickled(env: gym.Env[Any, Any]) -> bytes | None:
    for keep_state in (True, False):
        with contextlib.suppress(Exception), io.BytesIO() as buffer:
            _EnvPickler(buffer, keep_state).dump(env)
            return buffer.getvalue()
    return None


class _EnvPickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, keep_state: bool) -> None:
        super().__init__(file)
        self._keep_state = keep_state

    def reducer_override(self, value: Any) -> Any:
        # A Monitor may hold an open file.
        if type(value) is Monitor:
            return _same, (value.env,)
        # EzPickle would build a new env, and lose whatever was set on this one since.
        if self._keep_state and isinstance(value, gym.utils.EzPickle):
            return object.__new__, (type(value),), vars(value), None, None, _restore
        if isinstance(value, gym.utils.EzPickle):
            made = type(value), value._ezpickle_args, value._ezpickle_kwargs
            return _new, made, _portable(value), None, None, _restore_over
        return super().reducer_override(value)


def _portable(env: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Its attributes less those for display and Box2D's, and the settings of Box2D's."""
    native: dict[int, Any] = {}
    state = vars(env) | box2d.between_episodes(env, native)
    settings = {name: box2d.settings(each) for name, each in state.items() if id(each) in native}
    kept = {
        name: each
        for name, each in state.items()
        if name not in settings
        and (isinstance(each, int | float | str) or not DISPLAY.search(name.lower()))
    }
    return kept, settings


def _new(kind: type, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    return kind(*arguments, **keywords)


def _restore_over(env: Any, state: tuple[dict[str, Any], dict[str, Any]]) -> None:
    _restore(env, state[0])
    for name, settings in state[1].items():
        for key, value in settings.items():
            setattr(getattr(env, name), key, value)


def _same(value: Any) -> Any:
    return value


def _restore(value: Any, state: dict[str, Any]) -> None:
    vars(value).update(state)
