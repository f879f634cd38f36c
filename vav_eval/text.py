"""Small pieces of wording that messages and reports share."""

import io
import re
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

from vav_envs.printing import legible

if TYPE_CHECKING:
    from rich.console import Console

WIDTH = 79
_HOLDS = "\ufdd0"
"""Stands for a space at which no line breaks. Unicode keeps it for such private use."""
_UNBROKEN = re.compile(r"\w [<>]?= \S|\[\S+, \S+\]|--[a-z-]+ \d")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Spell out control characters, so that a user's text cannot drive the terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def counted(count: int, noun: str) -> str:
    """``1 state``, ``2 states``."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def amount(value: float) -> str:
    """Four digits, but a score in the thousands in full."""
    return f"{value:.0f}" if 1e3 <= abs(value) < 1e9 else f"{value + 0.0:.4g}"


def listed(items: Sequence[str], word: str = "and") -> str:
    """``a``, ``a and b``, ``a, b and c``."""
    return f" {word} ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


def wrapped(text: str) -> str:
    """For a terminal. The lines after the first are indented."""
    from rich.text import Text

    lines = Text(_held(printable(text).replace("\n", " "))).wrap(_console(), WIDTH - 2)
    return "\n  ".join(line.plain.rstrip() for line in lines).replace(_HOLDS, " ")


def text_table(
    header: Sequence[str] | None, rows: Sequence[Sequence[object]], width: int | None = None
) -> str:
    """Aligned columns: numbers to the right, and the rest to the left. Cells wrap to ``width``."""
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, show_header=header is not None)
    for index, name in enumerate(header or [""] * max(map(len, rows), default=0)):
        has_numbers = any(isinstance(row[index], int | float) for row in rows)
        table.add_column(
            Text(_cell(name)), justify="right" if has_numbers else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(_held(_cell(value))) for value in row))
    console = _console()
    lines = console.render_lines(table, console.options.update(width=width or 2**20), pad=False)
    texts = ("".join(part.text for part in line).rstrip() for line in lines)
    return "\n".join(texts).replace(_HOLDS, " ")


@cache
def _console() -> "Console":
    """It only lays text out, and prints nothing."""
    from rich.console import Console

    return Console(file=io.StringIO(), width=WIDTH, force_jupyter=False, legacy_windows=False)


def _held(text: str) -> str:
    """A comparison, an interval and an option with its value are each kept on one line."""
    return _UNBROKEN.sub(lambda match: match[0].replace(" ", _HOLDS), text)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return amount(value)
    return "" if value is None else legible(printable(str(value))).replace("\n", " ")
