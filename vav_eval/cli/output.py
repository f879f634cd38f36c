"""Printing. Results go to standard output; progress and errors go to standard error."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, redirect_stdout

from vav_eval.text import printable

BAD_INPUT = 2
EXIT_CODES = {"pass": 0, "fail": 1, "inconclusive": 3}


def print_text(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(printable(text).encode(encoding, "backslashreplace").decode(encoding), flush=True)


def print_json(data: object) -> None:
    """NaN and the infinities, which JSON lacks, become null."""
    text = json.dumps(data, default=lambda array: array.tolist())
    print(json.dumps(json.loads(text, parse_constant=lambda _: None), indent=2))


def print_note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def print_error(message: str) -> None:
    print_note(f"Error: {message}")


def prints_as_notes() -> AbstractContextManager[object]:
    """Send what a user's env or agent prints to standard error, away from the result."""
    return redirect_stdout(sys.stderr)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a function to call with the work done and the work in all."""
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as progress:
        task = progress.add_task(escape(printable(label)), total=None)
        yield lambda done, total: progress.update(task, completed=done, total=total)
