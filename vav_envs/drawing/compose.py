"""Putting finished images together: rows, columns, captions and legends."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import PIL.Image

from vav_envs.arrays import Image
from vav_envs.drawing.canvas import Align, Canvas
from vav_envs.drawing.drawn import Block, Box, drawn, mark_of
from vav_envs.drawing.fonts import LINE_HEIGHT, text_height, text_width, wrap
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


def fitted(image: Image, size: tuple[float, float]) -> Image:
    """As large as fits in ``size`` (width, height). Much enlarged pixels stay sharp."""
    frame = PIL.Image.fromarray(np.asarray(image, dtype=np.uint8)).convert("RGB")
    zoom = min(size[0] / frame.width, size[1] / frame.height)
    method = PIL.Image.Resampling.NEAREST if zoom >= 2 else PIL.Image.Resampling.HAMMING
    width, height = (max(1, round(zoom * side)) for side in frame.size)
    frame = frame.resize((width, height), method)
    return drawn(np.array(frame), [mark_of(image, Box(0, 0, *frame.size))])


def beside(images: Sequence[Image], gap: int = 16, *, middle: bool = False) -> Image:
    """Left to right, with their tops level, or their middles."""
    height, left, places = max(map(len, images)), 0, []
    for image in images:
        places.append((image, left, middle * (height - len(image)) // 2))
        left += image.shape[1] + gap
    return sheet(left - gap, height, places)


def stacked(images: Sequence[Image], gap: int = 8, *, align: Align = "left") -> Image:
    """Top to bottom."""
    width, top, places = max(image.shape[1] for image in images), 0, []
    halves = ("left", "centre", "right").index(align)
    for image in images:
        places.append((image, (width - image.shape[1]) * halves // 2, top))
        top += len(image) + gap
    return sheet(width, top - gap, places)


def tiled(images: Sequence[Image], across: int, gap: int = 8) -> Image:
    """In rows of so many."""
    return stacked([beside(images[i : i + across], gap) for i in range(0, len(images), across)])


def padded(image: Image, margin: int = 16) -> Image:
    return sheet(image.shape[1] + 2 * margin, len(image) + 2 * margin, [(image, margin, margin)])


def sheet(width: int, height: int, places: Sequence[tuple[Image, int, int]]) -> Image:
    """Images on white, each with its left and its top. Later ones lie over earlier ones."""
    whole, marks = np.full((height, width, 3), 255, dtype=np.uint8), []
    for image, left, top in places:
        whole[top : top + len(image), left : left + image.shape[1]] = image
        marks.append(mark_of(image, Box(left, top, image.shape[1], len(image))))
    return drawn(whole, marks)


def barred(image: Image, bars: Sequence[Sequence[float]], colour: Colour) -> Image:
    """With bars (left, top, width, height) painted over it, far more quickly than on a canvas."""
    pixels, marks = np.array(image), [mark_of(image, Box(0, 0, image.shape[1], len(image)))]
    for left, top, width, height in (map(int, bar) for bar in bars):
        pixels[top : top + height, left : left + width] = colour
        marks.append(Block(Box(left, top, width, height), 0, colour))
    return drawn(pixels, marks)


def paragraph(
    text: str,
    width: float,
    size: float = 16,
    colour: Colour = INK,
    *,
    bold: bool = False,
    align: Align = "left",
) -> Image:
    """Wrapped text, as tall as it needs to be."""
    canvas = Canvas(width, text_height(text, width, size, bold))
    x = {"left": 0, "centre": width / 2, "right": width}[align]
    canvas.text(text, (x, 0), size, colour, bold=bold, align=align, width=width)
    return canvas.image()


def legend(entries: Sequence[LegendEntry], width: float, size: float = 15) -> Image:
    """Symbols and their labels, flowing over as many rows as they need."""
    symbol, row_height = 1.45 * size, 1.9 * size
    indent = symbol + size / 2
    places, x, top, bottom = [], 0.0, 0.0, row_height
    for entry in entries:
        lines = wrap(entry.label, width - indent, size)
        needed = indent + max(text_width(line, size) for line in lines)
        if x and x + needed > width:
            x, top = 0.0, bottom
        places.append((entry, x, top + row_height / 2))
        bottom = max(bottom, top + row_height + (len(lines) - 1) * size * LINE_HEIGHT)
        x += needed + 1.3 * size
    canvas = Canvas(width, bottom)
    for entry, x, y in places:
        draw_symbol(canvas, entry, (x + symbol / 2, y), symbol)
        at = x + indent, y - size * LINE_HEIGHT / 2
        canvas.text(entry.label, at, size, width=width - indent)
    return canvas.image()


def symbol_image(entry: LegendEntry, size: int) -> Image:
    """An entry's symbol alone, for a legend whose words are not drawn."""
    canvas = Canvas(size, size)
    draw_symbol(canvas, entry, (size / 2, size / 2), size)
    return canvas.image()


def draw_symbol(canvas: Canvas, entry: LegendEntry, at: tuple[float, float], size: float) -> None:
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
