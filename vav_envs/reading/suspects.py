"""What has too many values to be a part of the state, and values at which to try it instead."""

import operator
from collections import deque
from collections.abc import Callable
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from vav_envs.control.stand_ins import Source
from vav_envs.errors import NoModelError
from vav_envs.reading.symbols import NUMBERS, Far

_FAR, _LONG = 1_000_000, 1_000

Supply = Callable[[Any], Any]
"""From the value that the last run left, to the one that the next begins with."""


class Suspect(NamedTuple):
    name: str
    values: list[Any]
    """Some that it has had, beginning with the first."""
    hold: Callable[[Supply], None]
    """Takes it out of the state."""


class Untracked(NoModelError):
    """``cause`` stands, unless the suspects turn out to have no effect."""

    def __init__(self, cause: NoModelError, suspects: list[Suspect]) -> None:
        super().__init__(str(cause))
        self.cause, self.suspects = cause, suspects


def far_value(values: list[Any], source: Source | None, distance: int = _FAR) -> Any:
    """As after a long life. With a ``source``, each comparison of a number goes both ways.

    Entries that are only ever written once, as in a cache, stay as they are.
    """
    first, last = values[0], values[-1]
    if _is_number(last):
        falls = _is_number(first) and last < first
        return _doubted(np.asarray(last).item() + (-distance if falls else distance), source)
    alike = [value for value in values if type(value) is type(last)]
    if isinstance(last, list | deque):
        longest = max(reversed(alike), key=len)
        return longest * max(1, _LONG // max(1, len(longest)))
    if isinstance(last, set):
        return max(reversed(alike), key=len)
    if isinstance(last, dict):
        far = copy(max(reversed(alike), key=len))
        entries = {key: [value[key] for value in alike if key in value] for key in far}
        counts = any(len(set(filter(_is_number, had))) > 1 for had in entries.values())
        for key, had in entries.items():
            if counts or not _is_number(had[-1]):
                far[key] = far_value(had, source)
        return far
    if type(last) is np.ndarray and last.dtype.kind in "iuf" and last.itemsize > 2:
        ordered = np.sort([value for value in alike if value.shape == last.shape], axis=0)
        counts = ((ordered[1:] > ordered[:-1]).sum(axis=0) > 1).any()
        return last + _FAR if counts else last
    return last


def _is_number(value: Any) -> bool:
    return isinstance(value, NUMBERS) and type(value) is not bool


def _doubted(number: Any, source: Source | None) -> Any:
    if isinstance(number, np.integer | np.floating):
        number = number.item()
    if source is None or type(number) not in (int, float):
        return number
    doubted = (_Int if type(number) is int else _Float)(number)
    doubted.source = source
    return doubted


class _Doubted(Far):
    """It can be printed, rounded or stored like the number that it is."""

    source: Source

    def plain(self: Any) -> Any:
        return int(self) if isinstance(self, int) else float(self)

    def __bool__(self) -> bool:
        return bool(self.source.choose(2))

    def __hash__(self) -> int:
        return hash(self.plain())

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _doubted, (self.plain(), self.source)

    def __deepcopy__(self, memo: Any) -> Any:
        return self


class _Int(_Doubted, int):
    pass


class _Float(_Doubted, float):
    pass


def _operation(how: Callable[..., Any], order: int = 1) -> Callable[..., Any]:
    def operate(*operands: Any) -> Any:
        result = how(*[x.plain() if _Doubted in type(x).__mro__ else x for x in operands][::order])
        # Against a symbol or None, the answer is theirs.
        if type(result) in (bool, np.bool_) and issubclass(type(operands[1]), NUMBERS):
            return bool(operands[0])
        return _doubted(result, operands[0].source)

    return operate


for _name in ("lt", "le", "gt", "ge", "eq", "ne", "neg", "abs"):
    setattr(_Doubted, f"__{_name}__", _operation(getattr(operator, _name)))
for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod"):
    setattr(_Doubted, f"__{_name}__", _operation(getattr(operator, _name)))
    setattr(_Doubted, f"__r{_name}__", _operation(getattr(operator, _name), -1))
