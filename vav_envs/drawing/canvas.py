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
import pygame
from numpy.typing import ArrayLike

from vav_envs.arrays import Floats, Image
from vav_envs.drawing.drawn import Block, Box, Label, Mark, Polygon, Stroke, drawn, mark_of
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
    """Draw on it, then take ``image()``, which also holds the marks that it was made from."""

    def __init__(self, width: float, height: float, background: Colour = PAPER) -> None:
        self.width, self.height = max(1, math.ceil(width)), max(1, math.ceil(height))
        size = (self.width * OVERSAMPLING, self.height * OVERSAMPLING)
        # Blue first is the order in which pygame blends text quickly.
        self._surface = pygame.Surface(size, depth=32, masks=(0xFF0000, 0xFF00, 0xFF, 0))
        self._surface.fill(background)
        self._box = Box(0, 0, self.width, self.height)
        self._marks: list[Mark] = [] if background == PAPER else [Block(self._box, 0, background)]

    def image(self) -> Image:
        """(height, width, 3)"""
        size, pixels = self._surface.get_size(), self._surface.get_buffer()
        large = PIL.Image.frombuffer("RGBX", size, pixels, "raw", "RGBX", 0, 1)
        blue, green, red, _ = large.reduce(OVERSAMPLING).split()
        return drawn(np.array(PIL.Image.merge("RGB", (red, green, blue))), self._marks)

    def copy(self) -> "Canvas":
        twin = copy.copy(self)
        twin._surface, twin._marks = self._surface.copy(), self._marks.copy()
        return twin

    def fade(self, share: float) -> None:
        """Move all that is drawn so far this share of the way to white."""
        self._marks.append(Block(self._box, 0, PAPER, opacity=share))
        self._surface.fill([round(255 * (1 - share))] * 3, special_flags=pygame.BLEND_RGB_MULT)
        self._surface.fill([round(255 * share)] * 3, special_flags=pygame.BLEND_RGB_ADD)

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
        self._marks.append(Block(Box(*box), radius, fill, outline, width))
        left, top = _fine(box[0]), _fine(box[1])
        area = (left, top, _fine(box[0] + box[2]) - left, _fine(box[1] + box[3]) - top)
        if fill is not None:
            pygame.draw.rect(self._surface, fill, area, 0, _fine(radius))
        if outline is not None:
            pygame.draw.rect(self._surface, outline, area, max(1, _fine(width)), _fine(radius))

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
        self._marks.append(Block(box, radius, fill, outline, width))
        at = (_fine(centre[0]), _fine(centre[1]))
        if fill is not None:
            pygame.draw.circle(self._surface, fill, at, _fine(radius))
        if outline is not None:
            pygame.draw.circle(self._surface, outline, at, _fine(radius), max(1, _fine(width)))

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
            self._marks.append(Polygon(corners, fill))
            pygame.draw.polygon(self._surface, fill, np.rint(corners * OVERSAMPLING).tolist())
        if outline is not None:
            self.line([*corners, corners[0]], outline, width)

    def line(self, points: ArrayLike, colour: Colour, width: float = 2, *, dash: float = 0) -> None:
        """A line with round joints through ``points`` (N, 2), in dashes of length ``dash``."""
        path = np.array(points, dtype=float)
        half = width * OVERSAMPLING / 2
        pieces = _dashes(path, dash, 0.6 * dash + width) if dash else [path]
        self._marks.append(Stroke(pieces, colour, width))
        for piece in pieces:
            fine = (piece * OVERSAMPLING).tolist()
            for (x0, y0), (x1, y1) in pairwise(fine):
                if length := math.hypot(x1 - x0, y1 - y0):
                    # A filled polygon includes its border, which adds half a pixel to each side.
                    dx, dy = (y0 - y1) * (half - 0.5) / length, (x1 - x0) * (half - 0.5) / length
                    quad = (x0 + dx, y0 + dy), (x1 + dx, y1 + dy), (x1 - dx, y1 - dy)
                    pygame.draw.polygon(self._surface, colour, [*quad, (x0 - dx, y0 - dy)])
            for point in fine:
                pygame.draw.circle(self._surface, colour, point, half)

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
                box = Box(x, y - size / 2, length, size)
                self._marks.append(Label(box, line, size, bold, colour))
                for path, letters in runs(line, bold):
                    glyphs, (dx, dy) = _glyphs(path, letters, size, colour)
                    self._surface.blit(glyphs, (_fine(x) + dx, _fine(y + BASELINE * size) + dy))
                    x += run_width(path, letters, size)
        return step * len(lines)

    def paste(self, image: Image, at: Point = (0, 0), size: Point | None = None) -> None:
        """Copy an image here, stretched to ``size`` (width, height) with no blurring."""
        width, height = image.shape[1::-1] if size is None else size
        self._marks.append(mark_of(image, Box(at[0], at[1], width, height)))
        scaled = pygame.transform.scale(as_surface(image), (_fine(width), _fine(height)))
        self._surface.blit(scaled, (_fine(at[0]), _fine(at[1])))


@lru_cache(maxsize=128)
def _glyphs(
    path: str, letters: str, size: float, colour: Colour
) -> tuple[pygame.Surface, tuple[int, int]]:
    """Letters on a clear ground, and its corner as seen from the start of their baseline."""
    face = font(path, size)
    left, top, right, bottom = map(int, face.getbbox(letters, anchor="ls"))
    mask = PIL.Image.new("L", (max(1, right - left), max(1, bottom - top)))
    PIL.ImageDraw.Draw(mask).text((-left, -top), letters, 255, face, anchor="ls")
    tinted = PIL.Image.new("RGB", mask.size, colour)
    tinted.putalpha(mask)
    return pygame.image.frombytes(tinted.tobytes("raw", "BGRA"), mask.size, "BGRA"), (left, top)


def as_surface(image: Image) -> pygame.Surface:
    return pygame.image.frombytes(image.tobytes(), (image.shape[1], image.shape[0]), "RGB")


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
