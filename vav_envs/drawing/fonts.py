"""Measuring and wrapping text. The typeface is matplotlib's DejaVu Sans, which has γ and ε."""

import importlib.util
import re
from functools import cache
from pathlib import Path

import pygame

OVERSAMPLING = 3
"""Everything is drawn this many times too large and then shrunk, which smooths its edges."""
LINE_HEIGHT = 1.35

_UNPRINTABLE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_LONGEST = 2000


def font(size: float, bold: bool) -> pygame.font.Font:
    try:
        _load(size, bold).get_height()
    except pygame.error:
        # Closing one of Gymnasium's own envs calls pygame.quit(), which voids every font.
        _load.cache_clear()
    return _load(size, bold)


def text_width(text: str, size: float, bold: bool = False) -> float:
    return font(size, bold).size(_drawable(text))[0] / OVERSAMPLING


def wrap(
    text: str, width: float, size: float, bold: bool = False, max_lines: int | None = None
) -> list[str]:
    """Lines no wider than ``width``. Text past ``max_lines`` gives way to an ellipsis."""

    def fits(line: str) -> bool:
        return len(line) <= 1 or text_width(line, size, bold) <= width

    lines = []
    for block in _drawable(text).split("\n"):
        while not fits(block):
            end = 1
            while fits(block[: end + 1]):
                end += 1
            space = block.rfind(" ", 1, end + 1)
            end = space if space > 0 else end
            lines.append(block[:end].rstrip())
            block = block[end:].lstrip()
        lines.append(block)
    if max_lines is not None and len(lines) > max_lines:
        last = lines[max_lines - 1]
        while not fits(f"{last}…"):
            last = last[:-1]
        lines[max_lines - 1 :] = [f"{last}…"]
    return lines


def _drawable(text: str) -> str:
    return _UNPRINTABLE.sub(" ", text if len(text) <= _LONGEST else f"{text[:_LONGEST]}…")


@cache
def _load(size: float, bold: bool) -> pygame.font.Font:
    pygame.font.init()
    # Finding matplotlib is instant, where importing it is not.
    spec = importlib.util.find_spec("matplotlib")
    folder = Path(spec.origin if spec and spec.origin else "").parent / "mpl-data/fonts/ttf"
    path = folder / ("DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf")
    return pygame.font.Font(path if path.exists() else None, max(1, round(size * OVERSAMPLING)))
