"""Pictures of a grid: its ground, and the arrows, paths and marks that go on it."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from functools import lru_cache, partial

import numpy as np
import PIL.Image

from vav_envs.arrays import Floats, Image, Ints
from vav_envs.drawing import Canvas, LegendEntry, legend, padded, palette, stacked
from vav_envs.drawing.palette import INK, MUTED, PAPER, RULE, Colour
from vav_envs.grid.layout import DETAILED_SIDE, WALL, GridLayout

DIRECTIONS = np.array([(0, -1), (1, 0), (0, 1), (-1, 0)])
"""(4, 2) where each action points on the page."""

_SIZE = (560, 520)
_LARGE_SIZE = 600
_RULER = 22
_MARGIN = 12
_LEGEND_FEATURES = 16
_WALL_FILL: Colour = (104, 110, 122)
_NAMED_FILLS: dict[str, Colour] = {
    "white": (250, 249, 245),
    "goal": (250, 224, 120),
    "water": (150, 205, 240),
    "lava": (250, 190, 160),
}


class GridPicture:
    """The ground of a grid, or of the part ``view`` (rows, columns), to draw more upon.

    On a ``faint`` one, ground that is too fine for detail is blurred and paled behind its marks.
    """

    def __init__(
        self, layout: GridLayout, view: tuple[range, range] | None = None, *, faint: bool = False
    ) -> None:
        self.layout = layout
        self.rows, self.columns = view or map(range, layout.cells.shape)
        n_rows, n_columns = len(self.rows), len(self.columns)
        self.detailed = max(n_rows, n_columns) <= DETAILED_SIDE
        self.cell: float = _LARGE_SIZE / max(n_rows, n_columns)
        if self.detailed:
            self.cell = int(np.clip(min(_SIZE[0] / n_columns, _SIZE[1] / n_rows), 28, 84))
        self.token_size = max(16, 0.5 * self.cell)
        # A long thin grid is stretched, or it would vanish.
        self.step = np.maximum(
            self.cell, [36 / n_columns, 36 / n_rows] * np.array(not self.detailed)
        )
        self._origin = np.array([max(_RULER, 8 + 8 * len(str(self.rows[-1]))), _RULER])
        # A ring around a fine cell at the edge must not reach the rulers.
        self._clear = 0 if self.detailed else 9
        self._origin += self._clear
        self._size = self.step * (n_columns, n_rows)
        self.canvas = Canvas(*(self._origin + self._size + 2 + self._clear))
        self._draw_ground(faint)
        self._draw_rulers()

    def copy(self) -> GridPicture:
        twin = copy.copy(self)
        twin.canvas = self.canvas.copy()
        return twin

    def image(self) -> Image:
        return self.canvas.image()

    def centre(self, states: int | Ints) -> Floats:
        """(..., 2) the middle of each cell on the canvas."""
        rows, columns = np.divmod(states, self.layout.cells.shape[1])
        places = np.stack([columns - self.columns.start, rows - self.rows.start], axis=-1)
        return self._origin + (places + 0.5) * self.step

    def visible(self, states: Sequence[int] | Ints) -> Ints:
        """Those of the states that are in view."""
        states = np.asarray(states, np.intp)
        rows, columns = np.divmod(states, self.layout.cells.shape[1])
        inside = (rows >= self.rows.start) & (rows < self.rows.stop)
        return states[inside & (columns >= self.columns.start) & (columns < self.columns.stop)]

    def arrow(
        self, state: int, action: int, colour: Colour, *, alone: bool = True, weight: float = 1
    ) -> None:
        """An arrow through the cell, or from its middle if it has others beside it."""
        centre, ahead = self.centre(state), DIRECTIONS[action] * self.cell
        tail, tip = (-0.24, 0.26) if alone else (0, 0.35)
        width = max(1.2, 0.045 * weight * self.cell)
        head = (0.1 + 0.08 * weight) * self.cell
        self.canvas.arrow([centre + tail * ahead, centre + tip * ahead], colour, width, head=head)

    def frame(self, state: int, colour: Colour) -> None:
        """A heavy border just inside the cell."""
        half = self.cell / 2 - 1
        box = (*(self.centre(state) - half), 2 * half, 2 * half)
        self.canvas.rect(box, None, radius=half / 6, outline=colour, width=max(2, half / 10))

    def mark(self, state: int, right: bool) -> None:
        """A tick or a cross in the top right corner."""
        corner = self.centre(state) + self.cell * np.array([0.29, -0.29])
        self.canvas.mark(corner, max(5.5, 0.14 * self.cell), right)

    def token(self, at: Floats, colour: Colour = INK) -> None:
        """Whoever is moving, at a point of the canvas."""
        draw_token(self.canvas, (at[0], at[1]), self.token_size, colour)

    def _draw_ground(self, faint: bool) -> None:
        layout, box = self.layout, (*self._origin, *self._size)
        cells = layout.ground[
            self.rows.start : self.rows.stop, self.columns.start : self.columns.stop
        ]
        fills = [*_fills(tuple(layout.feature_names)), _WALL_FILL]
        if self.detailed:
            for (row, column), feature in np.ndenumerate(cells):
                x, y = self._origin + self.cell * np.array([column + 0.5, row + 0.5])
                _draw_cell(layout, fills[feature], int(feature), self.canvas, (x, y), self.cell)
        else:
            fills = [palette.mix(fill, PAPER, 0.45 * faint) for fill in fills]
            pixels = PIL.Image.fromarray(np.array(fills, dtype=np.uint8)[cells])
            across, down = (math.ceil(n / (120 if faint else _LARGE_SIZE)) for n in pixels.size)
            self.canvas.paste(np.array(pixels.reduce((across, down))), self._origin, self._size)
        self.canvas.rect(box, None, outline=MUTED)

    def _draw_rulers(self) -> None:
        for axis, numbers in enumerate((self.columns, self.rows)):
            room = 8 * len(str(numbers[-1])) + 10 if self.detailed else 60
            steps = (n * 10**power for power in range(9) for n in (1, 2, 5))
            every = next(n for n in steps if n * self.step[axis] >= room)
            for number in numbers[-numbers.start % every :: every]:
                at = self._origin[axis] + (number - numbers.start + 0.5) * self.step[axis]
                if axis:
                    left = self._origin[0] - 6 - self._clear
                    self.canvas.text(str(number), (left, at), 12, MUTED, align="right", middle=True)
                elif self.detailed or at + room / 2 < self.canvas.width:
                    self.canvas.text(str(number), (at, 3), 12, MUTED, align="centre")


def draw_grid_env(layout: GridLayout, weights: Floats, state: int | None) -> Image:
    """A frame of a grid env, with the agent in cell ``state``. Its size never changes."""
    picture, empty = _empty_frame(layout, tuple(weights))
    frame = np.array(empty)
    if state is not None:
        # Only the patch under the agent is drawn again, so that recording a video stays quick.
        size, centre = picture.token_size, picture.centre(state) + _MARGIN
        left, top = corner = (centre - size / 2).astype(int)
        patch = frame[top : top + int(size) + 2, left : left + int(size) + 2]
        canvas = Canvas(patch.shape[1], patch.shape[0])
        canvas.paste(patch)
        draw_token(canvas, tuple(centre - corner), size)
        patch[:] = canvas.image()
    return frame


@lru_cache(maxsize=2)
def _empty_frame(layout: GridLayout, weights: tuple[float, ...]) -> tuple[GridPicture, Image]:
    picture = GridPicture(layout)
    entries = (*ground_legend(layout, np.array(weights)), LegendEntry("agent", draw_token))
    key = legend(entries, max(picture.canvas.width, 300))
    return picture, padded(stacked([picture.image(), key]), _MARGIN)


def ground_legend(layout: GridLayout, weights: Floats | None) -> list[LegendEntry]:
    """Each kind of cell, with what it pays to enter it."""
    entries = []
    for feature, fill in enumerate(_fills(tuple(layout.feature_names))[:_LEGEND_FEATURES]):
        label = layout.feature_names[feature]
        if weights is not None:
            label += f" {weights[feature] + 0.0:+.3g}".replace("-", "−")
        if feature in layout.terminal:
            label += " (ends)"
        entries.append(LegendEntry(label, partial(_draw_cell, layout, fill, feature)))
    if (more := len(layout.feature_names) - _LEGEND_FEATURES) > 0:
        entries.append(LegendEntry(f"and {more:,} more", "dot", RULE))
    if layout.walls is not None:
        entries.append(LegendEntry("wall", partial(_draw_cell, layout, _WALL_FILL, WALL)))
    return entries


def draw_token(canvas: Canvas, at: tuple[float, float], size: float, colour: Colour = INK) -> None:
    """A small round robot."""
    x, y = at
    canvas.circle(at, 0.5 * size, colour, outline=PAPER, width=size / 14)
    for side in (-1, 1):
        canvas.circle((x + 0.16 * side * size, y - 0.06 * size), 0.085 * size, PAPER)


@lru_cache(maxsize=8)
def _fills(names: tuple[str, ...]) -> list[Colour]:
    # The first two look like the goal and water, so they go last where those may be present.
    shift = 2 * any(name in _NAMED_FILLS for name in names)
    fills, unnamed = [], 0
    for name in names:
        turn, index = divmod(unnamed, len(palette.FILLS))
        spare = palette.FILLS[(index + shift) % len(palette.FILLS)]
        fills.append(_NAMED_FILLS.get(name) or palette.mix(spare, PAPER, (0.3, 0.65, 0)[turn % 3]))
        unnamed += name not in _NAMED_FILLS
    return fills


def _draw_cell(
    layout: GridLayout,
    fill: Colour,
    feature: int,
    canvas: Canvas,
    at: tuple[float, float],
    size: float,
) -> None:
    """Each feature has a sign as well as a colour: waves, spikes, a star or its number."""
    centre, name, shade = np.array(at), layout.feature_names[feature], palette.mix(fill, INK, 0.22)
    box = (*(centre - size / 2), size, size)
    canvas.rect(box, fill, outline=palette.mix(fill, INK, 0.16), width=0.5)
    ends = feature in layout.terminal
    if feature == WALL:
        for course, joint in ((-1 / 6, 0), (1 / 6, 0.25), (1 / 2, 0)):
            canvas.line(centre + size * np.array([(-0.5, course), (0.5, course)]), shade, 1)
            ends_of_joint = np.array([(joint, course - 1 / 3), (joint, course)])
            canvas.line(centre + size * ends_of_joint, shade, 1)
    elif name in ("water", "lava"):
        across = np.linspace(-0.36, 0.36, 19 if name == "water" else 7)
        for level in (-0.36, 0.36) if size > 24 else (-0.18, 0.18):
            wave = np.column_stack([across, level + 0.04 * np.cos(across / 0.12 * np.pi)])
            canvas.line(centre + size * wave, shade, max(1, size / 45))
    elif name == "goal":
        canvas.star(centre, (0.32 if ends else 0.2) * size, (176, 124, 0))
    elif name != "white":
        corner = centre + size * np.array([-0.32, 0.32]) * (size > 24)
        digit = palette.mix(fill, INK, 0.6)
        canvas.text(str(feature), corner, max(9, size // 6), digit, align="centre", middle=True)
    if ends and name != "goal":
        shade = palette.mix(fill, INK, 0.55)
        for radius in (0.3, 0.22):
            canvas.circle(at, radius * size, None, outline=shade, width=max(1, size / 24))
