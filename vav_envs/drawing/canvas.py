"""Smooth shapes and text. Positions are in pixels, with x to the right and y down."""

import copy
import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Literal

import numpy as np
import PIL.Image
import PIL.ImageDraw
from numpy.typing import ArrayLike

from vav_envs.arrays import Floats, Image
from vav_envs.drawing.drawn import Block, Box, Label, Mark, Pixels, Polygon, Stroke, drawn, mark_of
from vav_envs.drawing.fonts import (
    BASELINE,
    LINE_HEIGHT,
    OVERSAMPLING,
    fitting_size,
    font,
    run_width,
    runs,
    text_width,
    wrap,
)
from vav_envs.drawing.palette import INK, PAPER, RIGHT, WRONG, Colour

Point = Sequence[float] | Floats
Align = Literal["left", "centre", "right"]


class Canvas:
    """Each shape becomes marks, which are painted at once and kept with the ``image()``."""

    def __init__(self, width: float, height: float, background: Colour = PAPER) -> None:
        self.width, self.height = max(1, math.ceil(width)), max(1, math.ceil(height))
        self._surface = PIL.Image.new("RGB", (_fine(self.width), _fine(self.height)), background)
        self._box = Box(0, 0, self.width, self.height)
        self._marks: list[Mark] = [] if background == PAPER else [Block(self._box, 0, background)]

    def image(self) -> Image:
        """(height, width, 3)"""
        return drawn(np.array(self._surface.reduce(OVERSAMPLING)), self._marks)

    def copy(self) -> "Canvas":
        twin = copy.copy(self)
        twin._surface, twin._marks = self._surface.copy(), self._marks.copy()
        return twin

    def fade(self, share: float) -> None:
        """Move all that is drawn so far this share of the way to white."""
        self._add(Block(self._box, 0, PAPER, opacity=share))

    def rect(
        self,
        box: Sequence[float],
        fill: Colour | None,
        *,
        radius: float = 0,
        outline: Colour | None = None,
        width: float = 1,
    ) -> None:
        """``box`` is (left, top, width, height). The outline lies inside it."""
        self._add(Block(Box(*box), radius, fill, outline, width))

    def circle(
        self,
        centre: Point,
        radius: float,
        fill: Colour | None,
        *,
        outline: Colour | None = None,
        width: float = 1,
    ) -> None:
        box = Box(centre[0] - radius, centre[1] - radius, 2 * radius, 2 * radius)
        self._add(Block(box, radius, fill, outline, width))

    def polygon(
        self,
        points: ArrayLike,
        fill: Colour | None,
        *,
        outline: Colour | None = None,
        width: float = 1,
    ) -> None:
        """``points`` is (N, 2)."""
        corners = np.array(points, dtype=float)
        if fill is not None:
            self._add(Polygon(corners, fill))
        if outline is not None:
            self.line([*corners, corners[0]], outline, width)

    def line(self, points: ArrayLike, colour: Colour, width: float = 2, *, dash: float = 0) -> None:
        """A line with round joints through ``points`` (N, 2), in dashes of length ``dash``."""
        path = np.array(points, dtype=float)
        pieces = _dashes(path, dash, 0.6 * dash + width) if dash else [path]
        self._add(Stroke(pieces, colour, width))

    def arrow(
        self,
        points: ArrayLike,
        colour: Colour,
        width: float = 2,
        *,
        head: float | None = None,
        dash: float = 0,
    ) -> None:
        """A line whose tip is at the last of ``points``."""
        path = np.asarray(points, dtype=float)
        head = 3 * width + 3 if head is None else head
        along = distances(path)
        if along[-1] == 0:
            return
        neck = stretch(path, along, max(0.0, along[-1] - 0.8 * head), along[-1])[0]
        ahead = (path[-1] - neck) / (np.linalg.norm(path[-1] - neck) or 1)
        base, side = path[-1] - head * ahead, 0.55 * head * np.array([-ahead[1], ahead[0]])
        self.line([*path[along < along[-1] - 0.8 * head], neck], colour, width, dash=dash)
        self.polygon([path[-1], base + side, base - side], colour)

    def star(self, centre: Point, radius: float, fill: Colour) -> None:
        angles = np.arange(10) * np.pi / 5
        spokes = np.column_stack([np.sin(angles), -np.cos(angles)]) * np.tile([[1], [0.45]], (5, 1))
        self.polygon(np.asarray(centre) + radius * spokes, fill)

    def mark(self, centre: Point, radius: float, right: bool) -> None:
        """A tick in a disc or a cross in a square, so that colour is never the only sign."""
        at, rim = np.asarray(centre, dtype=float), radius + max(1, radius / 8)
        if right:
            self.circle(at, rim, PAPER)
            self.circle(at, radius, RIGHT)
            strokes = [[(-0.48, 0.04), (-0.14, 0.38), (0.48, -0.34)]]
        else:
            for half, colour in ((0.92 * rim, PAPER), (0.92 * radius, WRONG)):
                self.rect((*(at - half), 2 * half, 2 * half), colour, radius=half / 4)
            strokes = [[(-0.4, -0.4), (0.4, 0.4)], [(-0.4, 0.4), (0.4, -0.4)]]
        for stroke in strokes:
            self.line(at + radius * np.array(stroke), PAPER, radius / 3.6)

    def text(
        self,
        text: str,
        at: Point,
        size: float = 16,
        colour: Colour = INK,
        *,
        bold: bool = False,
        align: Align = "left",
        middle: bool = False,
        width: float = 4000,
        max_lines: int | None = None,
    ) -> float:
        """Write from ``at`` down, or around it if ``middle``, wrapped to ``width``.

        Text that needs more room than ``max_lines`` is set smaller. Returns the height used.
        """
        if max_lines is not None:
            size = fitting_size(text, width, max_lines * size * LINE_HEIGHT, size, bold)
        lines, step = wrap(text, width, size, bold), size * LINE_HEIGHT
        top = at[1] - middle * step * len(lines) / 2
        for index, line in enumerate(lines):
            if length := text_width(line, size, bold):
                x = at[0] - {"left": 0, "centre": 0.5, "right": 1}[align] * length
                y = top + (index + 0.5) * step
                self._add(Label(Box(x, y - size / 2, length, size), line, size, bold, colour))
        return step * len(lines)

    def paste(self, image: Image, at: Point = (0, 0), size: Point | None = None) -> None:
        """Copy an image here, stretched to ``size`` (width, height) with no blurring."""
        box = Box(at[0], at[1], *(image.shape[1::-1] if size is None else size))
        self._marks.append(mark_of(image, box))
        _paint(self._surface, Pixels(box, image))

    def _add(self, mark: Mark) -> None:
        self._marks.append(mark)
        _paint(self._surface, mark)


