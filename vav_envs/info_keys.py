"""Numbers in a step's ``info``, by key. ``"rewards.speed"`` is ``info["rewards"]["speed"]``."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.errors import InputError

Key = str | Sequence[str]

_LISTED = 40
_ABSENT = object()


def check_info_keys(keys: Any) -> tuple[str, ...]:
    """A path such as ``("rewards", "speed")`` is spelled with dots."""
    paths = [[k] if isinstance(k, str) else k for k in keys] if _is_list(keys) else []
    if not paths or not all(_is_list(p) and all(isinstance(k, str) for k in p) for p in paths):
        raise InputError(
            "info_keys must be a list of one or more keys, such as ['reward_ctrl', "
            f"'rewards.collision_reward'], but got {keys!r}."
        )
    return tuple(".".join(path) for path in paths)


def numbers_at(keys: Sequence[str], info: Mapping[str, Any]) -> Floats:
    """(k,) with NaN for a key that is not there."""
    numbers = np.full(len(keys), np.nan)
    for index, key in enumerate(keys):
        if (value := _find(key, info)) is _ABSENT:
            continue
        if isinstance(value, Mapping):
            inner = _listed([f"{key}.{each}" for each in keys_in(value)])
            raise InputError(f"info_keys has {key!r}, which holds other keys. Name those: {inner}.")
        with suppress(TypeError, ValueError):
            if not isinstance(value, str | bytes):
                numbers[index] = np.asarray(value, dtype=np.float64).item()
        if not np.isfinite(numbers[index]):
            raise InputError(
                f"info_keys has {key!r}, which is {value!r:.60} and not one finite number. Make a "
                "number of it with fn, a function of the step."
            )
    return numbers


def keys_in(info: Mapping[str, Any], depth: int = 5) -> Iterator[str]:
    for key, value in islice(info.items(), _LISTED):
        if isinstance(value, Mapping) and depth:
            yield from (f"{key}.{inner}" for inner in keys_in(value, depth - 1))
        else:
            yield str(key)


def never_appeared(key: str, present: Sequence[str], when: str) -> InputError:
    inside = [each for each in present if each.endswith(f".{key}")]
    nearest = inside or difflib.get_close_matches(key, present, n=1, cutoff=0.7)
    return InputError(
        f"info_keys has {key!r}, which never appeared in info {when}."
        + (f" Did you mean {nearest[0]!r}?" if nearest else "")
        + (f" It had {_listed(present)}." if present else " It was empty.")
        + f" For a key that an episode may lack, give fn=lambda step: step.info.get({key!r}, 0)."
    )


def _find(key: str, info: Any) -> Any:
    """A key may have dots of its own, as ``TimeLimit.truncated`` does."""
    if not isinstance(info, Mapping):
        return _ABSENT
    if key in info:
        return info[key]
    for outer, inner in info.items():
        if key.startswith(prefix := f"{outer}."):
            found = _find(key.removeprefix(prefix), inner)
            if found is not _ABSENT:
                return found
    return _ABSENT


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple) and bool(value)


def _listed(keys: Sequence[str]) -> str:
    return ", ".join(map(repr, keys[:_LISTED])) + " and more" * (len(keys) > _LISTED)
