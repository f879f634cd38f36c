"""Telling a MiniGrid env's states apart, leaving out the clock, and putting it back in one."""

import sys
from collections import deque
from collections.abc import Hashable
from contextlib import suppress
from copy import deepcopy
from enum import Enum
from typing import Any, NamedTuple

import numpy as np
from minigrid.core.world_object import Goal, Lava, Wall, WorldObj
from minigrid.wrappers import ReseedWrapper

from vav_envs import layers
from vav_envs.control.generators import global_states
from vav_envs.control.pickling import Freezer
from vav_envs.errors import NoModelError
from vav_envs.layers import Env
from vav_envs.reading.constants import Constant
from vav_envs.reading.outside import Outside

_SCALARS = frozenset({type(None), bool, int, float, str, bytes})
_FIXTURES = frozenset({Wall, Goal, Lava})
_POSITIONS = ("init_pos", "cur_pos")
_PLUMBING = frozenset({"env", "spec", "_cached_spec", "_saved_kwargs", "metadata"})
HELD_APART = frozenset({"grid", "agent_pos", "agent_dir", "carrying", "step_count"})
_GENERATOR = frozenset({"_np_random", "_np_random_seed"})

_Slot = tuple[int, str]
"""A layer's position, and the name of its attribute."""


class Position(NamedTuple):
    """What every MiniGrid env has."""

    cells: tuple[Hashable, ...]
    column: int
    row: int
    heading: int
    carried: Hashable


class Place(NamedTuple):
    position: Position
    memory: int
    """Stands for the values of all other attributes of the env and its wrappers."""


class Snapshot(NamedTuple):
    place: Place
    cells: list[Any]
    carried: Any
    objects: list[tuple[Any, dict[str, Any]]]
    agent_pos: Any


