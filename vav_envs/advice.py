"""Naming an option as it is written where the user stands: in Python, or on the command line."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

_FLAGS: ContextVar[Mapping[str, str] | None] = ContextVar("flags", default=None)


def option(name: str, value: object = "") -> str:
    """``gamma=1`` in Python, and ``--gamma 1`` under a command that has that flag."""
    flag = (_FLAGS.get() or {}).get(name)
    if flag is None:
        return f"{name}={value}"
    return flag if value is True or value == "" else f"{flag} {value}"


@contextmanager
def spelling(flags: Mapping[str, str]) -> Iterator[None]:
    token = _FLAGS.set(flags)
    try:
        yield
    finally:
        _FLAGS.reset(token)
