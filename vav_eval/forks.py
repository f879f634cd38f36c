"""Tasks in forked processes. A fork holds the user's very env, with every change made to it.

What a fork cannot have a copy of, it cannot use: the files and sockets that were open.
"""

import contextvars
import gc
import os
import signal
import sys
import threading
import time
import warnings
from collections import Counter, deque
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, NoReturn

import cloudpickle  # type: ignore[import-untyped]

_TRIES = 2
_STOPS = {signal.SIGINT, signal.SIGTERM}
_OUTSIDE = frozenset(
    ("socket.connect", "socket.sendto", "subprocess.Popen", "os.system", "os.fork", "os.exec")
)

_parent: Connection | None = None


class WorkerLost(Exception):
    """A task's process was lost each time that it was tried. The message says how, as a clause."""

    def __init__(self, how: str, index: int, *, died: bool) -> None:
        super().__init__(how)
        self.index, self.died = index, died


def in_forks(
    tasks: Sequence[Callable[[], Any]], jobs: int, patience: float | None
) -> Generator[tuple[int, bool, Any], None, None]:
    """A task's index with each piece of its news, and last with its result, which is marked True.

    What a task raises is raised here. ``patience`` is the longest silence, in seconds.
    """
    due, tries = deque(range(len(tasks))), Counter[int]()
    busy: dict[Any, tuple[int, int]] = {}

    def give(pipe: Connection, pid: int) -> None:
        if due:
            busy[pipe] = pid, due.popleft()
            with suppress(OSError):  # If it has died, reading from it will show that.
                pipe.send(busy[pipe][1])
        else:  # It ends now, and not when all the others have.
            with suppress(OSError):
                pipe.send(None)

    with ExitStack() as stack:
        while due or busy:
            while due and len(busy) < jobs:
                give(*_start(tasks, stack, due[0]))
            ready: list[Any] = wait(list(busy), patience)
            if not ready:
                raise WorkerLost("a copy of the process stopped answering", 0, died=False)
            for pipe in ready:
                pid, index = busy[pipe]
                try:
                    kind, value = cloudpickle.loads(pipe.recv_bytes())
                except (EOFError, OSError):
                    del busy[pipe]
                    tries[index] += 1
                    if tries[index] == _TRIES:
                        raise WorkerLost(_how(pid), index, died=True) from None
                    due.appendleft(index)
                    continue
                if kind == "raised":
                    raise value
                if kind == "result":
                    del busy[pipe]
                    give(pipe, pid)
                yield index, kind == "result", value


def tell(news: Any) -> bool:
    """From a task: whether it runs in a fork, whose parent then gets the news at once."""
    if _parent is not None:
        _parent.send_bytes(cloudpickle.dumps(("news", news)))
    return _parent is not None


def forbid_effects(error: Exception) -> None:
    """In a fork: from now on, writing a file or reaching another program ends it with the error."""

    def watch(event: str, details: tuple[Any, ...]) -> None:
        if event in _OUTSIDE or (event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)):
            assert _parent is not None
            _parent.send_bytes(cloudpickle.dumps(("raised", error)))
            os._exit(0)

    if _parent is not None:
        sys.dont_write_bytecode = True
        sys.addaudithook(watch)


def _start(tasks: Sequence[Any], stack: ExitStack, index: int) -> tuple[Connection, int]:
    parent = os.getpid()
    try:
        ours, theirs = Pipe()
        stack.enter_context(ours)
        # Python warns of other threads. A fork that needs one runs out of our patience.
        with theirs, warnings.catch_warnings(action="ignore"):
            # Ctrl-C waits, or a new process might take it and go on as if it were this one.
            blocked = signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)
            try:
                if not (pid := os.fork()):
                    _serve(tasks, theirs, parent)
                stack.callback(_end, pid)
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
    except OSError as error:
        how = f"no process could be started ({error.strerror})"
        raise WorkerLost(how, index, died=False) from None
    return ours, pid


def _end(pid: int) -> None:
    with suppress(ProcessLookupError, ChildProcessError):
        if os.waitpid(pid, os.WNOHANG) == (0, 0):
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def _how(pid: int) -> str:
    with suppress(ChildProcessError):
        if (code := os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])) < 0:
            return f"a copy of the process was ended by {signal.Signals(-code).name}"
    return "a copy of the process exited"


def _serve(tasks: Sequence[Callable[[], Any]], pipe: Connection, parent: int) -> NoReturn:
    global _parent
    try:
        _parent = pipe
        gc.freeze()  # Or a full collection would go through all of torch, and copy its pages.
        _cut_off(pipe)
        threading.Thread(target=_outlive_nobody, args=(parent,), daemon=True).start()
        while (index := pipe.recv()) is not None:
            task = tasks[index]
            try:
                # In a context of its own, so that it draws none of the parent's progress.
                answer = cloudpickle.dumps(("result", contextvars.Context().run(task)))
            except Exception as error:
                answer = cloudpickle.dumps(("raised", error))
            pipe.send_bytes(answer)
    finally:
        os._exit(0)


def _cut_off(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPS)
    # A folder takes the place of each inherited file, since it can be neither read nor written.
    dead = os.open(os.sep, os.O_RDONLY)
    for number in set(map(int, os.listdir("/dev/fd"))) - {1, 2, dead, pipe.fileno()}:
        os.dup2(dead, number)
    sys.stdout = sys.stderr = open(2, "w", 1, "utf-8", "replace", closefd=False)  # noqa: SIM115


def _outlive_nobody(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(0)