class Holder:
    """For a borrowed env. Memory 0 is what it held at first."""

    def __init__(self, env: Env) -> None:
        self.base: Any = env.unwrapped
        self._layers = [*layers.active_wrappers(env), self.base]
        # Attributes that are not plain data cannot be put back, so they must never change.
        self._objects: dict[_Slot, Any] = {}
        self._skipped = [self._never_state(layer) for layer in self._layers]
        for index, layer in enumerate(self._layers):
            for name in vars(layer).keys() - self._skipped[index]:
                try:
                    _frozen(vars(layer)[name])
                except TypeError:
                    self._objects[index, name] = vars(layer)[name]
        freezer, self._contents = Freezer(), dict[_Slot, Constant]()
        for layer in layers.layers(env):
            freezer.share(layer)
        for slot, value in self._objects.items():
            with suppress(Exception):  # What cannot be looked into is left to real steps.
                self._contents[slot] = Constant(freezer, value)
        self._globals, self._outside = global_states(), Outside.of(env)
        named = [
            self._name((index, name))
            for index, layer in enumerate(self._layers)
            for name in layers.bookkeeping(layer)
            if name in vars(layer)
        ]
        self.left_out = tuple(dict.fromkeys((*named, *self._outside.left_out)))
        self._numbers: dict[frozenset[tuple[_Slot, Hashable]], int] = {}
        self._memories: list[tuple[dict[_Slot, Hashable], dict[_Slot, Any]]] = []
        self._fixtures: dict[Hashable, tuple[Any, dict[str, Any]]] = {}
        self.memory()

    @property
    def n_memories(self) -> int:
        return len(self._memories)

    def position(self) -> Position:
        base = self.base
        cells = tuple([cell and _code(cell) for cell in base.grid.grid])
        column, row = map(int, base.agent_pos)
        carried = base.carrying and _code(base.carrying)
        return Position(cells, column, row, int(base.agent_dir), carried)

    def place(self) -> Place:
        return Place(self.position(), self.memory())

    def snapshot(self, place: Place) -> Snapshot:
        """Of the place that the env is in."""
        base, objects = self.base, []
        for cell, thing in enumerate((*base.grid.grid, base.carrying)):
            while thing is not None:
                # Where a thing began is no part of a place, so code that reads it must fail.
                vars(thing).pop("init_pos", None)
                saved = thing, vars(thing).copy()
                if _is_fixture(thing):  # Most things are walls, which snapshots can share.
                    saved = self._fixtures.setdefault((id(thing), cell, _code(thing)), saved)
                objects.append(saved)
                thing = thing.contains
        return Snapshot(place, list(base.grid.grid), base.carrying, objects, base.agent_pos)

    def restore(self, snapshot: Snapshot) -> None:
        base = self.base
        base.grid.grid, base.carrying = list(snapshot.cells), snapshot.carried
        base.agent_pos, base.agent_dir = snapshot.agent_pos, snapshot.place.position.heading
        if isinstance(base.agent_pos, np.ndarray):
            base.agent_pos = base.agent_pos.copy()
        for thing, attributes in snapshot.objects:
            thing.__dict__ = attributes.copy()
        self.recall(snapshot.place.memory)

    def memory(self) -> int:
        """The number of what the env holds now. Call it after each step, for ``recall``."""
        self._outside.check()
        frozen = {}
        for index, layer in enumerate(self._layers):
            skipped = self._skipped[index]
            for name, value in vars(layer).items():
                if name in skipped:
                    continue
                if type(value) in _SCALARS:
                    frozen[index, name] = value
                elif self._objects.get((index, name)) is not value:
                    try:
                        frozen[index, name] = _frozen(value)
                    except TypeError:
                        raise self._unreadable((index, name)) from None
        self._now = self._numbers.setdefault(frozenset(frozen.items()), len(self._memories))
        if self._now == len(self._memories):
            values = {(index, name): vars(self._layers[index])[name] for index, name in frozen}
            self._memories.append((frozen, deepcopy(values)))
        return self._now

    def recall(self, memory: int) -> None:
        if memory != self._now:
            values = self._memories[memory][1]
            for index, name in self._differing(self._now, memory):
                if (index, name) in values:
                    vars(self._layers[index])[name] = deepcopy(values[index, name])
                else:
                    del vars(self._layers[index])[name]
            self._now = memory

    def difference(self, first: int, second: int) -> str:
        """The attributes in which two memories differ, as ``ActionBonus.counts``."""
        return " and ".join(sorted(map(self._name, self._differing(first, second))))

    def check_nothing_else_changed(self) -> None:
        self._outside.check(thorough=True)
        for slot, constant in self._contents.items():
            if constant.has_changed():
                raise self._unreadable(slot)
        if global_states() != self._globals:
            raise NoModelError(
                "It draws from np.random or random. A MiniGrid env is read only if it draws from "
                "self.np_random, and only in reset."
            )

    def _differing(self, first: int, second: int) -> set[_Slot]:
        return {
            slot for slot, _ in self._memories[first][0].items() ^ self._memories[second][0].items()
        }

    def _never_state(self, layer: Env) -> frozenset[str]:
        never = _PLUMBING.union(layers.bookkeeping(layer))
        if layer is self.base:
            return never | HELD_APART | _GENERATOR
        return never | ({"seed_idx"} if isinstance(layer, ReseedWrapper) else set())

    def _name(self, slot: _Slot) -> str:
        return f"{type(self._layers[slot[0]]).__name__}.{slot[1]}"

    def _unreadable(self, slot: _Slot) -> NoModelError:
        return NoModelError(
            f"It keeps state in {self._name(slot)}, which is neither its grid nor plain data."
        )


def _is_fixture(thing: Any) -> bool:
    return type(thing) in _FIXTURES and len(vars(thing)) <= 5


def _code(thing: Any) -> Hashable:
    """Equal for things that act alike."""
    if _is_fixture(thing):
        return sys.intern(thing.type + thing.color)
    return type(thing), *(
        _code(value) if isinstance(value, WorldObj) else _frozen(value)
        for name, value in vars(thing).items()
        if name not in _POSITIONS
    )


def _frozen(value: Any) -> Hashable:
    """Raises ``TypeError`` unless it is plain data."""
    if type(value) in _SCALARS or isinstance(value, Enum):
        return value
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return value.shape, value.tobytes()
    if isinstance(value, dict):
        return frozenset((key, _frozen(each)) for key, each in value.items())
    if isinstance(value, set | frozenset):
        return frozenset(map(_frozen, value))
    if isinstance(value, list | tuple | deque):
        return tuple(map(_frozen, value))
    raise TypeError(f"{type(value).__name__} is not plain data")
