"""Lending an env's arrays, containers and plain objects as they are, and not as copies.

An agent, an event or a reward function may have taken one out of the env beforehand. It would see
nothing move if the env worked on a copy. So the original is used, and its contents are put back.
"""

import sys
from abc import ABC
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any, Generic

import numpy as np

_COPYING = ("__deepcopy__", "__reduce__", "__reduce_ex__", "__getstate__", "__setstate__")
_CONTAINERS = (np.ndarray, list, dict, set, deque, Counter, OrderedDict, defaultdict)
_MIXINS: tuple[Any, ...] = (ABC, Generic)
_HEAP_TYPE = 1 << 9
"""The flag of a class that was not compiled in."""


def holdings(roots: Iterable[Any], was_copied: Callable[[Any], bool]) -> list[Any]:
    """All beneath ``roots`` whose contents can be put back. What was not copied is left alone."""
    found: dict[int, Any] = {}
    queue = list(filter(was_copied, roots))
    for value in queue:
        if type(value) is tuple:
            queue += filter(was_copied, value)
        elif id(value) not in found and can_be_refilled(value):
            found[id(value)] = value
            if not isinstance(value, np.ndarray):
                inside = container_of(value)
                queue += filter(was_copied, inside.values() if isinstance(inside, dict) else inside)
    return list(found.values())


@contextmanager
def refilled(held: list[Any], copy: Callable[[Any], Any]) -> Iterator[None]:
    """``copy`` must keep all that is ``held``, so that only their other contents are replaced."""
    containers = [container_of(each) for each in held]
    saved = [each.copy() for each in containers]
    try:
        for container in containers:
            if isinstance(container, dict):
                fill(container, {copy(key): copy(each) for key, each in container.items()})
            elif not isinstance(container, np.ndarray):
                fill(container, [copy(each) for each in container])
        yield
    finally:
        for container, contents in zip(containers, saved, strict=True):
            fill(container, contents)


def can_be_refilled(value: Any) -> bool:
    kind = type(value)
    if kind is np.ndarray:
        return not value.dtype.hasobject
    if kind in _CONTAINERS or kind is SimpleNamespace:
        return True
    # All its state is in its attributes, and it has no wishes about how it is copied.
    return hasattr(value, "__dict__") and all(
        cls.__flags__ & _HEAP_TYPE
        and (cls in _MIXINS or cls.__module__.partition(".")[0] not in sys.stdlib_module_names)
        and not any(vars(cls).get(name) for name in (*_COPYING, "__slots__"))
        for cls in kind.__mro__[:-1]
    )


def container_of(value: Any) -> Any:
    return value if type(value) in _CONTAINERS else vars(value)


def fill(container: Any, contents: Any) -> None:
    if isinstance(container, np.ndarray):
        if container.flags.writeable:
            container[...] = contents
        return
    container.clear()
    (container.update if isinstance(container, dict | set) else container.extend)(contents)
