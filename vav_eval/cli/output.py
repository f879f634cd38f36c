"""Printing. Results go to standard output; progress and errors go to standard error."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from typing import TextIO

from vav_envs.printing import legible
from vav_envs.progress import Progress
from vav_eval.text import printable

BAD_INPUT, INTERRUPTED = 2, 130
EXIT_CODES = {"pass": 0, "fail": 1, "inconclusive": 3}


_RESULTS: ContextVar[TextIO | None] = ContextVar("results", default=None)


def print_text(text: str) -> None:
    _write(_RESULTS.get() or sys.stdout, printable(text))


def print_json(data: object) -> None:
    """NaN and the infinities, which JSON lacks, become null."""
    text = json.dumps(data, default=lambda array: array.tolist())
    print_text(json.dumps(json.loads(text, parse_constant=lambda _: None), indent=2))


def print_note(text: str) -> None:
    _write(sys.stderr, printable(text))


def _write(stream: TextIO, text: str) -> None:
    try:
        print(legible(text, stream), file=stream, flush=True)
    except BrokenPipeError:
        # The reader has left, as head does. The files and the exit code are still wanted.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def print_error(message: str) -> None:
    print_note(f"Error: {message}")


@contextmanager
def prints_as_notes() -> Iterator[None]:
    """Send what a user's env or agent prints to standard error, away from the result."""
    token = _RESULTS.set(sys.stdout)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _RESULTS.reset(token)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a function to call with the work done and the work in all."""
    with Progress(label, at_once=True) as progress:
        yield progress.show
