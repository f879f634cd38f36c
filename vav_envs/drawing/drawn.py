"""What an image was drawn from, so that it can be drawn again at another scale or as vectors.

Layout happens once, in the pixels of scale 1. So a picture is the same in every size and format.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from vav_envs.arrays import Floats, Image
from vav_envs.drawing.palette import Colour


class Box(NamedTuple):
    left: float
    top: float
    width: float
    height: float


class Block(NamedTuple):
    """A rectangle, which is a disc if its corners are round enough. The outline lies inside it."""

    box: Box
    radius: float
    fill: Colour | None
    outline: Colour | None = None
    width: float = 0
    opacity: float = 1


class Polygon(NamedTuple):
    points: Floats
    fill: Colour


class Stroke(NamedTuple):
    pieces: list[Floats]
    colour: Colour
    width: float


class Label(NamedTuple):
    """One line of text."""

    box: Box
    text: str
    size: float
    bold: bool
    colour: Colour


class Pixels(NamedTuple):
    """An image that we did not draw, at the resolution that it came in."""

    box: Box
    image: Image


class Inset(NamedTuple):
    box: Box
    drawing: "Drawing"


Mark = Block | Polygon | Stroke | Label | Pixels | Inset


@dataclass(frozen=True, eq=False)
class Drawing:
    width: int
    height: int
    marks: tuple[Mark, ...]

    def placed(self, frame: Box | None = None) -> Iterator[tuple[Mark, Box, float]]:
        """Each mark from the bottom up, with the place and the zoom of the canvas that it is on."""
        frame = frame or Box(0, 0, self.width, self.height)
        zoom = frame.width / self.width
        for mark in self.marks:
            if isinstance(mark, Inset):
                left, top, width, height = (zoom * length for length in mark.box)
                yield from mark.drawing.placed(
                    Box(frame.left + left, frame.top + top, width, height)
                )
            else:
                yield mark, frame, zoom


class Drawn(np.ndarray):
    """An image with its drawing. It is read-only, and a copy or a part of it is only pixels."""

    drawing: Drawing | None = None

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)


def drawn(pixels: Image, marks: list[Mark]) -> Image:
    image = pixels.view(Drawn)
    image.drawing = Drawing(pixels.shape[1], len(pixels), tuple(marks))
    image.flags.writeable = False
    return image


def mark_of(image: Image, box: Box) -> Mark:
    """The image as a part of another."""
    drawing = getattr(image, "drawing", None)
    return Pixels(box, image) if drawing is None else Inset(box, drawing)


def drawing_of(image: Image) -> Drawing:
    height, width = image.shape[:2]
    return Drawing(width, height, (mark_of(image, Box(0, 0, width, height)),))
