"""Small pieces of wording that messages and reports share."""

import re
from collections.abc import Sequence

from vav_envs.printing import legible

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


def text_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Aligned columns: numbers to the right, and the rest to the left."""
    cells = [[_cell(value) for value in row] for row in (header, *rows)]
    layout = [
        (
            ">" if any(isinstance(row[i], int | float) for row in rows) else "<",
            max(map(len, column)),
        )
        for i, column in enumerate(zip(*cells, strict=True))
    ]
    lines = (
        "  ".join(f"{cell:{side}{width}}" for cell, (side, width) in zip(row, layout, strict=True))
        for row in cells
    )
    return "\n".join(line.rstrip() for line in lines)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return amount(value)
    return "" if value is None else legible(printable(str(value))).replace("\n", " ")
