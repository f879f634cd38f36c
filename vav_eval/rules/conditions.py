"""Quantities of one episode, and conditions on it. Real episodes and models step through both.

A condition is never changed. After a step it is another: what is left to be seen, or True or False
once no later step can matter. So equal conditions have equal futures, which a model's walk needs.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from vav_envs.advice import option
from vav_envs.errors import InputError

_CANCELLED = 1e-11


class Number(NamedTuple):
    """What a name stands for on one step, which under a frame skip is several frames."""

    total: float
    low: float
    high: float
    last: float | None
    trend: int = 0
    """1 if no step's is below zero, and -1 if none is above, where that is known."""

    @classmethod
    def of(cls, value: float | None, trend: int = 0) -> Number:
        return ABSENT if value is None else cls(value, value, value, value, trend)

    @property
    def happens(self) -> bool:
        return self.low < 0 or self.high > 0


ABSENT, _ONE_STEP = Number(0.0, math.inf, -math.inf, None), Number(1.0, 1.0, 1.0, 1.0, 1)
Reading = Mapping[str | None, Number]
"""One step, by name. Under None is the tester's reward."""


class Played(Protocol):
    score: float
    events: dict[str, int]
    quantities: Mapping[Quantity, float]

    @property
    def length(self) -> int: ...


class Quantity(NamedTuple):
    fold: Literal["score", "length", "sum", "min", "max", "last"]
    name: str | None = None

    def __str__(self) -> str:
        return self.fold if self.name is None else f"{self.fold}({_quoted(self.name)})"

    @property
    def start(self) -> float:
        """Before any step has given the number."""
        return -math.inf if self.fold == "max" else math.inf if self.fold == "min" else 0.0

    @property
    def adds_up(self) -> bool:
        return self.fold in ("score", "length", "sum")

    def number(self, reading: Reading) -> Number:
        return _ONE_STEP if self.fold == "length" else reading[self.name]

    def after(self, so_far: float, reading: Reading) -> float:
        number = self.number(reading)
        if self.fold == "min":
            return min(so_far, number.low)
        if self.fold == "max":
            return max(so_far, number.high)
        if self.fold == "last":
            return math.inf if number.last is None else number.last
        # Sums that differ only by rounding are to be one, as 0.1 + 0.2 - 0.3 is 0.
        total = so_far + number.total
        return 0.0 if abs(total) < _CANCELLED * abs(so_far) else float(f"{total:.13g}")

    def of(self, episode: Played) -> float:
        """Infinite where no step gave the number."""
        if self.name is None:
            return episode.score if self.fold == "score" else float(episode.length)
        return episode.quantities[self]

    def undefined(self) -> InputError:
        where = "on the last step of" if self.fold == "last" else "in"
        return InputError(
            f"{self} has no value, since {self.name!r} was missing or infinite {where} an episode. "
            f"Mend the spelling, or say what counts then with {option('events')}, as in "
            f"lambda step: step.info.get({self.name!r}, 0)."
        )


SCORE, LENGTH = Quantity("score"), Quantity("length")


@dataclass(frozen=True)
class Before:
    """``first`` happens, and ``second`` has not at an earlier step."""

    first: str
    second: str | None = None

    def __str__(self) -> str:
        first = _quoted(self.first)
        return first if self.second is None else f"before({first}, {_quoted(self.second)})"

    def after(self, reading: Reading) -> Condition | bool:
        if reading[self.first].happens:
            return True
        return False if self.second is not None and reading[self.second].happens else self

    def at_end(self) -> bool:
        return False


@dataclass(frozen=True)
class Last:
    name: str
    happened: bool = False

    def __str__(self) -> str:
        return f"last({_quoted(self.name)})"

    def after(self, reading: Reading) -> Condition | bool:
        return Last(self.name, bool(reading[self.name].last))

    def at_end(self) -> bool:
        return self.happened


@dataclass(frozen=True)
class Compared:
    quantity: Quantity
    sign: int
    threshold: float
    strict: bool
    so_far: float

    def __str__(self) -> str:
        sign = (">" if self.sign > 0 else "<") + "=" * (not self.strict)
        return f"{self.quantity} {sign} {self.threshold:.15g}"

    def after(self, reading: Reading) -> Condition | bool:
        quantity = self.quantity
        value = quantity.after(self.so_far, reading)
        trend = {"max": 1, "min": -1, "last": 0}.get(quantity.fold, quantity.number(reading).trend)
        if trend and self._holds(value) == (trend == self.sign):
            return trend == self.sign
        if value == self.so_far or quantity.fold in ("min", "max"):
            return self
        return Compared(quantity, self.sign, self.threshold, self.strict, value)

    def at_end(self) -> bool:
        if self.quantity.fold not in ("min", "max") and not math.isfinite(self.so_far):
            raise self.quantity.undefined()
        return self._holds(self.so_far)

    def _holds(self, value: float) -> bool:
        if math.isclose(value, self.threshold):
            return not self.strict
        return self.sign * (value - self.threshold) > 0


@dataclass(frozen=True)
class Not:
    part: Condition

    def __str__(self) -> str:
        return f"not {_bracketed(self.part)}"

    def after(self, reading: Reading) -> Condition | bool:
        left = self.part.after(reading)
        return (not left) if isinstance(left, bool) else self if left is self.part else Not(left)

    def at_end(self) -> bool:
        return not self.part.at_end()


@dataclass(frozen=True)
class Joined:
    is_or: bool
    parts: tuple[Condition, ...]

    def __str__(self) -> str:
        return (" or " if self.is_or else " and ").join(map(_bracketed, self.parts))

    def after(self, reading: Reading) -> Condition | bool:
        left = []
        for part in self.parts:
            if not isinstance(rest := part.after(reading), bool):
                left.append(rest)
            elif rest == self.is_or:
                return rest
        return Joined(self.is_or, tuple(left)) if left else not self.is_or

    def at_end(self) -> bool:
        return (any if self.is_or else all)(part.at_end() for part in self.parts)


Condition = Before | Last | Compared | Not | Joined


def stepped(condition: Condition, reading: Reading, *, ends: bool) -> Condition | bool:
    left = condition.after(reading)
    return left.at_end() if ends and not isinstance(left, bool) else left


def leaves(condition: Condition) -> Iterator[Quantity | str]:
    """The quantities that it compares, and the names that it takes as events."""
    match condition:
        case Before(first, second):
            yield from [first] if second is None else [first, second]
        case Last(name):
            yield Quantity("last", name)
        case Compared(quantity):
            yield quantity
        case Not(part):
            yield from leaves(part)
        case Joined(_, parts):
            yield from (leaf for part in parts for leaf in leaves(part))


def margin(condition: Condition, episode: Played) -> float | None:
    """By how much its comparisons held or failed. What only happens or not is left out."""
    match condition:
        case Compared(quantity, sign, threshold) if math.isfinite(value := quantity.of(episode)):
            return sign * (value - threshold)
        case Not(part) if (inner := margin(part, episode)) is not None:
            return -inner
        case Joined(is_or, parts):
            known = [each for part in parts if (each := margin(part, episode)) is not None]
            return (max if is_or else min)(known) if known else None
    return None


def _quoted(name: str) -> str:
    is_odd = re.search(r"[()<>=,]|^['\"]|(?i:(^| )(and|or|not)( |$))", name)
    return name if not is_odd else f"'{name}'" if '"' in name else f'"{name}"'


def _bracketed(condition: Condition) -> str:
    return f"({condition})" if isinstance(condition, Joined) else str(condition)
