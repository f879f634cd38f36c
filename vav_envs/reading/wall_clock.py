"""The time of day is chance that nobody draws. An env may note it, but may not act on it."""

import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NoReturn

from vav_envs.errors import NoModelError
from vav_envs.reading.suspects import Supply, Suspect, Untracked
from vav_envs.reading.symbols import UnreadNumber

_SLEEP = time.sleep
_CLOCKS = [
    getattr(time, name + unit)
    for name in ("time", "monotonic", "perf_counter", "process_time")
    for unit in ("", "_ns")
]


def is_clock(value: Any) -> bool:
    return value is _SLEEP or any(value is clock for clock in _CLOCKS)


@contextmanager
def clocks_hidden(
    fail: Callable[[BaseException], NoReturn], modules: Iterable[dict[str, Any]]
) -> Iterator[None]:
    """In this thread, code whose globals are one of ``modules`` gets a symbol for the time, and
    does not sleep."""
    thread: int | None = threading.get_ident()
    scopes = {id(names): names for names in modules}
    shifts: list[Supply] = []
    suspect = Suspect("the time of day", [0], shifts.append)
    error = Untracked(NoModelError("It depends on the time of day."), [suspect])
    hidden = UnreadNumber("time", lambda *_: fail(error))

    def routed(real: Callable[..., Any]) -> Callable[..., Any]:
        def read(*arguments: Any) -> Any:
            if threading.get_ident() != thread or id(sys._getframe(1).f_globals) not in scopes:
                return real(*arguments)
            return None if real is _SLEEP else shifts[0](0) + real() if shifts else hidden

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
