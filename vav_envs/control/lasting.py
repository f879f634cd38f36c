"""What an env keeps from one episode to the next, and whether that has a say in the next."""

import math
import operator
import re
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from logging import Logger
from numbers import Number
from types import FunctionType, ModuleType
from typing import Any, NamedTuple, NoReturn

import gymnasium as gym
import numpy as np

from vav_envs.control.contents import WHOLE, contents, digest, globals_named, is_code, is_users_own
from vav_envs.control.handles import handles, muted, places
from vav_envs.control.state import parts
from vav_envs.layers import Env, bookkeeping, layers

_DEPTH, _WIDTH = 3, 64
_MOST_QUESTIONS = 100_000
_LARGE = 999_983
_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor")
_REFILLS = ("clear", "fill")


class Slot(NamedTuple):
    """A place in an env that holds a value."""

    owner: Any
    key: Any
    is_leaf: bool
    """False where the value has slots of its own."""

    @property
    def value(self) -> Any:
        return self.owner[self.key]

    @property
    def may_be_cursor(self) -> bool:
        value = self.value
        if isinstance(value, list | deque):
            return all(map(np.isscalar, value))
        return isinstance(value, Number | Iterator)

    def put(self, value: Any) -> None:
        self.owner[self.key] = value


class _Attributes:
    """Those of a class or of a closure's cell, as a slot's owner."""

    def __init__(self, home: Any) -> None:
        self._home = home

    def __getitem__(self, name: str) -> Any:
        return getattr(self._home, name)

    def __setitem__(self, name: str, value: Any) -> None:
        setattr(self._home, name, value)


def slots(env: Env, *, outside: bool = False) -> dict[str, Slot]:
    """By a name such as ``Market.feed.day``. They lead into plain objects too.

    ``outside`` adds the globals, closures and attributes of classes that its code can reach.
    """
    known, found = parts(env), dict[str, Slot]()
    logs = {name for layer in layers(env) for name in bookkeeping(layer)}

    def add(name: str, owner: Any, key: Any, depth: int) -> None:
        inner = _inside(owner[key]) if depth else None
        found[name] = Slot(owner, key, inner is None)
        named = _without_a_say(owner[key]) if _is_plain_object(owner[key]) else ()
        for part in range(len(inner)) if isinstance(inner, list) else inner or ():
            if part not in named:
                add(f"{name}.{part}", inner, part, depth - 1)

    for layer in layers(env):
        for key in vars(layer):
            if (name := f"{type(layer).__name__}.{key}") in known:
                add(name, vars(layer), key, _DEPTH)
    for name, owner, key in _outside(env) if outside else ():
        with suppress(ValueError):  # A variable that has not been set.
            value = owner[key]
            is_state = not (is_code(value) or isinstance(value, gym.Env | ModuleType))
            if is_state and name not in found and re.split("[ .]", name)[-1] not in logs:
                add(name, owner, key, _DEPTH)
    return found


def _outside(env: Env) -> Iterator[tuple[str, Any, Any]]:
    chain = layers(env)
    for code in contents([*map(type, chain), *parts(env).values()], set(map(id, chain))):
        if isinstance(code, type) and is_users_own(code):
            for key, member in vars(code).items():
                if not (key.startswith(("__", "_abc")) or hasattr(member, "__get__")):
                    yield f"{code.__name__}.{key}", _Attributes(code), key
        elif isinstance(code, FunctionType) and is_users_own(code):
            for key, cell in zip(code.__code__.co_freevars, code.__closure__ or (), strict=True):
                yield f"{code.__name__}'s variable {key}", _Attributes(cell), "cell_contents"
            for home, key in globals_named(code):
                yield f"the global {key}", home, key


def marks(
    env: Env, names: Collection[str] | None = None, *, in_code: bool = False, outside: bool = False
) -> dict[str, Any]:
    """For each slot, something that changes when its own value does. Generators have no part.

    ``in_code`` adds what its functions reach.
    """
    own, found = set(map(id, layers(env))), dict[str, Any]()
    for name, slot in slots(env, outside=outside).items():
        if names is not None and name not in names:
            continue
        if slot.is_leaf:
            within = list(contents(slot.value, own, in_code=in_code))
            left = operator.length_hint(slot.value) if isinstance(slot.value, Iterator) else 0
            found[name] = digest(within, generators=False).checksum, left, *places(within)
        else:
            found[name] = len(slot.value) if isinstance(slot.value, list | dict) else None
    return found


