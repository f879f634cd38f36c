"""Names for points, however many and however long, that nothing crosses.

The names stand in a column on each side of the picture, where no line can reach them. The leaders
have the least total length, so no two of them cross: swapping their ends would shorten them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from vav_envs.arrays import Image
from vav_envs.drawing.canvas import Canvas, Point
from vav_envs.drawing.fonts import text_height, text_width, wrap
from vav_envs.drawing.palette import INK, Colour

_WIDEST, _GAP = 220, 5


@dataclass(frozen=True, eq=False)
class Callout:
    text: str
    at: Point
    clearance: float = 0
    """The leader stops this far short, at the rim of the point's own mark."""
    size: float = 14
    colour: Colour = INK
    bold: bool = False

    @property
    def width(self) -> float:
        lines = wrap(self.text, _WIDEST, self.size, self.bold)
        return text_width("\n".join(lines), self.size, self.bold)


def with_callouts(image: Image, callouts: Sequence[Callout]) -> Image:
    """The image, with as much room around it as the names need."""
    if not callouts:
        return image
    step = 2 * _GAP + max(
        text_height(each.text, _WIDEST, each.size, each.bold) for each in callouts
    )
    rows = max(math.ceil(len(callouts) / 2), int(len(image) // step))
    height, width = max(len(image), math.ceil(rows * step)), image.shape[1]
    levels = (height - rows * step) / 2 + step * (np.arange(rows) + 0.5)
    ends = np.array([(x, y) for x in (0, width) for y in levels])
    top = (height - len(image)) // 2
    points = np.array([each.at for each in callouts]) + np.array([0, top])
    ends = ends[linear_sum_assignment(cdist(points, ends))[1]]
    widths = np.array([math.ceil(each.width) + 2 * _GAP for each in callouts])
    left, right = (int(widths[ends[:, 0] == side].max(initial=0)) for side in (0, width))
    canvas = Canvas(left + width + right, height)
    canvas.paste(image, (left, top))
    shift = np.array([left, 0])
    for each, point, end in zip(callouts, points + shift, ends + shift, strict=True):
        start = point + each.clearance * (end - point) / (np.linalg.norm(end - point) or 1)
        canvas.line([start, end], each.colour, 1)
        on_left = end[0] == left
        canvas.text(
            each.text,
            (end[0] + (-_GAP if on_left else _GAP), end[1]),
            each.size,
            each.colour,
            bold=each.bold,
            align="right" if on_left else "left",
            middle=True,
            width=_WIDEST,
        )
    return canvas.image()
