"""Exploring takes steps that no episode would, so they may not reach a file or another program."""

import builtins
import io
import logging
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from vav_envs.errors import NoModelError

OUTPUT = "output"
"""In ``bookkeeping``, it stands for all that an env writes or sends."""

_WRITING = os.O_WRONLY | os.O_RDWR


@contextmanager
def without_output(owner: str, *, allowed: bool) -> Iterator[None]:
    """Meanwhile this thread logs nothing. Its other output is refused before it happens."""
    thread: int | None = threading.get_ident()
    refusals: list[NoModelError] = []

    def refuse(deed: str) -> None:
        refusals.append(
            NoModelError(
                f"It {deed}, which exploring would do at every step that it tries. If you want "
                "that, and it never changes what the env does, give "
                f'{owner} the attribute bookkeeping = ("{OUTPUT}",).'
            )
        )
        raise refusals[0]

    def opens(*given: Any, **named: Any) -> bool:
        by_name = [named[name] for name in ("file", "path", "flags", "mode") if name in named]
        file, flags, *_ = *given, *by_name, "r"
        writes = flags & _WRITING if isinstance(flags, int) else set(flags) & set("wax+")
        if writes and file != os.devnull:
            refuse(f"writes to the file {file}")
        return True

    def does(deed: str, *_: Any, **__: Any) -> None:
        refuse(deed)

    def guard(home: Any, name: str, passes: Callable[..., Any]) -> None:
        real = getattr(home, name)

        def guarded(*arguments: Any, **options: Any) -> Any:
            if threading.get_ident() != thread or passes(*arguments, **options):
                return real(*arguments, **options)

        stack.callback(setattr, home, name, real)
        setattr(home, name, guarded)

    with ExitStack() as stack:
        guard(logging.Logger, "callHandlers", lambda *_: False)
        if not allowed:
            for home in (builtins, io, os):
                guard(home, "open", opens)
            for name in ("remove", "rename", "replace", "rmdir", "unlink"):
                guard(os, name, partial(does, f"changes files with os.{name}"))
            guard(os, "putenv", partial(does, "changes os.environ"))
            guard(os, "system", partial(does, "runs another program"))
            guard(subprocess.Popen, "__init__", partial(does, "runs another program"))
            guard(socket.socket, "__init__", partial(does, "opens a socket"))
            if "sqlite3" in sys.modules:
                guard(sys.modules["sqlite3"], "connect", partial(does, "opens a database"))
        try:
            yield
        finally:
            thread = None  # Someone may have kept one of the guards.
            if refusals:  # The env may have caught it.
                raise refusals[0]
