"""Values that must not change, and a quick way of telling that one has."""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

import numpy as np

from vav_envs.control.pickling import Freezer
from vav_envs.control.shared_parts import can_be_refilled, container_of, fill
from vav_envs.errors import NoModelError

_Key = TypeVar("_Key", bound=Hashable)

BULKY = 20_000
"""Work is counted in comparisons of two items of a list, which take a few nanoseconds."""
_MAX_WORK = 4 * 10**9
_PER_CONTAINER, _PER_PICKLED_PART, _BYTES_PER_ITEM = 10, 100, 32


class Constant:
    """A value, with a shallow copy of each of its parts that can change."""

    def __init__(self, freezer: Freezer, value: Any) -> None:
        self.value, self._freezer = value, freezer
        self.parts: dict[int, Any] = {}
        self._frozen = freezer.freeze(value, parts=self.parts)
        known = [container_of(part) for part in self.parts.values() if can_be_refilled(part)]
        self._is_known = len(known) == len(self.parts)
        self._containers = [each for each in known if type(each) is not np.ndarray]
        self._copies = [each.copy() for each in self._containers]
        self._arrays = [(each, each.tobytes()) for each in known if type(each) is np.ndarray]
        self.work = sum(len(each) + _PER_CONTAINER for each in self._containers)
        if not self._is_known:
            self.work += len(self._frozen) + _PER_PICKLED_PART * len(self.parts)

    def large_arrays(self) -> list[Any]:
        return [array for array, before in self._arrays if len(before) > BULKY * _BYTES_PER_ITEM]

    def has_changed(self, *, thorough: bool = True) -> bool:
        """Unless it is ``thorough``, a read-only array is not looked at."""
        try:
            if thorough or not self._is_known:
                return self._freezer.freeze(self.value, symbols=True) != self._frozen
            return self._containers != self._copies or any(
                array.flags.writeable and array.tobytes() != before
                for array, before in self._arrays
            )
        except (TypeError, ValueError):  # It has a new part, which cannot be compared.
            return True

    def put_back(self) -> None:
        if self.has_changed():
            for container, copy in zip(self._containers, self._copies, strict=True):
                fill(container, copy)
            for array, before in self._arrays:
                fill(array, np.frombuffer(before, array.dtype).reshape(array.shape))


class Constants(Generic[_Key]):
    """Each is compared after every step, since a later step could undo a change."""

    def __init__(self, constants: Mapping[_Key, Constant], names: Mapping[_Key, str]) -> None:
        self._all = {key: each for key, each in constants.items() if each.parts}
        # A large ``P`` table is the env's word for what stays the same.
        self._often = {
            key: each
            for key, each in self._all.items()
            if each.work < BULKY or not names[key].endswith(".P")
        }
        self._names, self._done = names, 0
        self._measure()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Meanwhile numpy raises at a write to a large array, which saves comparing it."""
        arrays = [
            a for each in self._all.values() for a in each.large_arrays() if a.flags.writeable
        ]
        try:
            for array in arrays:
                array.flags.writeable = False
            self._measure()
            yield
        finally:
            for array in sorted(arrays, key=lambda array: array.base is not None):
                array.flags.writeable = True

    def changed(self, *, thorough: bool) -> list[_Key]:
        self._done += self._pace
        if self._done > _MAX_WORK:
            raise NoModelError(
                f"{self._names[max(self._works, key=self._works.__getitem__)]} is too large to "
                "compare after every step. If it never changes, make it a read-only array, or "
                "tuples."
            )
        constants = self._all if thorough else self._often
        return [key for key, each in constants.items() if each.has_changed(thorough=thorough)]

    def _measure(self) -> None:
        self._works = {
            key: each.work
            + sum(a.nbytes // _BYTES_PER_ITEM for a in each.large_arrays() if a.flags.writeable)
            for key, each in self._often.items()
        }
        self._pace = sum(work for work in self._works.values() if work > BULKY)
