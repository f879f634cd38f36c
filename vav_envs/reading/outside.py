"""What an env's code can reach besides its attributes: closures, class attributes and globals."""

import dis
import operator
import random
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from io import IOBase
from itertools import islice
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple, Self

import gymnasium as gym
import numpy as np

from vav_envs import layers
from vav_envs.control.contents import contents, is_users_own
from vav_envs.control.handles import handles, is_open_file, kept_open
from vav_envs.control.pickling import Freezer
from vav_envs.control.takeover import UNHELD, is_replaced
from vav_envs.control.threads import exclusive
from vav_envs.errors import NoModelError
from vav_envs.layers import Env
from vav_envs.reading.constants import Constant, Constants
from vav_envs.reading.output import OUTPUT, without_output

PLUMBING = {"_saved_kwargs", "_ezpickle_args", "_ezpickle_kwargs"}
_SPACES = ("observation_space", "action_space")
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)


class Absent:
    """In the place of an attribute that is not there."""


class _Slot(NamedTuple):
    """A place that holds a value. ``put`` is None if nothing else can be put there."""

    title: str
    name: str
    get: Callable[[], Any]
    put: Any
    constant: Constant


@contextmanager
def watched(env: Env) -> Iterator["Outside"]:
    """Meanwhile the env has no output unless it asks for that. What it changes is put back."""
    with exclusive():
        outside = Outside.of(env)
        allowed = outside.has_output
        try:
            with without_output(outside.owner, allowed=allowed), kept_open(outside.files):
                yield outside
        finally:
            outside.put_back()


