"""Making an env with other values of its parameters. The user's own env is never changed."""

import inspect
import os
import re
import warnings
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from copy import deepcopy
from functools import partial, reduce
from numbers import Real
from typing import Any, Literal

import gymnasium as gym
import numpy as np

from vav_envs.control.cloning import clone
from vav_envs.control.origin import VARIED
from vav_envs.disturbances import DISTURBANCES, is_mujoco, settle_mujoco
from vav_envs.errors import InputError, unknown
from vav_envs.family import rewrapped
from vav_envs.layers import Env, ancestry, env_name, layers
from vav_envs.making import make_env
from vav_eval.across.sameness import look_at
from vav_eval.across.sources import Rejected
from vav_eval.world.opening import as_env

Route = Literal["factory", "constructor", "attribute", "ours"]
Values = Mapping[str, float]

_LISTED = 40
_NO_PARAMETERS = re.compile(r"^_|render|width|height|camera|screen|isopen")


class Variation:
    """``given`` is an env, an id, or a function or class that makes one. ``middles`` has, for each
    name that is to vary, the value to use where the env has no default."""

    def __init__(self, given: Any, middles: Values) -> None:
        is_id = isinstance(given, str | os.PathLike)
        self._factory = partial(make_env, given) if is_id else given if callable(given) else None
        self._takes = _arguments_of(self._factory) if self._factory else {}
        self._needed = {
            name: value
            for name, value in middles.items()
            if name in self._takes and self._takes[name].default is inspect.Parameter.empty
        }
        self.env = self._made({}) if self._factory else as_env(given)
        """As the user gave it, or as it is made by default."""
        if self._factory and self._made({}).unwrapped is self.env.unwrapped:
            self._factory, self._takes = None, {}
        self._own = _constructor_arguments(type(self.env.unwrapped))
        self._changes: dict[str, Any] = {}
        self._routes = {name: self._route(name) for name in middles}
        if "constructor" in self._routes.values() and not self._can_rebuild():
            self._routes |= {name: self._as_attribute(name) for name in self._by("constructor")}
        self.defaults = {name: self._default(name) for name in middles}
        """None where there is no number."""

    def make(self, values: Values) -> Env:
        try:
            with warnings.catch_warnings(action="ignore"):
                return self._make(values)
        except (Exception, SystemExit) as error:  # The user's code may raise anything.
            cause = error if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            raise Rejected(f"The env rejects this ({str(cause).rstrip('. :')}).") from error

    def _make(self, values: Values) -> Env:
        env = self._made({n: values[n] for n in self._by("factory")}) if self._factory else self.env
        if rebuilt := self._by("constructor"):
            env = self._rebuilt(env, {name: values[name] for name in rebuilt})
        # What a function hands to each env that it makes may be one and the same object.
        if env is self.env or any(len(_path(name)) > 1 for name in self._by("attribute")):
            env = clone(env)
        for name in self._by("attribute"):
            _set(env, name, values[name])
        vars(env.unwrapped)[VARIED] = dict(values)
        # A VecEnv's normaliser and frame stack are the agent's, so they come after a disturbance.
        view: Any = next((e for e in reversed(layers(env)) if "vec_view" in vars(e)), None)
        inner = view.env if view else env
        for name in (name for name in DISTURBANCES if name in self._by("ours")):
            inner = DISTURBANCES[name][0](inner, values[name])
        if view:
            view.env = inner
        return env if view else inner

    def _made(self, arguments: Values) -> Env:
        assert self._factory is not None
        try:
            return as_env(self._factory(**{**self._needed, **arguments}))
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            raise InputError(
                f"The function made no env: {type(error).__name__}: {error}"
            ) from error

    def _by(self, route: Route) -> list[str]:
        return [name for name, own in self._routes.items() if own == route]

    def _route(self, name: str) -> Route:
        passes_on = "**" in self._takes
        if name in self._takes or (name in self._own and passes_on):
            return "factory"
        if name in self._own:
            return "constructor"
        if _is_number(_get(self.env, name)):
            return "attribute"
        if name in DISTURBANCES:
            DISTURBANCES[name][0](self.env, DISTURBANCES[name][1])  # It may not suit the env.
            return "ours"
        known = [n for n in (*self._takes, *self._own) if _is_number(self._stated(n))]
        known += [n for n, value in vars(self.env.unwrapped).items() if _is_number(value)]
        known = [n for n in dict.fromkeys(known) if not _NO_PARAMETERS.search(n)][:_LISTED]
        ours = [n for n in DISTURBANCES if DISTURBANCES[n][1] == 0 or is_mujoco(self.env)]
        hint = str(unknown("parameter", name, [*known, *ours])).partition(" The choices")[0]
        raise InputError(
            f"{hint} The numbers of {env_name(self.env)} are: {', '.join(known) or 'none'}. You "
            f"can also vary a dotted attribute that is a number, or {', '.join(ours)}."
        )

    def _as_attribute(self, name: str) -> Route:
        if _is_number(_get(self.env, name)):
            return "attribute"
        raise InputError(
            f"{env_name(self.env)} cannot be made again as it is now, so {name} cannot vary. Give "
            f"a function that takes {name} and makes the env."
        )

    def _default(self, name: str) -> Any:
        route = self._routes[name]
        if route == "ours":
            return DISTURBANCES[name][1]
        value = _get(self.env, name) if route == "attribute" else self._stated(name)
        if not _is_number(value := self._changes.get(name, value)):
            return None
        declared = (self._takes.get(name) or self._own.get(name)) if route != "attribute" else None
        return float(value) if declared and declared.annotation in (float, "float") else value

    def _stated(self, name: str) -> Any:
        if name in self._takes:
            return self._takes[name].default
        return _made_with(self.env.unwrapped, self._own).get(name, self._own[name].default)

    def _can_rebuild(self) -> bool:
        """Only if a new one, with the plain attributes that were set since, is just like it."""
        with suppress(Exception):  # The user's code may raise anything.
            new = vars(self._rebuilt(self.env, {}).unwrapped)
            self._changes = {
                name: value
                for name, value in vars(self.env.unwrapped).items()
                if isinstance(value, Real | str) and isinstance(new.get(name), Real | str)
                if value != new[name] and name != "render_mode"
            }
            again = self._rebuilt(self.env, {})
            return look_at(lambda: again) == look_at(lambda: self.env) != (None, None)
        return False

    def _rebuilt(self, env: Env, values: Values) -> Env:
        old = env.unwrapped
        if old.spec and old.spec.entry_point:
            given: Any = {"render_mode": None, **values} if old.render_mode == "human" else values
            base = gym.make(old.spec, disable_env_checker=True, **given).unwrapped
        else:
            base = type(old)(**deepcopy(_made_with(old, self._own)) | dict(values))
        vars(base).update({k: v for k, v in self._changes.items() if k not in values})
        return rewrapped(env, base)


