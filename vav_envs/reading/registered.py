"""Whether an env is the one that its id names, so that the registry's threshold is meant for it."""

import inspect
import warnings
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from vav_envs import layers
from vav_envs.control.borrowing import borrowed, exclusive
from vav_envs.control.copying import DISPLAY
from vav_envs.control.episode import at_random, copied, moments
from vav_envs.control.pickling import digest
from vav_envs.control.starts import Start
from vav_envs.layers import Env

_RENDERING = {"render_mode", "screen_width", "screen_height"}
_MUJOCO_RENDERING = {"width", "height", "camera_id", "camera_name", "default_camera_config"}
_PLUMBING = {
    "spec",
    "_np_random",
    "metadata",
    "_ezpickle_args",
    "_ezpickle_kwargs",
    "mujoco_renderer",
}
_STEPS = 3
_ABSENT = object()


def as_registered(env: Env) -> str:
    """Nothing if its task is as the registry has it, and else a clause that says what differs."""
    with exclusive():
        base = layers.layers(env)[-1]
        spec = gym.registry.get(base.spec.id) if base.spec else None
        if spec is None:
            return "it was not made from a registered id"
        return _arguments(base, spec) or _limit(env, spec) or _wrappers(env) or _state(base, spec)


def _arguments(base: Any, spec: EnvSpec) -> str:
    parameters = inspect.signature(type(base).__init__).parameters
    usual = {name: each.default for name, each in parameters.items()} | spec.kwargs
    changed = [
        f"{name}={value!r:.40}"
        for name, value in base.spec.kwargs.items()
        if name not in _rendering(base) and not _same(value, usual.get(name, _ABSENT))
    ]
    return f"it was made with {', '.join(changed)}" if changed else ""


def _limit(env: Env, spec: EnvSpec) -> str:
    limit, usual = layers.time_limit(env), spec.max_episode_steps
    if limit == usual:
        return ""
    own = "it has no time limit" if limit is None else f"its time limit is {limit} steps"
    return f"{own}, where {spec.id} has {usual or 'none'}"


def _wrappers(env: Env) -> str:
    active = layers.active_wrappers(env)
    for layer in layers.layers(env)[:-1]:
        patched = any(_is_patched(layer, name) for name in ("step", "reset"))
        if patched or (layer in active and not layers.keeps_task(layer)):
            return f"the wrapper {type(layer).__name__} may change its rewards, steps or endings"
    return ""


def _is_patched(layer: Env, name: str) -> bool:
    if (method := vars(layer).get(name)) is None:
        return False
    return not getattr(getattr(method, "func", method), "__module__", "").startswith("vav_envs.")


def _state(base: Env, spec: EnvSpec) -> str:
    """After the same reset and steps, it should hold all that a new env does, and no more."""
    try:
        with warnings.catch_warnings(action="ignore"), borrowed(base):
            drawn: Any = {"render_mode": base.render_mode} if base.render_mode else {}
            new = gym.make(spec.id, disable_env_checker=True, **drawn).unwrapped
            if type(new) is not type(base):
                return f"it is a {type(base).__name__}, and not a {type(new).__name__}"
            moved_alike = _same(_first_steps(base), _first_steps(new))
            changed = _changed(base, new)
            new.close()
    except Exception as error:  # The env's own code may raise anything.
        return f"it cannot be compared with a new {spec.id} ({type(error).__name__}: {error})"
    if changed:
        return f"its attribute {changed[0]} differs from that of a new {spec.id}"
    return "" if moved_alike else f"it moves in another way than a new {spec.id}"


def _first_steps(env: Env) -> list[Any]:
    return [
        (copied(now.observation), now.rewards[-1:], now.terminated, now.truncated)
        for now in moments(env, at_random(env), Start(0), _STEPS)
    ]


def _changed(base: Env, new: Env) -> list[str]:
    """The class's constants first, then as they were set, so causes come before effects."""
    own, usual = vars(base), vars(new)
    ignored = _PLUMBING | _rendering(base)
    return [
        name
        for name in sorted(own | usual, key=lambda name: not hasattr(type(base), name))
        if name not in ignored
        and not (DISPLAY.search(name.lower()) and usual.get(name) is None)
        and not _same(own.get(name, _ABSENT), usual.get(name, getattr(new, name, _ABSENT)))
    ]


def _rendering(base: Env) -> set[str]:
    is_mujoco = "gymnasium.MujocoEnv" in layers.ancestry(base)
    return _RENDERING | _MUJOCO_RENDERING if is_mujoco else _RENDERING


def _same(first: Any, second: Any) -> bool:
    if first is _ABSENT or second is _ABSENT:
        return False
    if isinstance(first, int | float | str | gym.Space):
        return bool(np.all(first == second))
    try:
        return digest(first) == digest(second)
    except Exception:  # What cannot be compared may differ.
        return False
