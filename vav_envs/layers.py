"""What can be told about an env and its wrappers without running them."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from inspect import getattr_static
from numbers import Real
from pathlib import Path
from types import FunctionType
from typing import Any

import gymnasium as gym
import numpy as np

from vav_envs.arrays import Floats
from vav_envs.errors import InputError
from vav_envs.weights import DEFAULT_GAMMA, check_feature_names, check_gamma, resolve_weights

Env = gym.Env[Any, Any]

# Wrappers of other libraries are known by name, so that none of those has to be imported.
_RECORDERS = {
    "gymnasium.HumanRendering",
    "gymnasium.OrderEnforcing",
    "gymnasium.PassiveEnvChecker",
    "gymnasium.RecordEpisodeStatistics",
    "gymnasium.RecordVideo",
    "gymnasium.RenderCollection",
    "mo_gymnasium.MORecordEpisodeStatistics",
    "stable_baselines3.Monitor",
    "vav_envs.RecordFeatureCounts",
}
_SUMMING_UP = {"gymnasium.RecordEpisodeStatistics", "stable_baselines3.Monitor"}
_EPISODE_CUTTERS = {"gymnasium.Autoreset", "gymnasium.TimeLimit"}
_STATELESS_VIEWS = {
    "gymnasium.DtypeObservation",
    "gymnasium.FilterObservation",
    "gymnasium.FlattenObservation",
    "gymnasium.GrayscaleObservation",
    "gymnasium.RescaleObservation",
    "gymnasium.ReshapeObservation",
    "gymnasium.ResizeObservation",
    "vav_eval.VecObservation",
}
_STACKS = "stacks frames, so what the agent sees depends on its past"
_OPAQUE = {
    "gymnasium.DelayObservation": "delays observations, so what the agent sees depends on its past",
    "gymnasium.FrameStackObservation": _STACKS,
    "gymnasium.TimeAwareObservation": "shows the time, which is no part of the state",
    "vav_eval.StackedFrames": _STACKS,
}
_VIEWS = {
    "gymnasium.ObservationWrapper",
    "gymnasium.Wrapper",
    "sb3_contrib.TimeFeatureWrapper",
    "vav_envs.FeatureObservation",
}
_REWARD_NORMALISERS = {"gymnasium.NormalizeReward", "mo_gymnasium.MONormalizeReward"}
_REWARD_MAPS = {"gymnasium.ClipReward", "gymnasium.TransformReward", "mo_gymnasium.MOClipReward"}
_ACTION_SCALERS = {"gymnasium.ClipAction", "gymnasium.RescaleAction"}
_PLAIN_STEPS = {"gymnasium.ObservationWrapper", "gymnasium.RewardWrapper", "gymnasium.Wrapper"}
_BLIND_TO_TIME = {
    "gymnasium.ActionWrapper",
    "mo_gymnasium.LinearReward",
    "vav_envs.FeatureObservation",
    "vav_envs.RewardWeights",
    "vav_envs.VectorReward",
}


def layers(env: Env) -> list[Env]:
    """The outermost wrapper first, and the base env last."""
    chain = [env]
    while isinstance(chain[-1], gym.Wrapper):
        chain.append(chain[-1].env)
    return chain


def is_recorder(layer: Env) -> bool:
    """It only watches or checks the steps."""
    return _steps_like(layer, _RECORDERS)


def sums_up(layer: Env) -> bool:
    """It is a recorder that puts ``"episode"`` into an episode's last ``info``."""
    return is_recorder(layer) and not _SUMMING_UP.isdisjoint(ancestry(layer))


def asks_for(recorder: Env, env: Env) -> set[str]:
    """Which of its records the user's wrappers name in their code, as a curriculum does."""
    chain, named = layers(env), set[Any]()
    for wrapper in chain[: chain.index(recorder)]:
        for kind in () if is_passive(wrapper) else type(wrapper).__mro__:
            for member in vars(kind).values():
                if isinstance(member, FunctionType) and not kind.__module__.startswith("gymnasium"):
                    named.update(member.__code__.co_names, member.__code__.co_consts)
    records = {name for name in dir(recorder) if "episode" in name or name.endswith("_queue")}
    return named & {"episode", *records}


def is_passive(layer: Env) -> bool:
    """It is no part of the model: a recorder, a time limit or an automatic reset."""
    return _steps_like(layer, _RECORDERS | _EPISODE_CUTTERS)


