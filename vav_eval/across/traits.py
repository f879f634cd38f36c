"""What a world is like when an episode begins: its plain attributes, and the user's factors."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum
from numbers import Real
from typing import Any

import numpy as np

from vav_envs.control.borrowing import borrowed
from vav_envs.control.copying import DISPLAY
from vav_envs.control.episode import at_random, moments
from vav_envs.control.lasting import slots
from vav_envs.control.origin import VARIED
from vav_envs.control.starts import Start
from vav_envs.disturbances import DISTURBANCES
from vav_envs.errors import InputError
from vav_envs.layers import Env

Traits = dict[str, float | str]
Factors = Mapping[str, Callable[[Env], Any]]

_MOST, _PARTS, _LETTERS = 200, 16, 60
_OURS = ("_np_random_seed", "layout_start", "layout_seed", "_saved_kwargs", VARIED)
_DISTURBANCES = tuple(f"{wrapper.__name__}." for wrapper, _ in DISTURBANCES.values())


def traits_of(env: Env, seeds: Sequence[int], own: Factors) -> tuple[Traits, ...]:
    """After a reset with each seed. No step is taken, so none is an effect of the agent's."""
    found, policy = [], at_random(env)
    with borrowed(env, disturb=True):
        for seed in seeds:
            next(moments(env, policy, Start(seed), 0))
            traits = {name: _asked(name, function, env) for name, function in own.items()}
            for name, slot in slots(env).items():
                short = name.partition(".")[2]
                is_ours = short.startswith(_OURS) or name.startswith(_DISTURBANCES)
                is_other = ".env." in name or DISPLAY.search(short.lower())
                if slot.is_leaf and not (is_ours or is_other):
                    traits |= {k: v for k, v in _plain(short, slot.value) if k not in own}
            found.append(dict(list(traits.items())[:_MOST]))
    return tuple(found)


def _plain(name: str, value: Any) -> Iterator[tuple[str, float | str]]:
    if isinstance(value, Enum | str | bool | np.bool_):
        yield name, (value.name if isinstance(value, Enum) else str(value))[:_LETTERS]
    elif isinstance(value, Real) and abs(value) < 1e300:  # type: ignore[operator]
        yield name, float(value)
    elif isinstance(value, np.ndarray) and value.size <= _PARTS:
        yield from _plain(name, value.tolist())
    elif isinstance(value, tuple | list) and 0 < len(value) <= _PARTS:
        parts = [pair for i, part in enumerate(value) for pair in _plain(f"{name}[{i}]", part)]
        if parts and all(isinstance(part, float) and not part % 1 for _, part in parts):
            yield name, f"({', '.join(f'{part:g}' for _, part in parts)})"  # A cell, perhaps.
        yield from parts[:_PARTS]


def _asked(name: str, function: Callable[[Env], Any], env: Env) -> float | str:
    try:
        answer = function(env)
    except (Exception, SystemExit) as error:  # The user's code may raise anything.
        raise InputError(
            f"The factor {name!r} failed ({type(error).__name__}: {error}). It is given a world's "
            "env, with its wrappers, after a reset."
        ) from error
    answer = answer.item() if isinstance(answer, np.ndarray) and answer.size == 1 else answer
    if isinstance(answer, Enum | str | bool | np.bool_ | Real) and answer not in (
        math.inf,
        -math.inf,
    ):
        for _, value in _plain(name, answer):
            return value
    raise InputError(
        f"The factor {name!r} must give a number, a truth value or a text, not {answer!r:.60}."
    )
