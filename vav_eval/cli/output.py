"""Saving and printing. Results go to standard output; progress and errors go to standard error."""

import json
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from typer import Exit

from vav_envs.errors import InputError
from vav_envs.printing import legible
from vav_envs.progress import Progress
from vav_eval.text import printable

BAD_INPUT, INTERRUPTED = 2, 130
EXIT_CODES = {"pass": 0, "fail": 1, "inconclusive": 3}
_STYLES = {
    "PASS|pass": "bold green",
    "FAIL|fail|Error": "bold red",
    "INCONCLUSIVE|inconclusive|Warning": "bold yellow",
}


@dataclass
class _Results:
    stream: TextIO | None
    is_lost: bool = False


_RESULTS: ContextVar[_Results] = ContextVar("results")


def print_result(result: object) -> None:
    """Text as it is, and anything else as JSON, in which NaN and the infinities become null."""
    if not isinstance(result, str):
        text = json.dumps(result, default=lambda array: array.tolist())
        result = json.dumps(json.loads(text, parse_constant=lambda _: None), indent=2)
    results = _RESULTS.get(_Results(sys.stdout))
    error = _write(results.stream, result)
    # A reader that leaves, as head does, has had all that it wants.
    if error and not isinstance(error, BrokenPipeError):
        results.is_lost = True
        print_note(f"Error: Cannot print to standard output: {error}.")


def print_note(text: str) -> None:
    _write(sys.stderr, text)


def _write(stream: TextIO | None, text: str) -> OSError | None:
    """A stream that is closed or full stops nothing, since the files are still wanted."""
    if stream is not None and not stream.closed:
        try:
            print(_coloured(legible(printable(text), stream), stream), file=stream, flush=True)
        except OSError as error:
            with suppress(OSError), open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), stream.fileno())
            return error
    return None


def _coloured(text: str, stream: TextIO) -> str:
    if not stream.isatty():
        return text
    from rich.console import Console
    from rich.text import Text

    styled, console = Text(text), Console(file=stream)
    for words, style in _STYLES.items():
        styled.highlight_regex(rf"(?m)(?:^|(?<=  ))(?:{words})(?=$|:|  | \()", style)
    with console.capture() as captured:
        console.print(styled, soft_wrap=True, end="")
    return captured.get()


def deliver(result: object, files: Mapping[Path | None, Callable[[Path], object]]) -> None:
    """Save each file that was named, and then print. No failure of one costs another."""
    written, faults, interrupt = [], [], signal.default_int_handler
    try:
        # The work is done, so a first Ctrl-C has nothing left to cut short.
        with handling(signal.SIGINT, lambda number, _: signal.signal(number, interrupt)):
            for path in filter(None, files):
                try:
                    files[path](path)
                    written.append(path)
                except InputError as error:
                    faults.append(str(error))
    finally:
        print_result(result)
    for path in written:
        print_note(f"Wrote {path}")
    if faults:
        raise InputError("\n".join(faults))


@contextmanager
def handling(number: int, handler: Callable[[int, Any], object]) -> Iterator[None]:
    """Of a signal, where this is the thread that gets them."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, before)


@contextmanager
def prints_as_notes() -> Iterator[None]:
    """Send what a user's env or agent prints to standard error, away from the result."""
    token = _RESULTS.set(results := _Results(sys.stdout))
    try:
        with redirect_stdout(sys.stderr):
            yield
    except Exit:
        if not results.is_lost:
            raise
    finally:
        _RESULTS.reset(token)
    if results.is_lost:
        raise Exit(BAD_INPUT)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a function to call with the work done and the work in all."""
    with Progress(label, at_once=True) as progress:
        yield progress.show
