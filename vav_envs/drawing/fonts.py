"""Measuring and wrapping text, of which no letter is ever dropped.

The typeface is matplotlib's DejaVu Sans, which has γ and ε. A letter that it lacks comes from an
installed font, or else is written as its code.
"""

import importlib.util
import re
from bisect import bisect_right
from functools import cache, lru_cache
from itertools import accumulate, groupby
from pathlib import Path

import PIL.ImageFont

OVERSAMPLING = 3
"""Everything is drawn this many times too large and then shrunk, which smooths its edges."""
LINE_HEIGHT = 1.35
BASELINE = 0.346
"""How far the baseline lies below the middle of a line, as a share of the size."""

_UNPRINTABLE = re.compile(
    r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]",
)
_UNUSUAL = re.compile(r"[^\n -~\xa0-\u017fα-ω−←-↓…′]")
"""DejaVu has all the others, so usual text is drawn without loading matplotlib."""
_BREAK = re.compile(r".+(?: |[/_,-](?=\D)|(?=\\))")
_LEFTWARDS = r"\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"
_LEFTWARD_WORDS = re.compile(f"([{_LEFTWARDS}]+(?:[ _\u200c]+[{_LEFTWARDS}]+)*)")
"""Hebrew and Arabic. They are set apart, or they would turn round the numbers and signs nearby."""
_LONGEST = 2000


@lru_cache(maxsize=256)
def font(path: str, size: float) -> PIL.ImageFont.FreeTypeFont:
    return PIL.ImageFont.truetype(path, max(1, size * OVERSAMPLING))


def runs(line: str, bold: bool) -> list[tuple[str, str]]:
    """A ``drawable`` line in parts, each after the file of its font."""
    if not _UNUSUAL.search(line):
        return [(_dejavu(bold), line)]
    return [
        (path, "".join(letters))
        for part in _LEFTWARD_WORDS.split(line)
        for path, letters in groupby(part, lambda letter: _font_with(letter, bold) or _dejavu(bold))
    ]


@lru_cache(maxsize=4096)
def text_width(text: str, size: float, bold: bool = False) -> float:
    """Of the longest line."""
    lines = (runs(line, bold) for line in drawable(text).split("\n"))
    return max(sum(run_width(*run, size) for run in line) for line in lines)


def run_width(path: str, text: str, size: float) -> float:
    return font(path, size).getlength(text) / OVERSAMPLING


def text_height(text: str, width: float, size: float, bold: bool = False) -> float:
    return len(wrap(text, width, size, bold)) * size * LINE_HEIGHT


def wrap(text: str, width: float, size: float, bold: bool = False) -> list[str]:
    """Lines no wider than ``width``, broken at a space or a separator if there is one."""

    def overflows(line: str) -> bool:
        return len(line) > 1 and text_width(line, size, bold) > width

    def first_line(block: str) -> str:
        # Measuring is slow, so the letters' own widths give the guess that it only has to check.
        reach = list(accumulate(size * _advance(letter, bold) for letter in block))
        if not block or (reach[-1] < 1.5 * width and not overflows(block)):
            return block
        end = max(1, bisect_right(reach, width))
        while overflows(line := _broken(block, end)):
            end = len(line) - 1
        return line

    lines = []
    for block in drawable(text).split("\n"):
        while (line := first_line(block)) != block:
            lines.append(line.rstrip())
            block = block[len(line) :].lstrip()
        lines.append(block)
    return lines


def _broken(block: str, end: int) -> str:
    if (space := block.rfind(" ", 1, end + 1)) > end // 2:
        return block[:space]
    found = _BREAK.match(block[: end + 1])
    return block[: min(end, found.end()) if found else end]


@cache
def _advance(letter: str, bold: bool) -> float:
    return text_width(letter, 100, bold) / 100


def fitting_size(text: str, width: float, height: float, size: float, bold: bool) -> float:
    """The largest size up to ``size`` at which all the text fits in this room."""
    while size > 1 and text_height(text, width, size, bold) > height + 1e-6:
        size *= 0.92
    return size


def drawable(text: str) -> str:
    """Names that differ must look different, which rows of empty boxes do not."""

    def legible(found: re.Match[str]) -> str:
        return found[0] if _font_with(found[0], False) else ascii(found[0])[1:-1]

    def whole(text: str) -> str:
        return text if len(text) <= _LONGEST else f"{text[: _LONGEST - 1]}…"

    return whole(_UNUSUAL.sub(legible, _UNPRINTABLE.sub(" ", whole(text))))


@cache
def _dejavu(bold: bool) -> str:
    # Finding matplotlib is instant, where importing it is not.
    spec = importlib.util.find_spec("matplotlib")
    folder = Path(spec.origin if spec and spec.origin else "").parent / "mpl-data/fonts/ttf"
    return str(folder / ("DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"))


@cache
def _font_with(letter: str, bold: bool) -> str | None:
    for path in (_dejavu(bold), _dejavu(False)):
        if ord(letter) in _letters(path):
            return path
    return next((path for path in _installed(bold) if ord(letter) in _letters(path)), None)


@cache
def _installed(bold: bool) -> list[str]:
    """Those most like DejaVu Sans first."""
    from matplotlib.font_manager import findSystemFonts

    names = {path: Path(path).stem.lower() for path in findSystemFonts()}
    # These draw a box for every letter, or have only coloured bitmaps.
    usable = [path for path, name in names.items() if not re.search("lastresort|color", name)]
    return sorted(usable, key=lambda p: ("sans" not in names[p], ("bold" in names[p]) != bold, p))


@cache
def _letters(path: str) -> frozenset[int]:
    from matplotlib.ft2font import FT2Font

    try:
        face = FT2Font(path)
        return frozenset(face.get_charmap() if face.scalable else ())
    except (OSError, RuntimeError):
        return frozenset()
