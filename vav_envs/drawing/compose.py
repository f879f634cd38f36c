"""Putting finished images together: rows, columns, captions and legends."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import PIL.Image

from vav_envs.arrays import Image
from vav_envs.drawing.canvas import Align, Canvas
from vav_envs.drawing.fonts import LINE_HEIGHT, text_width, wrap
from vav_envs.drawing.palette import INK, RULE, Colour

Symbol = Literal[
    "square", "frame", "dot", "ring", "line", "dashed", "arrow", "star", "right", "wrong"
]
Painter = Callable[[Canvas, tuple[float, float], float], None]
"""Draws a symbol on a canvas, around a centre, at a size."""


@dataclass(frozen=True)
class LegendEntry:
    label: str
    symbol: Symbol | Painter = "square"
    colour: Colour = INK


def fitted(image: Image, size: tuple[int, int], *, enlarge: bool = True) -> Image:
    """As large as fits in ``size`` (width, height). Enlarged pixels stay sharp."""
    frame = PIL.Image.fromarray(np.asarray(image, dtype=np.uint8)).convert("RGB")
    if not enlarge:
        frame.thumbnail(size, PIL.Image.Resampling.LANCZOS)
        return np.array(frame)
    zoom = min(size[0] / frame.width, size[1] / frame.height)
    method = PIL.Image.Resampling.NEAREST if zoom > 1 else PIL.Image.Resampling.LANCZOS
    return np.array(frame.resize((round(zoom * frame.width), round(zoom * frame.height)), method))


def beside(images: Sequence[Image], gap: int = 16, *, middle: bool = False) -> Image:
    """Left to right, with their tops level, or their middles."""
    height = max(map(len, images))
    whole = _paper(height, sum(image.shape[1] + gap for image in images) - gap)
    left = 0
    for image in images:
        _place(whole, image, middle * (height - len(image)) // 2, left)
        left += image.shape[1] + gap
    return whole


def stacked(images: Sequence[Image], gap: int = 8, *, align: Align = "left") -> Image:
    """Top to bottom."""
    width = max(image.shape[1] for image in images)
    whole = _paper(sum(len(image) + gap for image in images) - gap, width)
    top, halves = 0, ("left", "centre", "right").index(align)
    for image in images:
        _place(whole, image, top, (width - image.shape[1]) * halves // 2)
        top += len(image) + gap
    return whole


def padded(image: Image, margin: int = 16) -> Image:
    return np.pad(image, [(margin, margin), (margin, margin), (0, 0)], constant_values=255)


def paragraph(
    text: str,
    width: float,
    size: float = 16,
    colour: Colour = INK,
    *,
    bold: bool = False,
    align: Align = "left",
    max_lines: int | None = 8,
) -> Image:
    """Wrapped text, as tall as it needs to be."""
    lines = wrap(text, width, size, bold, max_lines)
    canvas = Canvas(width, len(lines) * size * LINE_HEIGHT)
    x = {"left": 0, "centre": width / 2, "right": width}[align]
    canvas.text("\n".join(lines), (x, 0), size, colour, bold=bold, align=align)
    return canvas.image()


def legend(entries: Sequence[LegendEntry], width: float, size: float = 15) -> Image:
    """Symbols and their labels, flowing over as many rows as they need."""
    symbol, row_height = 1.45 * size, 1.9 * size
    indent = symbol + size / 2
    places, x, row = [], 0.0, 0
    for entry in entries:
        label = wrap(entry.label, width - indent, size, max_lines=1)[0]
        needed = indent + text_width(label, size)
        if x and x + needed > width:
            x, row = 0.0, row + 1
        places.append((entry, label, x, (row + 0.5) * row_height))
        x += needed + 1.3 * size
    canvas = Canvas(width, (row + 1) * row_height)
    for entry, label, x, y in places:
        _draw_symbol(canvas, entry, (x + symbol / 2, y), symbol)
        canvas.text(label, (x + indent, y), size, middle=True)
    return canvas.image()


def symbol_image(entry: LegendEntry, size: int) -> Image:
    """An entry's symbol alone, for a legend whose words are not drawn."""
    canvas = Canvas(size, size)
    _draw_symbol(canvas, entry, (size / 2, size / 2), size)
    return canvas.image()


def _paper(height: int, width: int) -> Image:
    return np.full((height, width, 3), 255, dtype=np.uint8)


def _place(whole: Image, image: Image, top: int, left: int) -> None:
    whole[top : top + len(image), left : left + image.shape[1]] = image


def _draw_symbol(canvas: Canvas, entry: LegendEntry, at: tuple[float, float], size: float) -> None:
    (x, y), half, colour = at, size / 2, entry.colour
    across = [(x - half + 2, y), (x + half - 2, y)]
    match entry.symbol:
        case "square":
            canvas.rect((x - half, y - half, size, size), colour, radius=size / 6, outline=RULE)
        case "frame":
            box = (x - half, y - half, size, size)
            canvas.rect(box, None, radius=size / 6, outline=colour, width=size / 8)
        case "dot":
            canvas.circle(at, 0.7 * half, colour)
        case "ring":
            canvas.circle(at, 0.8 * half, None, outline=colour, width=size / 8)
        case "line":
            canvas.line(across, colour, size / 6)
        case "dashed":
            canvas.line(across, colour, size / 6, dash=size / 5)
        case "arrow":
            canvas.arrow(across, colour, size / 8, head=size / 2.4)
        case "star":
            canvas.star(at, half, colour)
        case "right" | "wrong":
            canvas.mark(at, 0.85 * half, entry.symbol == "right")
        case painter:
            painter(canvas, at, size)
