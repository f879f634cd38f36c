"""Naming an option as it is written where the user stands: in Python, or on the command line."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

_FLAGS: ContextVar[Mapping[str, str] | None] = ContextVar("flags", default=None)
_ELSEWHERE: ContextVar[tuple[Collection[str], str]] = ContextVar("elsewhere", default=((), ""))


def option(name: str, value: object = "") -> str:
    """``gamma=1`` in Python, and ``--gamma 1`` under a command that has that flag."""
    flag = (_FLAGS.get() or {}).get(name)
    if flag is None:
        names, function = _ELSEWHERE.get()
        return f"{function}(..., {name}={value})" if name in names else f"{name}={value}"
    return flag if value is True or value == "" else f"{flag} {value}"


def current_spelling() -> Mapping[str, str] | None:
    """For another process to go on with."""
    return _FLAGS.get()


@contextmanager
def spelling(flags: Mapping[str, str] | None) -> Iterator[None]:
    token = _FLAGS.set(flags)
    try:
        yield
    finally:
        _FLAGS.reset(token)


@contextmanager
def taken_by(function: str, names: Collection[str]) -> Iterator[None]:
    """Meanwhile these options belong to another function than the one that the user called."""
    token = _ELSEWHERE.set((names, function))
    try:
        yield
    finally:
        _ELSEWHERE.reset(token)