def changed(before: dict[str, Any], after: dict[str, Any], *, outermost: bool = True) -> list[str]:
    """The slots whose marks differ."""
    names = [name for name, mark in after.items() if before.get(name, ()) != mark]
    return [name for name in names if not outermost or name.rpartition(".")[0] not in names]


def outside_mark(env: Env) -> int:
    """Of the globals, closures and attributes of classes that its code can reach."""
    chain = layers(env)
    own = set(map(id, chain))
    held = contents(list(parts(env).values()), own, in_code=False)
    code = [each for each in (*map(type, chain), *held) if is_code(each) and is_users_own(each)]
    return digest(contents(code, own), generators=False).checksum


def _inside(value: Any) -> Any:
    if isinstance(value, list):
        is_small = 0 < len(value) <= _WIDTH
        return value if is_small and all(map(_is_plain_object, value)) else None
    if type(value) is dict:
        is_small = len(value) <= _WIDTH
        return value if is_small and all(isinstance(key, str) for key in value) else None
    return vars(value) if _is_plain_object(value) else None


def _is_plain_object(value: Any) -> bool:
    is_other = callable(value) or isinstance(value, Collection | Iterator | ModuleType | Logger)
    return hasattr(value, "__dict__") and not (is_other or isinstance(value, WHOLE))


def _without_a_say(holder: Any) -> list[str]:
    kind = type(holder)
    cached = (n for n in vars(holder) if isinstance(getattr(kind, n, None), cached_property))
    return [*bookkeeping(holder), *cached]


class HasASay(BaseException):
    """Not an Exception, so that it passes through the env's own code."""


class Unknown:
    """It takes a value's place. It can be counted up, added to and printed, and then it has no say.

    Asked what it is, it raises ``HasASay``, or with ``answer`` it claims to be a small value or a
    large one. The caller then compares the episodes.
    """

    __array_ufunc__ = None

    def __init__(self, slot: Slot, answer: bool | None) -> None:
        vars(self).update(_slot=slot, _real=slot.value, _answer=answer, _questions=0)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._refilled(), name) if name in _REFILLS else self

    def __setitem__(self, key: Any, value: Any) -> None:
        if key is Ellipsis or (isinstance(key, slice) and key == slice(None)):
            self._refilled()[key] = value

    def __format__(self, _: str = "") -> str:
        return "unknown"

    __str__ = __format__

    def __index__(self) -> NoReturn:
        raise HasASay

    def __bool__(self, _: Any = None) -> bool:
        vars(self)["_questions"] += 1
        if self._answer is None or self._questions > _MOST_QUESTIONS:
            raise HasASay
        return bool(self._answer)

    def __int__(self) -> int:
        return _LARGE if self else 1

    __hash__ = __int__

    def __float__(self) -> float:
        return float(int(self))

    def __len__(self) -> int:
        return int(self)

    def __iter__(self) -> Iterator[Any]:
        return iter([self] * bool(self))

    def __array__(self, *_: Any, **__: Any) -> Any:
        return np.array(float(self))

    def __repr__(self) -> str:
        return str(int(self))

    def _same(self, *_: Any, **__: Any) -> Any:
        vars(self)["_questions"] += 0.1  # A loop may run over all of its length.
        if self._questions > _MOST_QUESTIONS:
            raise HasASay
        return self

    def _refilled(self) -> Any:
        with suppress(LookupError):
            if self._slot.value is self:
                self._slot.put(self._real)
        return self._real


@contextmanager
def unknown(env: Env, name: str, answer: bool | None) -> Iterator[None]:
    """Meanwhile that slot holds an ``Unknown``. It reaches no file, and does not stay behind."""
    found = slots(env, outside=True)
    before = [(slot, slot.value) for slot in found.values()]
    files = handles(list(parts(env).values()), set(map(id, layers(env))))
    found[name].put(stand_in := Unknown(found[name], answer))
    try:
        with muted(files):
            yield
    finally:
        vars(stand_in).update(_answer=False, _questions=-math.inf)  # A global list may hold it.
        for slot, value in before:
            with suppress(LookupError):
                if slot.value is stand_in:
                    slot.put(value)


for _name in ("getitem", "call", "next", "neg", "abs", "round", "deepcopy", *_ARITHMETIC):
    setattr(Unknown, f"__{_name}__", Unknown._same)
for _name in _ARITHMETIC:
    setattr(Unknown, f"__r{_name}__", Unknown._same)
for _name in ("lt", "le", "gt", "ge", "eq", "ne", "contains"):
    setattr(Unknown, f"__{_name}__", Unknown.__bool__)
