"""Gymnasium spaces, and a model's observations, as JSON values."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np
from gymnasium import Space, spaces

from vav_envs.errors import InputError
from vav_envs.tabular.observations import Observations, stored
from vav_eval.codec.values import from_plain, to_plain

_MAX_NUMBERS = 2_000_000


def space_to_plain(space: Space[Any] | None) -> dict[str, Any] | None:
    """None for a space of a kind that a file cannot hold."""
    match space:
        case spaces.Discrete():
            return {"type": "Discrete", "n": int(space.n), "start": int(space.start)}
        case spaces.Box():
            low, high = to_plain(space.low), to_plain(space.high)
            return {"type": "Box", "low": low, "high": high, "dtype": str(space.dtype)}
        case spaces.MultiDiscrete():
            return {
                "type": "MultiDiscrete",
                "n": to_plain(space.nvec),
                "start": to_plain(space.start),
            }
        case spaces.MultiBinary():
            return {"type": "MultiBinary", "shape": list(space.shape)}
        case spaces.Tuple() if all(parts := [space_to_plain(part) for part in space]):
            return {"type": "Tuple", "parts": parts}
        case spaces.Dict() if all(parts := [space_to_plain(part) for part in space.values()]):
            return {"type": "Dict", "keys": list(space), "parts": parts}
    return None


def space_from_plain(plain: dict[str, Any] | None) -> Any:
    if plain is None:
        return None
    parts = [space_from_plain(part) for part in plain.get("parts", ())]
    match plain["type"]:
        case "Discrete":
            return spaces.Discrete(int(plain["n"]), start=int(plain["start"]))
        case "Box":
            dtype = np.dtype(plain["dtype"])
            low, high = (_array(plain[side]).astype(dtype) for side in ("low", "high"))
            return spaces.Box(low, high, dtype=dtype.type)
        case "MultiDiscrete":
            return spaces.MultiDiscrete(_array(plain["n"]), start=_array(plain["start"]))
        case "MultiBinary":
            shape = plain["shape"]
            return spaces.MultiBinary(shape[0] if len(shape) == 1 else shape)
        case "Tuple":
            return spaces.Tuple(parts)
        case "Dict":
            return spaces.Dict(list(zip(plain["keys"], parts, strict=True)))
    raise ValueError(f"it has an unknown kind of space, {plain['type']!r}")


def observations_to_plain(observations: Sequence[Any] | None, space: Any) -> Any:
    """The word "state" where an observation is the state's number, or None if they are too big."""
    if observations is None:
        return "state"
    if space_to_plain(space) is None:
        return None
    if _count_numbers(space) * len(observations) > _MAX_NUMBERS:
        return None
    try:
        return _columns([observations[state] for state in range(len(observations))], space)
    except (TypeError, ValueError):  # A state may be out of reach, or its observation left out.
        return None


def observations_from_plain(plain: Any, space: Any, n_states: int) -> Sequence[Any] | None:
    if plain == "state":
        return None
    show = _left_out if plain is None else partial(stored, _rows(plain, space))
    return Observations(n_states, show)


def _count_numbers(space: Any) -> int:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return sum(_count_numbers(space[key]) for key in _keys(space))
    return int(np.prod(space.shape))


def _keys(space: spaces.Dict | spaces.Tuple) -> list[Any]:
    return list(space) if isinstance(space, spaces.Dict) else list(range(len(space)))


def _columns(observations: list[Any], space: Any) -> Any:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return [_columns([seen[key] for seen in observations], space[key]) for key in _keys(space)]
    return to_plain(np.array(observations))


def _rows(plain: Any, space: Any) -> list[Any]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        keys = _keys(space)
        rows = zip(*(_rows(c, space[key]) for c, key in zip(plain, keys, strict=True)), strict=True)
        if isinstance(space, spaces.Tuple):
            return list(rows)
        return [dict(zip(keys, row, strict=True)) for row in rows]
    column = _array(plain).astype(space.dtype)
    return column.tolist() if isinstance(space, spaces.Discrete) else list(column)


def _array(plain: Any) -> np.ndarray:
    return from_plain(plain, np.ndarray)


def _left_out(state: int) -> NoReturn:
    raise InputError(
        "This file does not hold the env's observations, which are too large. Give the env too: "
        "load_test(path, env), or --env."
    )
