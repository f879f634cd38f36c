"""Copies of the attributes of an env's layers, in which the layers themselves stay as they are."""

import io
import pickle
import re
from contextlib import suppress
from copy import deepcopy
from types import ModuleType
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils import EzPickle

from vav_envs.control import box2d
from vav_envs.control.pickling import is_view, placing, view_of
from vav_envs.control.shared_parts import holdings
from vav_envs.errors import NoModelError
from vav_envs.grid.layout import GridLayout
from vav_envs.layers import Env, ancestry, bookkeeping, if_bookkeeping

_SHARED = (EnvSpec, GridLayout, ModuleType, io.IOBase)
DISPLAY = re.compile("window|screen|viewer|render|clock|font|surf|img|image|sprite|figure")


class Copier:
    def __init__(
        self, chain: list[Env], disturb: bool, shared: list[Any], made: dict[int, Any] | None = None
    ) -> None:
        """What is ``shared`` is not copied. ``made`` holds copies that exist already, by id."""
        self._disturb = disturb
        self._memo: dict[int, Any] = {id(each): each for each in (*chain, *shared)} | (made or {})
        # Here deepcopy lists all that it has copied.
        self._originals: list[Any] = self._memo.setdefault(id(self._memo), [])
        self._checked = 0
        self.lent: list[tuple[Any, str]] = []
        """The attributes that hold a file or could not be copied, by owner and name."""

    def holdings(self, owners: list[Env]) -> list[Any]:
        """What can be lent as it is. A trial copy shows which parts are the env's to put back."""
        for owner in owners:
            self.state(owner)
        roots = [value for owner in owners for value in vars(owner).values()]
        copied = set(map(id, self._originals)) & self._memo.keys()
        return holdings(roots, lambda value: id(value) in copied)

    def state(self, owner: Any) -> dict[str, Any]:
        """A copy of its attributes."""
        attributes = {}
        for name, value in (vars(owner) | box2d.between_episodes(owner, self._memo)).items():
            known = len(self._memo)
            try:
                attributes[name] = self.copy(value, name)
            except Exception as error:  # Anything can go wrong in another library's objects.
                title = f"{type(owner).__name__}.{name}"
                if not (
                    self._disturb or DISPLAY.search(name.lower()) or name in bookkeeping(owner)
                ):
                    raise NoModelError(
                        f"{title} cannot be copied ({error}), so the env cannot be examined "
                        f"without disturbing it.{if_bookkeeping([title])}"
                    ) from None
                attributes[name] = value
                self.lent.append((owner, name))
                # Half-made copies must not turn up in another attribute.
                while len(self._memo) > known:
                    self._memo.popitem()
                self._checked = len(self._originals)
            if isinstance(value, io.IOBase) and attributes[name] is value:
                self.lent.append((owner, name))
        return attributes

    def copy(self, value: Any, name: str = "") -> Any:
        library = type(value).__module__.partition(".")[0]
        if library == "multiprocessing":
            # A copy of a pipe would close the original's when it is collected.
            raise TypeError("it belongs to another process")
        is_shared = isinstance(value, _SHARED) and type(value) not in (io.StringIO, io.BytesIO)
        if library in ("pygame", "_thread") or is_shared:
            return value
        if "gymnasium.MujocoRenderer" in ancestry(value):
            return value  # Half a copy of its OpenGL context would complain when it is collected.
        if name == "P":
            with suppress(Exception):  # This is only the quick way, for a large table.
                return pickle.loads(pickle.dumps(value))
        if type(value) is np.ndarray and is_view(value) and id(value) not in self._memo:
            self._memo[id(value)] = view_of(deepcopy(value.base, self._memo), *placing(value))
            self._originals.append(value)
        copy = deepcopy(value, self._memo)
        # An env that this one holds has come back as new, if it is an EzPickle.
        unchecked, self._checked = self._originals[self._checked :], len(self._originals)
        for held in unchecked:
            if EzPickle in type(held).__mro__:
                self._memo[id(held)].__dict__ = self.state(held)
        return copy