class Clipped(gym.Wrapper[Any, Any, Any, Any]):
    """It changes nothing, and says that the clips beneath it are a part of the reward."""


def training_aids(env: Env) -> list[Env]:
    """Clips of the reward, normalisers of it, and what goes on to map those."""
    aids: list[Env] = []
    scaled, clips = False, []
    for layer in reversed(layers(env)):
        if _steps_like(layer, _REWARD_NORMALISERS):
            scaled = True
            aids.append(layer)
        elif scaled and _name(type(layer)) in _REWARD_MAPS:
            aids.append(layer)
        elif _clips_reward(layer):
            clips.append(layer)
        elif _name(type(layer)) in ("vav_envs.RewardWeights", "vav_envs.RewardFeatures"):
            scaled, clips = False, []
        elif isinstance(layer, Clipped):
            clips = []
    return aids + clips


def _clips_reward(layer: Env) -> bool:
    if not _steps_like(layer, {"gymnasium.RewardWrapper"}):
        return False
    if _name(type(layer)) == "gymnasium.TransformReward":
        with suppress(Exception):  # The user's function may take only its env's own rewards.
            lowest, low, zero, high, highest = map(layer.reward, (-1e10, -1e9, 0.0, 1e9, 1e10))  # type: ignore[attr-defined]
            return bool(lowest == low < zero == 0 < high == highest)
    return "clip" in type(layer).__name__.lower()


def active_wrappers(env: Env) -> list[Env]:
    """Those that have a part in what a borrowed env does."""
    aids = training_aids(env)
    return [layer for layer in layers(env)[:-1] if not is_passive(layer) and layer not in aids]


def keeps_task(layer: Env) -> bool:
    """It is known to change only what the agent sees, or the scale of its actions."""
    return _steps_like(layer, _VIEWS | _OPAQUE.keys()) or _name(type(layer)) in _ACTION_SCALERS


def steps_once(layer: Env) -> bool:
    """It is known to take one inner step for each of its own."""
    return keeps_actions(layer) or is_passive(layer) or keeps_task(layer)


def has_methods_of(layer: Env, kind: type, names: Iterable[str] = ("step", "reset")) -> bool:
    """Neither a subclass nor an attribute has replaced them."""
    return all(
        name not in vars(layer) and getattr(type(layer), name, None) is getattr(kind, name, False)
        for name in names
    )


def is_stateless_view(layer: Env) -> bool:
    """Its ``observation`` is known to be a function of the inner observation alone."""
    return _name(type(layer)) in _STATELESS_VIEWS


def keeps_actions(layer: Env) -> bool:
    """It is known to pass each action on as it is."""
    ours = type(layer).__module__ == "vav_envs.wrappers"
    return ours or _steps_like(layer, _PLAIN_STEPS | {"mo_gymnasium.LinearReward"})


def passes_truncation(layer: Env) -> bool:
    """It is known to take one inner step, and to hand on its truncation without acting on it."""
    return _steps_like(layer, _PLAIN_STEPS | _BLIND_TO_TIME) and "step" not in vars(layer)


def why_opaque(layer: Env) -> str:
    """Why a well-known wrapper cannot be seen through, or nothing."""
    for name in ancestry(layer):
        if name in _OPAQUE:
            return _OPAQUE[name]
        if name == "gymnasium.NormalizeObservation" and getattr(
            layer, "update_running_mean", False
        ):
            return "is still updating its statistics (set its update_running_mean to False)"
    return ""


def is_blank(running: Any, n_envs: int = 1) -> bool:
    """A running mean and variance has seen one reset at most, and was not set by hand."""
    if running.count < 1:
        return not np.any(running.mean) and bool(np.all(running.var == 1))
    return bool(running.count < n_envs + 1)


def bookkeeping(holder: Any) -> Sequence[str]:
    """The attributes that it says have no effect on its episodes."""
    names = getattr_static(holder, "bookkeeping", ())
    if isinstance(names, str) and names in vars(holder):
        raise InputError(
            f'{type(holder).__name__}.bookkeeping must be a tuple of names, as in ("{names}",).'
        )
    # An env may have an attribute of this name that means something else.
    listed = isinstance(names, tuple | list | set | frozenset)
    return [name for name in names if isinstance(name, str)] if listed else ()


