"""The files that an env has open, and its connections to other programs."""

import builtins
import io
import os
import sys
import threading
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from vav_envs.control.contents import contents
from vav_envs.layers import ancestry

_CONNECTIONS = {
    "multiprocessing.BaseProcess",
    "multiprocessing._ConnectionBase",
    "socket.socket",
    "sqlite3.Connection",
    "subprocess.Popen",
}


def is_open_file(value: Any) -> bool:
    """The terminal is not counted."""
    standard = (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)
    with suppress(ValueError):  # It was detached from its buffer.
        return isinstance(value, io.IOBase) and value not in standard and not value.closed
    return False


def handles(value: Any, apart_from: Collection[int] = ()) -> list[Any]:
    """The open files and the connections within it, less the buffers beneath those files."""
    within = list(contents(value, apart_from, in_code=False))
    files = [each for each in within if isinstance(each, io.IOBase)]
    beneath = {id(getattr(file, name, None)) for file in files for name in ("buffer", "raw")}
    return [
        each
        for each in within
        if (is_open_file(each) and id(each) not in beneath) or is_connection(each)
    ]


def is_connection(value: Any) -> bool:
    if is_open_file(value):
        return not value.seekable()  # A pipe.
    return not _CONNECTIONS.isdisjoint(ancestry(value))


def places(within: Iterable[Any]) -> list[Any]:
    """How far each of the files among these has been read."""
    found: list[Any] = []
    for file in within:
        if isinstance(file, io.IOBase) and is_open_file(file) and file.readable():
            try:
                found.append(file.tell())
            except OSError:  # A text file does not tell while it is iterated, so it has moved.
                found.append(object())
    return found


@contextmanager
def muted(held: Iterable[Any]) -> Iterator[None]:
    """Meanwhile nothing is written to these files, or to any that this thread opens."""
    thread, real = threading.get_ident(), io.open

    def opened(file: Any, mode: str = "r", *others: Any, **named: Any) -> Any:
        if threading.get_ident() == thread and set(mode) & set("wax"):
            file, mode = os.devnull, mode.replace("x", "w")
        return real(file, mode, *others, **named)

    with ExitStack() as stack:
        for home in (builtins, io):
            stack.callback(setattr, home, "open", home.open)
            setattr(home, "open", opened)  # noqa: B010
        for file in held:
            if is_open_file(file) and file.writable() and "write" not in vars(file):
                vars(file)["write"] = len
                stack.callback(vars(file).pop, "write")
        yield


@contextmanager
def kept_open(held: Iterable[Any]) -> Iterator[None]:
    """Meanwhile closing one of these files only flushes it. One that is read is wound back.

    A connection does close, since the env may then wait for its other end to.
    """
    with ExitStack() as stack:
        for file in held:
            if is_open_file(file) and file.seekable() and "close" not in vars(file):
                if file.writable():
                    file.flush()  # Or each forked worker would write what is waiting.
                else:
                    with suppress(OSError):  # A text file does not tell while it is iterated.
                        stack.callback(file.seek, file.tell())
                vars(file)["close"] = file.flush
                stack.callback(vars(file).pop, "close")
        yield
