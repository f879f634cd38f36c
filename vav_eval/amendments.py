"""Changes to an agent's actions that depend on nothing but its observation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from vav_envs.arrays import Floats, Ints
from vav_envs.control.origin import numbers_in


@dataclass(frozen=True)
class Condition:
    column: int
    """Among the numbers of the observation."""
    is_above: bool
    threshold: float


@dataclass(frozen=True)
class Tweak:
    """Where all its conditions hold, and the action is ``taken``, it becomes a·times + plus."""

    times: float
    plus: float = 0.0
    taken: int | None = None
    """None is any."""
    slot: int | None = None
    """Which number of the action. None is each."""
    where: tuple[Condition, ...] = ()


@dataclass(frozen=True, eq=False)
class Linear:
    """With x for 1 and some D numbers of the observation. Real actions get ``shifts`` @ x added,
    and the agent's own times ``gains`` @ x. A discrete one is the largest of ``shifts`` @ x plus
    the row of ``gains`` for the action so far."""

    columns: Ints
    """(D,)"""
    shifts: Floats
    """(A, 1 + D)"""
    gains: Floats
    """(A, 1 + D), or for discrete actions (A, A)."""


@dataclass(frozen=True, eq=False)
class Table:
    """The action of the anchor that is nearest to some D numbers of the observation."""

    columns: Ints
    scale: Floats
    """(D,) it multiplies those numbers first."""
    anchors: Floats
    """(N, D)"""
    actions: Floats
    """(N, A)"""

    def look_up(self, seen: Any) -> list[float]:
        point = seen[self.columns] * self.scale
        return self.actions[(self._halves - self.anchors.dot(point)).argmin()].tolist()

    @cached_property
    def _halves(self) -> Floats:
        return np.square(self.anchors).sum(axis=1) / 2


@dataclass(frozen=True, eq=False)
class Amendment:
    """The tweaks in turn, and then the linear part. Or else a table."""

    tweaks: tuple[Tweak, ...] = ()
    linear: Linear | None = None
    table: Table | None = None


class Slots:
    """An action as a list of numbers, each within its bounds."""

    def __init__(self, space: Any) -> None:
        self.space, self.is_single = space, isinstance(space, spaces.Discrete)
        self.is_real = isinstance(space, spaces.Box) and space.dtype.kind == "f"
        if isinstance(space, spaces.Box):
            low, high = space.low, space.high
        elif isinstance(space, spaces.MultiBinary):
            low, high = np.zeros(space.shape), np.ones(space.shape)
        else:
            low, high = space.start, space.start + (space.n if self.is_single else space.nvec) - 1
        self.lows, self.highs = (np.ravel(ends).astype(float).tolist() for ends in (low, high))

    @staticmethod
    def suit(space: Any) -> bool:
        return isinstance(
            space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
        )

    def action(self, numbers: Sequence[float]) -> Any:
        if self.is_single:
            return int(min(max(numbers[0], self.lows[0]), self.highs[0]))
        within = [*map(min, map(max, numbers, self.lows), self.highs)]
        return np.array(within, self.space.dtype).reshape(self.space.shape)


@dataclass(frozen=True, eq=False)
class Amending:
    """From an observation and the agent's action to another action in the space.

    It is called at every step, and plain lists are quicker than small arrays.
    """

    amendment: Amendment
    slots: Slots

    def __call__(self, observation: Any, action: Any) -> Any:
        seen, slots = flat(observation), self.slots
        own = numbers = [action] if slots.is_single else np.asarray(action).ravel().tolist()
        try:
            for tweak in self.amendment.tweaks:
                if all((seen[c.column] > c.threshold) == c.is_above for c in tweak.where):
                    numbers = _tweaked(numbers, tweak)
            if linear := self.amendment.linear:
                numbers = self._linear(linear, seen, own, numbers)
            if table := self.amendment.table:
                numbers = table.look_up(seen)
        except IndexError:  # An observation may vary in size.
            return action
        is_new = numbers is not own and math.isfinite(sum(numbers))
        return slots.action(numbers) if is_new else action

    def _linear(self, linear: Linear, seen: Any, own: list[Any], numbers: list[Any]) -> list[Any]:
        weights, constants, count, first = *self._matrices, len(linear.shifts), self.slots.lows[0]
        outputs = weights.dot(seen[linear.columns]) + constants
        if self.slots.is_single:
            return [first + int((outputs + linear.gains[int(numbers[0] - first)]).argmax())]
        added = outputs.tolist()
        return [x + added[i] + added[count + i] * own[i] for i, x in enumerate(numbers)]

    @cached_property
    def _matrices(self) -> tuple[Floats, Floats]:
        linear = self.amendment.linear
        assert linear is not None
        rows = linear.shifts if self.slots.is_single else np.vstack([linear.shifts, linear.gains])
        return rows[:, 1:].copy(), rows[:, 0].copy()


def flat(observation: Any) -> Any:
    return observation.ravel() if type(observation) is np.ndarray else numbers_in(observation)


def _tweaked(numbers: list[float], tweak: Tweak) -> list[float]:
    times, plus, taken, slot = tweak.times, tweak.plus, tweak.taken, tweak.slot
    return [
        x * times + plus if slot in (None, index) and taken in (None, x) else x
        for index, x in enumerate(numbers)
    ]