def if_bookkeeping(names: Sequence[str]) -> str:
    """The fix for attributes that cost an env its model, if they only keep track of the run."""
    if not names:
        return ""
    owner, _, name = names[0].partition(".")
    return (
        f" If {name} is only for logging, and never changes what the env does, give {owner} the "
        f'attribute bookkeeping = ("{name}",).'
    )


def has_masks(env: Env) -> bool:
    return any(callable(getattr(layer, "action_masks", None)) for layer in layers(env))


def action_mask(env: Env) -> Any:
    """What its ``action_masks()`` gives now, or None. As in sb3-contrib, ``info`` has no say."""
    for layer in layers(env):
        if callable(ask := getattr(layer, "action_masks", None)):
            return ask()
    return None


def time_limit(env: Env) -> int | None:
    """The shortest limit of the env's ``TimeLimit`` wrappers."""
    limited = (layer for layer in layers(env) if isinstance(layer, gym.wrappers.TimeLimit))
    return min((layer._max_episode_steps for layer in limited), default=None)


def own_gamma(env: Env) -> float | None:
    """The base env's ``gamma``, if that is a number."""
    gamma = getattr(env.unwrapped, "gamma", None)
    return float(gamma) if isinstance(gamma, Real) else None


def usable_gamma(env: Env) -> float:
    """The env's own if it can be a discount, and else the default."""
    with suppress(InputError):
        if (gamma := own_gamma(env)) is not None:
            return check_gamma(gamma, fixed_horizon=True)
    return DEFAULT_GAMMA


def is_ours(env: Env) -> bool:
    """The base env is VAV's or derives from one, so its attributes mean what we take them for."""
    return any(cls.__module__.startswith("vav_envs.") for cls in type(env.unwrapped).__mro__)


def env_name(env: Env) -> str:
    base = layers(env)[-1]
    if base.spec is None:
        return type(base).__name__
    path = base.spec.kwargs.get("map") if base.spec.namespace == "vav" else None
    return base.spec.id if path is None else Path(path).name


def broken_env(env: Env, error: BaseException) -> InputError:
    """The error for an env whose ``reset`` or ``step`` raised, or answered in the wrong form."""
    return InputError(
        f"Cannot run an episode of {env_name(env)} ({type(error).__name__}: {error}). Check it "
        "with gymnasium.utils.env_checker.check_env."
    )


@dataclass(frozen=True, eq=False)
class Declared:
    """The features that an env says it has."""

    names: tuple[str, ...]
    weights: Floats | None
    """None if it states none, as for a vector reward that nothing turns into a number."""
    in_info: bool
    """They come as ``info["features"]``, and not as a vector reward."""


def declared_features(env: Env) -> Declared | None:
    """The outermost word on the features and their weights."""
    scalarised = None
    for layer in layers(env):
        if scalarised is None and _name(type(layer)) == "mo_gymnasium.LinearReward":
            scalarised = np.array(layer.w, dtype=np.float64)  # type: ignore[attr-defined]
        names = _feature_names(layer)
        # An env may have attributes of these names that mean something else.
        with suppress(InputError):
            if names and (weights := getattr(layer, "weights", None)) is not None:
                weights = resolve_weights(weights if scalarised is None else scalarised, names)
                return Declared(names, weights, in_info=True)
    if shape := getattr(getattr(layer, "reward_space", None), "shape", None):
        names = names if len(names) == shape[0] else objective_names(shape[0])
        return Declared(names, scalarised, in_info=False)
    return Declared(names, None, in_info=True) if names else None


def _feature_names(layer: Env) -> tuple[str, ...]:
    try:
        return check_feature_names(getattr(layer, "feature_names", None))
    except InputError:
        return ()


def objective_names(count: int) -> tuple[str, ...]:
    return tuple(f"objective_{index}" for index in range(count))


def _steps_like(layer: Env, known: set[str]) -> bool:
    """Its ``step`` and ``reset`` are those of a known class, even if it is a subclass."""
    for cls in type(layer).__mro__:
        if _name(cls) in known:
            return True
        if "step" in vars(cls) or "reset" in vars(cls):
            return False
    return False


def ancestry(value: object) -> set[str]:
    """The classes of an object, as ``library.Class``."""
    return set(map(_name, type(value).__mro__))


def _name(cls: type) -> str:
    module = getattr(cls, "__module__", "builtins")  # SWIG's types name none.
    return f"{module.partition('.')[0]}.{cls.__name__}"
