"""Work in forked processes. A fork holds the user's very env, with every change made to it.

What a fork cannot have a copy of, it cannot use: open files, sockets, and other programs.
"""

import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, NoReturn, TypeVar

T = TypeVar("T")

_OUTSIDE = frozenset(
    ("socket.connect", "socket.sendto", "subprocess.Popen", "os.system", "os.fork", "os.exec")
)


class NotApart(Exception):
    """The work cannot be done away from this process. The message says why, as a clause."""


def in_forks(jobs: Sequence[Callable[[], Iterator[T]]], patience: float) -> Iterator[T]:
    """What the jobs yield, as it comes. ``patience`` is the longest silence, in seconds."""
    if not hasattr(os, "fork"):
        raise NotApart("this system cannot copy a process")
    with ExitStack() as stack:
        pipes = [_start(job, stack) for job in jobs]
        while pipes:
            ready: list[Any] = wait(pipes, patience)
            if not ready:
                raise NotApart("a copy of the process stopped answering")
            for pipe in ready:
                try:
                    kind, value = pipe.recv()
                except (EOFError, OSError):
                    raise NotApart("a copy of the process crashed") from None
                if kind == "failed":
                    raise NotApart(value)
                if kind == "done":
                    pipes.remove(pipe)
                else:
                    yield value


def _start(job: Callable[[], Iterator[Any]], stack: ExitStack) -> Connection:
    try:
        ours, theirs = Pipe(duplex=False)
        stack.enter_context(ours)
        # Python warns of other threads. A fork that needs one runs out of our patience.
        with theirs, warnings.catch_warnings(action="ignore"):
            # Ctrl-C waits, or a new process might take it and go on as if it were this one.
            blocked = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            try:
                if not (pid := os.fork()):
                    _serve(job, theirs)
                stack.callback(_end, pid)
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
    except OSError as error:
        raise NotApart(f"no process could be started ({error.strerror})") from None
    return ours


def _end(pid: int) -> None:
    with suppress(ProcessLookupError, ChildProcessError):
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


def _serve(job: Callable[[], Iterator[Any]], pipe: Connection) -> NoReturn:
    try:
        _cut_off(pipe)
        for value in job():
            pipe.send(("value", value))
        pipe.send(("done", None))
    except NotApart as clause:
        pipe.send(("failed", str(clause)))
    except BaseException as error:
        pipe.send(("failed", f"a copy of the process raised {type(error).__name__}"))
    finally:
        os._exit(0)


def _cut_off(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
    # A folder takes the place of each inherited file, since it can be neither read nor written.
    dead = os.open(os.sep, os.O_RDONLY)
    for number in set(map(int, os.listdir("/dev/fd"))) - {1, 2, dead, pipe.fileno()}:
        os.dup2(dead, number)
    sys.stdout = sys.stderr = open(2, "w", 1, "utf-8", "replace", closefd=False)  # noqa: SIM115
    sys.dont_write_bytecode = True

    def watch(event: str, details: tuple[Any, ...]) -> None:
        if event in _OUTSIDE or (event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)):
            pipe.send(("failed", "they write to a file, or use the network or another program"))
            os._exit(0)

    sys.addaudithook(watch)
