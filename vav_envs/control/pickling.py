"""Pickles that never leave the process: what is no state is kept by reference."""

import functools
import io
import logging
import pickle
import sys
from enum import Enum
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from vav_envs.control import box2d
from vav_envs.control.stand_ins import StandInGenerator, StandInRandom, StandInRandomState
from vav_envs.grid.layout import GridLayout
from vav_envs.layers import ancestry

NO_STATE = (
    *(type, FunctionType, ModuleType, Enum, np.ufunc, io.IOBase, logging.Logger),
    type(functools.cache(id)),
    *(gym.Space, EnvSpec, GridLayout, StandInGenerator, StandInRandom, StandInRandomState),
)
_UNCHANGING = (str, bytes, tuple, frozenset, range, np.generic, type, FunctionType)
SYMBOL_MARK = "<a symbol stood here>"
_NO_STATE_FROM = ("pygame", "_thread", "matplotlib", "vav_envs.grid.obs", "vav_envs.drawing")


class Placeholder:
    """It stands for many values, so it can be described, but not frozen and thawed."""

    __slots__ = ()

    def content(self) -> Any:
        """Equal for two that stand for the same."""
        raise NotImplementedError


class Freezer:
    def __init__(self) -> None:
        self.shared: dict[int, Any] = {}
        """By id, the objects that are kept by reference."""
        self.fixed: dict[int, Any] = {}
        """By id, the parts of constants, which a variable may point to."""
        self.swaps: dict[type, Any] = {}
        """By type, the one object that is put in the place of all others."""

    def share(self, value: Any) -> None:
        self.shared[id(value)] = value

    def freeze(
        self,
        value: Any,
        *,
        variable: bool = False,
        symbols: bool = False,
        swaps: dict[type, Any] | None = None,
        parts: dict[int, Any] | None = None,
    ) -> bytes:
        """A symbol counts as used unless ``symbols``. ``parts`` gets all that can be changed."""
        file = io.BytesIO()
        pickler = (_VariablePickler if variable else _Pickler)(file, 5)
        pickler.freezer, pickler.symbols, pickler.swaps = self, symbols, swaps or self.swaps
        pickler.dump(value)
        if parts is not None:
            for key, (_, part) in pickler.memo.copy().items():
                if not isinstance(part, _UNCHANGING) and key not in self.shared:
                    parts[key] = part
        return file.getvalue()

    def thaw(self, frozen: bytes) -> Any:
        unpickler = _Unpickler(io.BytesIO(frozen))
        unpickler.freezer = self
        return unpickler.load()


def digest(value: Any) -> bytes:
    """Equal for equal parts of two envs, whichever of them are one object. It cannot be thawed."""
    file = io.BytesIO()
    pickler = _Pickler(file, 5)
    pickler.fast = True
    pickler.dump(value)
    return file.getvalue()


def _recall(key: int) -> Any:
    """Only a name: the unpickler puts its own table in its place."""


def _array(content: bytes, dtype: str, shape: tuple[int, ...]) -> Any:
    return np.frombuffer(content, dtype).reshape(shape).copy()


def is_view(array: Any) -> bool:
    """A write to it changes another array, and the other way round."""
    if type(array.base) is not np.ndarray or _holders(array) <= _ALONE:
        return False
    return array.base.flags.c_contiguous and not array.base.dtype.hasobject


def _holders(array: Any) -> int:
    return sys.getrefcount(array.base)


_ALONE = _holders(np.zeros(2)[:1])


def placing(view: Any) -> tuple[Any, ...]:
    offset = view.__array_interface__["data"][0] - view.base.__array_interface__["data"][0]
    return view.shape, view.dtype.str, offset, view.strides


def view_of(base: Any, shape: Any, dtype: str, offset: int, strides: Any) -> Any:
    return np.ndarray(shape, dtype, base, offset, strides)


def _blank(kind: type) -> Any:
    return object.__new__(kind)


def _fill(blank: Any, attributes: dict[str, Any]) -> None:
    vars(blank).update(attributes)


def _by_content(value: Any) -> Any:
    libraries = {name.partition(".")[0] for name in ancestry(value)}
    if "Box2D" in libraries:
        return list, (box2d.settings(value),)
    # Only steps can show what a simulation holds.
    is_ignored = "pygame" in libraries or "mujoco.MjData" in ancestry(value)
    return (list, ()) if is_ignored else NotImplemented


class _Pickler(pickle.Pickler):
    freezer: Freezer
    symbols: bool
    swaps: dict[type, Any]

    def reducer_override(self, value: Any) -> Any:
        if self.fast:
            return _by_content(value)
        kind = type(value)
        if kind is np.ndarray and value.dtype.kind in "biufSU":
            if is_view(value):
                return view_of, (value.base, *placing(value))
            return _array, (value.tobytes(), value.dtype.str, value.shape)
        if value is _recall:
            return NotImplemented
        if issubclass(kind, Placeholder):
            return (list, ((SYMBOL_MARK, value.content()),)) if self.symbols else NotImplemented
        if issubclass(kind, np.integer | np.floating | np.bool_):
            return kind, (value.item(),)
        if kind is functools.partial:
            vars(value)  # It is made when first asked for, which would look like a change.
        if kind is MethodType:  # By its name, it would be whatever an attribute has put there.
            return MethodType, (value.__func__, value.__self__)
        value = self.swaps.get(kind, value)
        if (
            id(value) in self.freezer.shared
            or isinstance(value, NO_STATE)
            or getattr(kind, "__module__", "").startswith(_NO_STATE_FROM)
            or (kind is BuiltinFunctionType and isinstance(value.__self__, ModuleType | None))
        ):
            self.freezer.share(value)
            return _recall, (id(value),)
        if isinstance(value, gym.Env):  # EzPickle would give only its arguments.
            return _blank, (kind,), vars(value), None, None, _fill
        return NotImplemented


class _VariablePickler(_Pickler):
    def persistent_id(self, value: Any) -> int | None:
        return id(value) if id(value) in self.freezer.fixed else None


class _Unpickler(pickle.Unpickler):
    freezer: Freezer

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (__name__, "_recall"):
            return self.freezer.shared.__getitem__
        return super().find_class(module, name)

    def persistent_load(self, key: int) -> Any:
        return self.freezer.fixed[key]