def _arguments_of(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """Those that can be given by name. ``**`` stands for any other."""
    with suppress(TypeError, ValueError):  # Not everything has a signature.
        return {
            "**" if each.kind is each.VAR_KEYWORD else name: each
            for name, each in inspect.signature(function).parameters.items()
            if each.kind not in (each.POSITIONAL_ONLY, each.VAR_POSITIONAL) and name != "self"
        }
    return {}


def _constructor_arguments(kind: type) -> dict[str, inspect.Parameter]:
    found: dict[str, inspect.Parameter] = {}
    for cls in (cls for cls in kind.__mro__[:-1] if "__init__" in vars(cls)):
        own = _arguments_of(vars(cls)["__init__"])
        passes_on = own.pop("**", None)
        found = own | found
        if not passes_on:
            break
    return found


def _made_with(base: Any, names: Collection[str]) -> dict[str, Any]:
    """Its constructor's arguments, as far as they are known."""
    if base.spec:
        return dict(base.spec.kwargs)
    if isinstance(base, gym.utils.EzPickle):
        given = zip(_arguments_of(type(base)), base._ezpickle_args, strict=False)
        return dict(given) | base._ezpickle_kwargs
    return {name: getattr(base, name) for name in names if hasattr(base, name)}


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _path(name: str) -> list[str]:
    return re.findall(r"[^.\[\]]+", name.removeprefix("unwrapped.")) or [name]


def _holder(env: Env, name: str) -> Any:
    return next((each for each in reversed(layers(env)) if hasattr(each, _path(name)[0])), None)


def _part(owner: Any, key: str) -> Any:
    if isinstance(owner, Mapping):
        return owner[key]
    return owner[int(key)] if key.isdigit() else getattr(owner, key)


def _get(env: Env, name: str) -> Any:
    with suppress(AttributeError, LookupError, TypeError):
        return reduce(_part, _path(name), _holder(env, name))
    return None


def _set(env: Env, name: str, value: float) -> None:
    holder, (*way, last) = _holder(env, name), _path(name)
    if (
        way
        and way[0] not in vars(holder)
        and not isinstance(getattr(type(holder), way[0]), property)
    ):
        setattr(holder, way[0], deepcopy(getattr(holder, way[0])))  # It is the whole class's.
    owner = reduce(_part, way, holder)
    if isinstance(owner, dict | list | np.ndarray):
        owner[last if isinstance(owner, dict) else int(last)] = value  # type: ignore[index]
    else:
        setattr(owner, last, value)
    if way[:1] == ["model"] and is_mujoco(env):
        settle_mujoco(env)
    if "gymnasium.CartPoleEnv" in ancestry(owner) and last in ("masspole", "masscart", "length"):
        pole: Any = owner
        pole.total_mass = pole.masspole + pole.masscart
        pole.polemass_length = pole.masspole * pole.length
