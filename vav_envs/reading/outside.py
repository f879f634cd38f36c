"""What an env's code can reach besides its attributes: closures, class attributes and globals."""

import operator
import random
import sys
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from copy import copy
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from vav_envs.control.pickling import Freezer
from vav_envs.control.takeover import UNHELD, is_replaced
from vav_envs.errors import NoModelError
from vav_envs.reading.constants import Constants

_LIBRARIES = {
    "Box2D",
    "mujoco",
    "gymnasium",
    "numpy",
    "pandas",
    "pygame",
    "scipy",
    "torch",
    "vav_envs",
    "vav_eval",
}
_CONTAINERS = (list, deque, set, dict)
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)


def is_users(module: str | None) -> bool:
    package = (module or "").partition(".")[0]
    known = package in _LIBRARIES or package in sys.stdlib_module_names
    return package == "__main__" or not known


def is_users_class(kind: type) -> bool:
    return is_users(getattr(kind, "__module__", "builtins"))  # A compiled one may have none.


class Slot:
    """A place that holds a value. ``put`` is None if nothing else can be put there."""

    def __init__(self, name: str, get: Callable[[], Any], put: Any, parts: Iterable[Any]) -> None:
        self.name, self.get, self._put, self.value = name, get, put, get()
        insides = (
            part if isinstance(part, _CONTAINERS) else getattr(part, "__dict__", None)
            for part in parts
        )
        self._contents = [(each, copy(each)) for each in insides if isinstance(each, _CONTAINERS)]

    def put_back(self) -> None:
        if self.get() is not self.value:
            self._put(self.value)
        for container, content in self._contents:
            container.clear()
            (container.update if isinstance(container, set | dict) else container.extend)(content)

    def error(self) -> NoModelError:
        if isinstance(self.value, _GENERATORS):
            return NoModelError(f"It {UNHELD}: {self.name}. Draw from self.np_random instead.")
        return NoModelError(
            f"It changes {self.name}, which is outside the env's attributes, so its state cannot "
            "be put back. Keep that in an attribute."
        )


class Outside:
    """None of it can be put back between steps, so it must be watched for changes."""

    def __init__(self, holders: Iterable[Any], freezer: Freezer) -> None:
        self.modules: dict[int, dict[str, Any]] = {}
        """By id, the globals of the user's code."""
        self._freezer = freezer
        self._slots: list[Slot] = []
        self._seen: set[Any] = set()
        for holder in holders:
            self._visit(type(holder))
        # Freezing a value adds the functions and classes in it to those that are shared.
        while unseen := freezer.shared.keys() - self._seen:
            for key in unseen:
                self._visit(freezer.shared[key])
        slots = self._slots
        self._getters, self._values = [slot.get for slot in slots], [slot.value for slot in slots]
        self._contents = Constants(self._freezer, {slot: slot.value for slot in slots})
        self.bulky = [slot.name for slot in self._contents.bulky]

    def _changed(self, *, thorough: bool) -> list[Slot]:
        if not self._slots:
            return []
        changed = self._contents.changed(thorough=thorough)
        if any(map(operator.is_not, map(operator.call, self._getters), self._values)):
            changed += [slot for slot in self._slots if slot.get() is not slot.value]
        return changed

    def change(self, *, thorough: bool) -> NoModelError | None:
        return next((slot.error() for slot in self._changed(thorough=thorough)), None)

    def put_back(self) -> None:
        """What the env wrote there while it was being read may hold symbols."""
        for slot in self._changed(thorough=True):
            slot.put_back()

    def _visit(self, value: Any) -> None:
        if id(value) in self._seen:
            return
        self._seen.add(id(value))
        if isinstance(value, type):
            for kind in filter(is_users_class, value.__mro__):
                for name, member in vars(kind).items():
                    member = getattr(member, "fget", getattr(member, "__func__", member))
                    if isinstance(member, FunctionType):
                        self._visit(member)
                    elif not name.startswith(("__", "_abc")):
                        self._watch(
                            f"{kind.__name__}.{name}",
                            partial(vars(kind).get, name),
                            partial(setattr, kind, name),
                        )
        elif isinstance(value, FunctionType) and is_users(value.__globals__.get("__name__")):
            self._visit_function(value)

    def _visit_function(self, function: FunctionType) -> None:
        code, module = function.__code__, function.__globals__
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            self._watch(
                f"the variable {name}",
                partial(getattr, cell, "cell_contents"),
                partial(setattr, cell, "cell_contents"),
            )
        for default in (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()):
            self._watch(f"a default of {function.__name__}", partial(lambda held: held, default))
        names = _names(code)
        imported = [
            vars(found)
            for name in names
            if isinstance(found := module.get(name), ModuleType) and is_users(found.__name__)
        ]
        for scope in (module, *imported):
            self.modules[id(scope)] = scope
            for name in sorted(names & scope.keys()):
                if not is_replaced(scope[name]) and (id(scope), name) not in self._seen:
                    self._seen.add((id(scope), name))
                    self._watch(
                        f"the global {name}",
                        partial(scope.get, name),
                        partial(scope.__setitem__, name),
                    )

    def _watch(self, name: str, get: Callable[[], Any], put: Any = None) -> None:
        with suppress(Exception):  # What cannot be frozen is left to the real episodes.
            parts: dict[int, Any] = {}
            self._freezer.freeze(get(), parts=parts)
            self._slots.append(Slot(name, get, put, parts.values()))


def _names(code: CodeType) -> set[str]:
    inner = (_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)
