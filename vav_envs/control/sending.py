"""An env as bytes for another process, with whatever was set on it since it was made."""

import io
import sys
from contextlib import suppress
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import gymnasium as gym

from vav_envs.control import box2d
from vav_envs.control.copying import DISPLAY
from vav_envs.layers import ancestry

HOOK = "vav_send_copy"


def with_envs_pickled(value: Any) -> bytes | None:
    """None if it cannot be pickled."""
    for keep_state in (True, False):
        with suppress(Exception), io.BytesIO() as buffer:
            _EnvPickler(buffer, keep_state).dump(value)
            return buffer.getvalue()
    return None


def send_copy() -> bytes | None:
    """Runs in the worker of a vector env, which dies if its answer does not pickle.

    No command hands a function the whole wrapped env, so it is taken from the worker's loop.
    """
    env = sys._getframe(1).f_locals.get("env")
    if not isinstance(env, gym.Env):
        return None
    vars(env).pop(HOOK, None)
    return with_envs_pickled(env)


class _EnvPickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, keep_state: bool) -> None:
        super().__init__(file)
        self._keep_state = keep_state

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, gym.Wrapper) and "stable_baselines3.Monitor" in ancestry(value):
            closed = vars(value) | {"results_writer": None}  # That holds an open file.
            return object.__new__, (type(value),), (closed, {}), None, None, _restore
        if not isinstance(value, gym.utils.EzPickle):
            return super().reducer_override(value)
        # EzPickle would build a new env, and lose whatever was set on this one since.
        if self._keep_state:
            return object.__new__, (type(value),), (vars(value), {}), None, None, _restore
        made = type(value), value._ezpickle_args, value._ezpickle_kwargs
        return _new, made, _portable(value), None, None, _restore


def _portable(env: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Its attributes less those that a new env makes for itself, and the settings of Box2D's."""
    native: dict[int, Any] = {}
    state = vars(env) | box2d.between_episodes(env, native)
    settings = {name: box2d.settings(each) for name, each in state.items() if id(each) in native}
    kept = {
        name: each
        for name, each in state.items()
        if name not in (*settings, "ale", "load_game")
        and (isinstance(each, int | float | str) or not DISPLAY.search(name.lower()))
    }
    return kept, settings


def _new(kind: type, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    return kind(*arguments, **keywords)


def _restore(env: Any, state: tuple[dict[str, Any], dict[str, Any]]) -> None:
    vars(env).update(state[0])
    for name, settings in state[1].items():
        for key, value in settings.items():
            setattr(getattr(env, name), key, value)
