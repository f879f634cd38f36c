"""The time of day is chance that nobody draws. An env may note it, but may not act on it."""

import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from vav_envs.reading.random_choices import Source
from vav_envs.reading.symbols import UnreadNumber

_CLOCKS = [
    getattr(time, name + unit)
    for name in ("time", "monotonic", "perf_counter", "process_time")
    for unit in ("", "_ns")
]


def is_clock(value: Any) -> bool:
    return any(value is clock for clock in _CLOCKS)


@contextmanager
def clocks_hidden(source: Source, modules: Iterable[dict[str, Any]]) -> Iterator[None]:
    """In this thread, code whose globals are one of ``modules`` gets a symbol for the time."""
    thread: int | None = threading.get_ident()
    scopes = {id(names): names for names in modules}
    hidden = UnreadNumber("time", lambda *_: source.refuse("depends on the time of day"))

    def routed(real: Callable[[], Any]) -> Callable[[], Any]:
        def read() -> Any:
            is_envs = threading.get_ident() == thread and id(sys._getframe(1).f_globals) in scopes
            return hidden if is_envs else real()

        return read

    with ExitStack() as stack:
        for names in (vars(time), *scopes.values()) if scopes else ():
            for name, real in list(names.items()):
                if is_clock(real):
                    stack.callback(names.__setitem__, name, real)
                    names[name] = routed(real)
        try:
            yield
        finally:
            thread = None  # Someone may have kept one of the routes.