class Outside:
    """None of it can be put back between steps, so it must be watched for changes.

    Raises ``NoModelError`` for what cannot be watched, unless it is named as bookkeeping.
    """

    def __init__(
        self, holders: Sequence[Any], chain: Sequence[Env], *, strict: bool = True
    ) -> None:
        """``holders`` are the objects whose attributes are state, and ``chain`` is the layers."""
        self.owner = type((chain or holders)[-1]).__name__
        self.modules: dict[int, dict[str, Any]] = {}
        """By id, the globals of the user's code."""
        self.files: list[Any] = []
        self._named = {name for holder in holders for name in layers.bookkeeping(holder)}
        self.has_output = OUTPUT in self._named
        self.left_out = [f"its {OUTPUT}"] * self.has_output
        self._strict, self._freezer = strict, Freezer()
        self._slots: list[_Slot] = []
        self._seen: set[Any] = set()
        self._holding: set[int] = set(map(id, (*chain, *holders)))
        self._spaces = {id(getattr(layer, name, None)) for layer in chain for name in _SPACES}
        # A layer has been made already, unless its code makes it again.
        self._makers = {
            vars(kind).get("__init__") for layer in chain for kind in type(layer).__mro__
        }
        self._remakes = False
        self._stored: set[str] = set()
        """The attributes that its code sets, on anything."""
        for holder in (*chain, *holders):
            self._freezer.share(holder)
        for holder in holders:
            for name, value in vars(holder).items():
                if name not in PLUMBING and name != "P":
                    self._look_into(f"{type(holder).__name__}.{name}", name, value, own=True)
        self._held_modules = [m for m in self._freezer.shared.values() if type(m) is ModuleType]
        for holder in holders:
            self._freezer.share(type(holder))
        self._visit_shared()
        if self._remakes:
            self._seen -= set(map(id, self._makers))
            self._makers.clear()
            self._visit_shared()
        for kind in {kind for holder in holders for kind in type(holder).__mro__}:
            for name in self._stored - self._named if is_users_own(kind) else ():
                if name not in vars(kind):  # A step may yet put it there.
                    self._watch_member(kind, name)
        self.parts = {key: part for s in self._slots for key, part in s.constant.parts.items()}
        """By id, all in it that can change."""
        self._watched = [slot for slot in self._slots if slot.name not in self._named]
        self._getters = [slot.get for slot in self._watched]
        self._values = [slot.constant.value for slot in self._watched]
        self.constants = Constants(
            {slot: slot.constant for slot in self._watched}, {s: s.title for s in self._watched}
        )

    @classmethod
    def of(cls, env: Env, *, strict: bool = True) -> Self:
        return cls([*layers.active_wrappers(env), env.unwrapped], layers.layers(env), strict=strict)

    def changed(self, *, thorough: bool) -> list[_Slot]:
        changed = self.constants.changed(thorough=thorough)
        if any(map(operator.is_not, map(operator.call, self._getters), self._values)):
            changed += [slot for slot in self._watched if slot.get() is not slot.constant.value]
        return changed

    def check(self, *, thorough: bool = False, draws: bool = True) -> None:
        """Raises ``NoModelError`` if any of it has changed. Without ``draws``, generators may."""
        for slot in self.changed(thorough=thorough):
            if not isinstance(slot.constant.value, _GENERATORS):
                raise NoModelError(
                    f"It changes {slot.title}, which is outside the env's attributes, so its state "
                    f"cannot be put back. Keep that in an attribute.{self._hint(slot.name)}"
                )
            if draws:
                raise NoModelError(f"It {UNHELD}: {slot.title}. Draw from self.np_random instead.")

    def put_back(self) -> None:
        """What the env wrote there while it was being read may hold symbols."""
        for slot in self._slots:
            if slot.get() is not slot.constant.value:
                slot.put(slot.constant.value)
            slot.constant.put_back()

    def _hint(self, name: str) -> str:
        return layers.if_bookkeeping([f"{self.owner}.{name}"] * bool(name))

    def _visit_shared(self) -> None:
        """Freezing a value adds the functions and classes in it to those that are shared."""
        shared = self._freezer.shared
        while unseen := [value for key, value in shared.items() if key not in self._seen]:
            for value in unseen:
                self._seen.add(id(value))
                if isinstance(value, type):
                    self._visit_class(value)
                elif isinstance(value, FunctionType):
                    if is_users_own(value) and value not in self._makers:
                        self._visit_function(value)
                elif isinstance(value, gym.Space) and id(value) not in self._spaces:
                    for name in vars(value).keys() - {"_np_random"}:
                        self._watch_member(value, name)
                elif callable(value) and hasattr(type(value), "cache_info"):
                    self._freezer.share(value.__wrapped__)

    def _visit_class(self, start: type) -> None:
        for kind in filter(is_users_own, start.__mro__):
            for name, member in list(vars(kind).items()):
                if isinstance(member, property):
                    self._freezer.share(member.fget)
                    self._freezer.share(member.fset)
                elif isinstance(member, FunctionType | classmethod | staticmethod):
                    self._freezer.share(getattr(member, "__func__", member))
                elif not name.startswith(("__", "_abc")):
                    self._watch_member(kind, name)

    def _visit_function(self, function: FunctionType) -> None:
        code, own = function.__code__, function.__code__.co_name
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            get, put = (partial(how, cell, "cell_contents") for how in (getattr, setattr))
            self._watch(cell, f"the variable {name}", name, get, put)
        kept = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
        for value in kept:
            self._watch(value, f"a default of {own}", "", partial(lambda held: held, value))
        if vars(function):
            self._watch(function, f"an attribute of {own}", "", partial(vars, function))
        names, loaded, imported, stored = _names(code)
        self._stored |= stored
        self._remakes |= own != "__init__" and "__init__" in names
        scopes = [(function.__globals__, loaded)]
        modules = [*self._held_modules, *filter(None, map(sys.modules.get, imported))]
        scopes += [(vars(module), names) for module in modules if is_users_own(module)]
        for scope, wanted in scopes:
            self.modules[id(scope)] = scope
            for name in sorted(wanted & scope.keys()):
                if type(found := scope[name]) is ModuleType:
                    if is_users_own(found) and all(vars(found) is not s for s, _ in scopes[1:]):
                        scopes.append((vars(found), names))
                elif not is_replaced(found) and not name.startswith("__"):
                    get, put = partial(scope.get, name), partial(scope.__setitem__, name)
                    self._watch(scope, f"the global {name}", name, get, put)

    def _watch_member(self, home: Any, name: str) -> None:
        def put(value: Any) -> None:
            delattr(home, name) if value is Absent else setattr(home, name, value)

        owner = (home if isinstance(home, type) else type(home)).__name__
        self._watch(home, f"{owner}.{name}", name, partial(vars(home).get, name, Absent), put)

    def _watch(
        self, home: Any, title: str, name: str, get: Callable[[], Any], put: Any = None
    ) -> None:
        if (id(home), name) in self._seen:
            return
        self._seen.add((id(home), name))
        try:
            value = get()
        except ValueError:  # A variable that has not been set.
            return
        if constant := self._look_into(title, name, value, own=False):
            self._slots.append(_Slot(title, name, get, put, constant))
        if name in self._named:
            self.left_out.append(title)

    def _look_into(self, title: str, name: str, value: Any, *, own: bool) -> Constant | None:
        """None if it cannot be frozen. An attribute of the env's ``own`` is only searched."""
        known, constant, moves = len(self._freezer.shared), None, False
        try:
            if own:
                self._freezer.freeze(value)
            else:
                constant = Constant(self._freezer, value)
            held = [*filter(is_open_file, islice(self._freezer.shared.values(), known, None))]
        except Exception:  # Anything can go wrong in another library's objects.
            held = handles(value, self._holding)
            within = () if own else contents(value, self._holding, in_code=False)
            moves = any(
                isinstance(each, Iterator) and not isinstance(each, IOBase) for each in within
            )
        self.files += held
        if name in self._named or (OUTPUT in self._named and not moves and all(map(_sends, held))):
            self.has_output |= bool(held)
            self.left_out += [title] * (own and bool(held))
        elif self._strict and held:
            raise NoModelError(
                f"{title} holds an open file or a connection, which exploring would use at every "
                f"step that it tries.{self._hint(name)}"
            )
        elif self._strict and moves:
            raise NoModelError(
                f"It can reach an iterator in {title}, whose place cannot be put back."
                + self._hint(name)
            )
        return constant


def _sends(handle: Any) -> bool:
    return not is_open_file(handle) or handle.writable()


@lru_cache(maxsize=4096)
def _names(code: CodeType) -> tuple[set[str], ...]:
    """All that it uses; and its globals, the modules that it imports and the attributes it sets."""
    steps = list(dis.get_instructions(code))
    kinds = ("_GLOBAL", "IMPORT_NAME", "STORE_ATTR")
    found = set(code.co_names), *({s.argval for s in steps if kind in s.opname} for kind in kinds)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            found = tuple(map(operator.or_, found, _names(inner)))
    return found