def _paint(surface: PIL.Image.Image, mark: Mark) -> None:
    """Pillow smooths no edge, so the surface is ``OVERSAMPLING`` times too large."""
    pen = PIL.ImageDraw.Draw(surface)
    match mark:
        case Block(_, _, fill, opacity=opacity) if fill and opacity < 1:
            surface.paste(fill, mask=PIL.Image.new("L", surface.size, round(255 * opacity)))
        case Block((x, y, width, height), radius, fill, outline, thickness):
            left, top, right, bottom = _fine(x), _fine(y), _fine(x + width), _fine(y + height)
            area, rim = (left, top, right - 1, bottom - 1), max(1, _fine(thickness))
            if (side := min(right - left, bottom - top)) < 1:
                return
            if 2 * radius >= max(width, height):
                pen.ellipse(area, fill, outline, rim)
            elif radius and (corner := min(_fine(radius), (side - 3) // 2)) > 0:
                pen.rounded_rectangle(area, corner, fill, outline, rim)
            else:
                pen.rectangle(area, fill, outline, rim)
        case Polygon(points, fill):
            pen.polygon((points * OVERSAMPLING).ravel().tolist(), fill)
        case Stroke(pieces, colour, width):
            for piece in pieces:
                _stroke(pen, (piece * OVERSAMPLING).tolist(), colour, width * OVERSAMPLING)
        case Label((x, y, _, _), text, size, bold, colour):
            for path, letters in runs(text, bold):
                mask, (dx, dy) = _glyphs(path, letters, size)
                surface.paste(
                    colour, (_fine(x) + dx, _fine(y + (0.5 + BASELINE) * size) + dy), mask
                )
                x += run_width(path, letters, size)
        case Pixels((x, y, width, height), image):
            extent, sharp = (_fine(width), _fine(height)), PIL.Image.Resampling.NEAREST
            surface.paste(PIL.Image.fromarray(image).resize(extent, sharp), (_fine(x), _fine(y)))


def _stroke(
    pen: PIL.ImageDraw.ImageDraw, points: list[Point], colour: Colour, width: float
) -> None:
    """The width of Pillow's own lines changes with their slope."""
    half = max(0.0, width / 2 - 0.5)  # A filled shape includes its border.
    for (x0, y0), (x1, y1) in pairwise(points):
        if length := math.hypot(x1 - x0, y1 - y0):
            dx, dy = (y0 - y1) * half / length, (x1 - x0) * half / length
            quad = (x0 + dx, y0 + dy), (x1 + dx, y1 + dy), (x1 - dx, y1 - dy), (x0 - dx, y0 - dy)
            pen.polygon(quad, colour)
    for x, y in points:
        pen.ellipse((x - half, y - half, x + half, y + half), colour)


@lru_cache(maxsize=512)
def _glyphs(path: str, letters: str, size: float) -> tuple[PIL.Image.Image, tuple[int, int]]:
    """A mask of the letters, and its corner as seen from the start of their baseline."""
    face = font(path, size)
    left, top, right, bottom = map(int, face.getbbox(letters, anchor="ls"))
    mask = PIL.Image.new("L", (max(1, right - left), max(1, bottom - top)))
    PIL.ImageDraw.Draw(mask).text((-left, -top), letters, 255, face, anchor="ls")
    return mask, (left, top)


def _fine(length: float) -> int:
    return round(length * OVERSAMPLING)


def distances(path: Floats) -> Floats:
    """(N,) how far along a path (N, 2) each of its points is."""
    return np.concatenate([[0], np.linalg.norm(np.diff(path, axis=0), axis=1).cumsum()])


def stretch(path: Floats, along: Floats, start: float, end: float) -> Floats:
    """The part of a path between two of its ``distances``."""
    stops = [start, *along[(along > start) & (along < end)], end]
    return np.column_stack([np.interp(stops, along, axis) for axis in path.T])


def _dashes(path: Floats, dash: float, gap: float) -> list[Floats]:
    along = distances(path)
    return [stretch(path, along, at, at + dash) for at in np.arange(0, along[-1], dash + gap)]
