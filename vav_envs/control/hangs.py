"""Naming a step that does not return, so that nobody waits on a silent terminal."""

import os
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType

THREAD_NAME = "vav watch"
_CALLS = ("step", "reset", "act", "predict")
_LOOKS = 4

_watched: set[tuple[int, int]] = set()


@contextmanager
def hangs_named(seconds: float = 20.0) -> Iterator[None]:
    """Meanwhile, a call of the env or the agent that lasts so long gets a line on stderr."""
    place = os.getpid(), threading.get_ident()
    if place in _watched:
        yield
        return
    done = threading.Event()
    watch = threading.Thread(target=_watch, args=(place[1], seconds, done), name=THREAD_NAME)
    watch.daemon = True
    watch.start()
    _watched.add(place)
    try:
        yield
    finally:
        _watched.discard(place)
        done.set()
        watch.join()  # It holds frames, and freeing a tensor while Python exits would abort it.


def _watch(thread: int, seconds: float, done: threading.Event) -> None:
    call, looks = None, 0
    while not done.wait(seconds / _LOOKS):
        stack = [frame for frame, _ in traceback.walk_stack(sys._current_frames().get(thread))]
        now = next((frame for frame in stack if frame.f_code.co_name in _CALLS), None)
        call, looks = now, looks + 1 if now is call else 0
        if call is not None and looks == _LOOKS:
            with suppress(AttributeError, OSError, ValueError):  # There may be no stderr.
                sys.stderr.write(_words(call, stack, seconds))


def _words(call: FrameType, stack: list[FrameType], seconds: float) -> str:
    loops = (frame for frame in stack if frame.f_code.co_name == "in_step")
    episode = next((frame.f_locals.get("episode") for frame in loops), None)
    when = ""
    if episode is not None and call.f_code.co_name in ("step", "reset"):
        when = (
            f", at step {len(episode.actions):,} of the episode with the seed {episode.start.seed}"
        )
    return (
        f"{call.f_code.co_qualname} has not returned for {seconds:g} s{when}. It is in "
        f"{stack[0].f_code.co_filename}, line {stack[0].f_lineno}. Ctrl-C stops the run.\n"
    )
