"""Values that must not change, and a quick way of telling that one has."""

from collections.abc import Hashable, Mapping
from typing import Any, Generic, TypeVar

import numpy as np

from vav_envs.control.pickling import Freezer

_Key = TypeVar("_Key", bound=Hashable)

_BULKY_BYTES = 16_384
_BYTES_PER_PART = 64
"""Each list, dict or object inside a value takes as long to compare as this much."""
_BULKY_ARRAY_BYTES = 262_144
_BYTES_PER_CHECK = 100
"""What is bulky is looked at so rarely that each check pays for about this much."""


class Constants(Generic[_Key]):
    def __init__(
        self, freezer: Freezer, values: Mapping[_Key, Any], parts: dict[int, Any] | None = None
    ) -> None:
        """``parts`` gets all that can be changed in the values."""
        self._freezer = freezer
        self._arrays: list[tuple[_Key, Any, bytes]] = []
        self._others: dict[_Key, tuple[Any, bytes]] = {}
        self.bulky: list[_Key] = []
        """These could change and change back unseen."""
        for key, value in values.items():
            own: dict[int, Any] = {}
            frozen = freezer.freeze(value, parts=own)
            if parts is not None:
                parts.update(own)
            if not own or id(value) in freezer.shared:
                continue
            plain = type(value) is np.ndarray and not value.dtype.hasobject
            if plain and value.nbytes <= _BULKY_ARRAY_BYTES:
                self._arrays.append((key, value, value.tobytes()))
                continue
            self._others[key] = value, frozen
            if len(frozen) + _BYTES_PER_PART * len(own) > _BULKY_BYTES:
                self.bulky.append(key)
        self._small = [value for key, (value, _) in self._others.items() if key not in self.bulky]
        self._small_print = freezer.freeze(self._small)
        self._bulk = sum(len(self._others[key][1]) for key in self.bulky)
        self._credit = 0

    def changed(self, *, thorough: bool) -> list[_Key]:
        freeze = self._freezer.freeze
        keys = [key for key, array, before in self._arrays if array.tobytes() != before]
        self._credit += _BYTES_PER_CHECK
        if (
            thorough
            or 0 < self._bulk < self._credit
            or (self._small and freeze(self._small, symbols=True) != self._small_print)
        ):
            self._credit = 0
            for key, (value, before) in self._others.items():
                if freeze(value, symbols=True) != before:
                    keys.append(key)
        return keys
