"""Ctrl-C: stopping where it does no harm, with what has been found so far."""

import _thread
import signal
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from vav_eval.adapters.interview import Interview

# Box2D cannot pass an exception through its callbacks, and the others put the user's env back.
_UNSAFE = ("Box2D", "vav_envs.control.borrowing", "vav_envs.control.shared_parts")
_RETRIES, _RETRY_SECONDS = 1_000, 0.003


@contextmanager
def until_interrupted(interview: Interview) -> Iterator[None]:
    """Ctrl-C ends this block, and the interview."""
    try:
        yield
    except KeyboardInterrupt:
        interview.interrupted = True


@contextmanager
def at_safe_points() -> Iterator[None]:
    """Meanwhile Ctrl-C waits a moment if it comes where an exception would break the env."""
    in_main = threading.current_thread() is threading.main_thread()
    if not in_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    timers: list[threading.Timer] = []

    def handle(_: int, frame: FrameType | None) -> None:
        homes = (str(each.f_globals.get("__name__")) for each, _ in traceback.walk_stack(frame))
        if len(timers) >= _RETRIES or not any(home.startswith(_UNSAFE) for home in homes):
            raise KeyboardInterrupt
        timers.append(threading.Timer(_RETRY_SECONDS, _thread.interrupt_main))
        timers[-1].start()

    signal.signal(signal.SIGINT, handle)
    try:
        yield
    finally:
        try:
            for timer in timers:
                timer.join()
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)
