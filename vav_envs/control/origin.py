"""Telling whether an env is the one in which an episode was played."""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.layers import Env, env_name

VARIED = "_vav_varied"
"""An attribute of a base env: the parameters with which a survey made it."""

_KEPT = 16


def numbers_in(value: Any) -> Floats:
    """All the numbers of an observation or an action, in a row of their own."""
    if isinstance(value, Mapping):
        value = [value[key] for key in sorted(value, key=str)]
    if isinstance(value, list | tuple):
        return np.concatenate([np.zeros(0), *map(numbers_in, value)])
    array = np.asarray(value)
    return array.astype(np.float64).ravel() if array.dtype.kind in "biuf" else np.zeros(0)


def summed(observation: Any) -> tuple[float, ...]:
    """A few numbers that tell it from most others. Summing them again changes nothing."""
    numbers = np.nan_to_num(numbers_in(observation), posinf=0, neginf=0)
    return tuple(float(part.sum()) for part in np.array_split(numbers, _KEPT) if part.size)


@dataclass(frozen=True)
class Origin:
    """Wrappers that only show or record may differ, so this is about the base env."""

    name: str
    kind: str
    registered: bool = False
    arguments: dict[str, str] = field(default_factory=dict)
    """The plain ones that it was made with, less those that are the defaults."""
    first: tuple[float, ...] = ()
    """The episode's first observation, summed into a few numbers."""

    @classmethod
    def of(cls, env: Env, base_observation: Any = ()) -> Self:
        base, first = env.unwrapped, summed(base_observation)
        return cls(env_name(env), type(base).__name__, bool(base.spec), _arguments(base), first)

    def difference(self, other: "Origin") -> str:
        """How the other env differs, as a clause. Empty if it is not seen to."""
        both = self.registered and other.registered
        if self.kind != other.kind or (both and self.name != other.name):
            return f"this env is {other.name}"
        for name in sorted({*self.arguments, *other.arguments}) if both else ():
            ours, theirs = (each.arguments.get(name, "the default") for each in (self, other))
            if ours != theirs:
                return f"there {name} was {ours}, and here it is {theirs}"
        if other.first and not (
            len(self.first) == len(other.first)
            and np.allclose(self.first, other.first, rtol=1e-4, atol=1e-6)
        ):
            return "the same draws give this env another start"
        return ""


def _arguments(base: Env) -> dict[str, str]:
    defaults = {}
    with suppress(TypeError, ValueError):  # Not every class has a signature.
        defaults = {k: v.default for k, v in inspect.signature(type(base)).parameters.items()}
    given = (base.spec.kwargs if base.spec else {}) | vars(base).get(VARIED, {})
    return {
        name: repr(value) if isinstance(value, bool) else f"{value:.12g}"
        for name, value in given.items()
        if isinstance(value, int | float)
        and not any(word in name for word in ("render", "width", "height", "camera", "screen"))
        and not (isinstance(usual := defaults.get(name), int | float) and usual == value)
    }
