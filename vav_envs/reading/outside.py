"""What an env's code can reach besides its attributes: closures, class attributes and globals."""

import operator
import random
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from vav_envs.errors import NoModelError
from vav_envs.reading.constants import Constants
from vav_envs.reading.freezing import Freezer
from vav_envs.reading.takeover import UNHELD, is_replaced
from vav_envs.reading.wall_clock import is_clock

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
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)


def is_users(module: str | None) -> bool:
    package = (module or "").partition(".")[0]
    known = package in _LIBRARIES or package in sys.stdlib_module_names
    return package == "__main__" or not known


def is_users_class(kind: type) -> bool:
    return is_users(getattr(kind, "__module__", "builtins"))  # A compiled one may have none.


class Outside:
    """None of it can be put back between steps, so none of it may change."""

    def __init__(self, holders: Iterable[Any], freezer: Freezer) -> None:
        self.modules: dict[int, dict[str, Any]] = {}
        """By id, the globals of the user's code."""
        self._freezer = freezer
        self._names: list[str] = []
        self._getters: list[Callable[[], Any]] = []
        self._values: list[Any] = []
        self._seen: set[Any] = set()
        for holder in holders:
            self._visit(type(holder))
        # Freezing a value adds the functions and classes in it to those that are shared.
        while unseen := freezer.shared.keys() - self._seen:
            for key in unseen:
                self._visit(freezer.shared[key])
        self._contents = Constants(freezer, dict(enumerate(self._values)))
        self.bulky = [self._names[index] for index in self._contents.bulky]

    def change(self, *, thorough: bool) -> NoModelError | None:
        if not self._values:
            return None
        changed = self._contents.changed(thorough=thorough)
        if any(map(operator.is_not, map(operator.call, self._getters), self._values)):
            changed += [i for i, get in enumerate(self._getters) if get() is not self._values[i]]
        if not changed:
            return None
        name = self._names[changed[0]]
        if isinstance(self._values[changed[0]], _GENERATORS):
            return NoModelError(f"It {UNHELD}: {name}. Draw from self.np_random instead.")
        return NoModelError(
            f"It changes {name}, which is outside the env's attributes, so its state cannot be "
            "put back. Keep that in an attribute."
        )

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
                        self._watch(f"{kind.__name__}.{name}", partial(vars(kind).get, name))
        elif isinstance(value, FunctionType) and is_users(value.__globals__.get("__name__")):
            self._visit_function(value)

    def _visit_function(self, function: FunctionType) -> None:
        code, module = function.__code__, function.__globals__
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            self._watch(f"the variable {name}", partial(getattr, cell, "cell_contents"))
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
                replaced = is_replaced(scope[name]) or is_clock(scope[name])
                if not replaced and (id(scope), name) not in self._seen:
                    self._seen.add((id(scope), name))
                    self._watch(f"the global {name}", partial(scope.get, name))

    def _watch(self, name: str, get: Callable[[], Any]) -> None:
        with suppress(Exception):  # What cannot be frozen is left to the real episodes.
            self._freezer.freeze(value := get())
            self._names.append(name)
            self._getters.append(get)
            self._values.append(value)


def _names(code: CodeType) -> set[str]:
    inner = (_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)
