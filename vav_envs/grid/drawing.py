"""Pictures of a grid: its ground, its legend, and marks on one too fine for detail."""

import math
from collections.abc import Sequence
from functools import lru_cache, partial

import numpy as np
import PIL.Image

from vav_envs.arrays import Floats, Image, Ints
from vav_envs.drawing import Canvas, LegendEntry, legend, padded, palette, stacked
from vav_envs.drawing.palette import BLUE, INK, PAPER, RULE, WRONG, Colour
from vav_envs.grid.layout import DETAILED_SIDE, WALL, GridLayout
from vav_envs.grid.marks import CellPicture, draw_token
from vav_envs.scene import Marks, Picture

_SIZE = (560, 520)
_LARGE_SIZE = 600
_CLOSE_UP = 11
_BIN = 10
_FEW = 60
_MARGIN = 12
_LEGEND_FEATURES = 16
_WALL_FILL: Colour = (104, 110, 122)
_NAMED_FILLS: dict[str, Colour] = {
    "white": (250, 249, 245),
    "goal": (250, 224, 120),
    "water": (150, 205, 240),
    "lava": (250, 190, 160),
}


class GridPicture(CellPicture):
    """The ground of a grid, or of the part ``view`` (rows, columns).

    On a ``faint`` one, ground that is too fine for detail is blurred and paled behind its marks.
    """

    def __init__(
        self, layout: GridLayout, view: tuple[range, range] | None = None, *, faint: bool = False
    ) -> None:
        self.layout = layout
        rows, columns = view or map(range, layout.cells.shape)
        cell = _LARGE_SIZE / max(len(rows), len(columns))
        if max(len(rows), len(columns)) <= DETAILED_SIDE:
            cell = int(np.clip(min(_SIZE[0] / len(columns), _SIZE[1] / len(rows)), 28, 84))
        super().__init__(layout.cells.shape[1], (rows, columns), cell)
        self._draw_ground(faint)
        self.draw_rulers()

    def blocked_move(self, state: int, action: int) -> int:
        """After a slip it is not the one that was chosen."""
        moves = ((action + turn) % 4 for turn in (0, 1, -1, 2))
        return next((move for move in moves if self.layout.obstacle(state, move)), action)

    def _draw_ground(self, faint: bool) -> None:
        layout = self.layout
        cells = layout.ground[
            self.rows.start : self.rows.stop, self.columns.start : self.columns.stop
        ]
        fills = [*_fills(tuple(layout.feature_names)), _WALL_FILL]
        if self.detailed:
            for (row, column), feature in np.ndenumerate(cells):
                x, y = self.origin + self.cell * np.array([column + 0.5, row + 0.5])
                _draw_cell(layout, fills[feature], int(feature), self.canvas, (x, y), self.cell)
        else:
            fills = [palette.mix(fill, PAPER, 0.45 * faint) for fill in fills]
            pixels = PIL.Image.fromarray(np.array(fills, dtype=np.uint8)[cells])
            across, down = (math.ceil(n / (120 if faint else _LARGE_SIZE)) for n in pixels.size)
            self.canvas.paste(np.array(pixels.reduce((across, down))), self.origin, self.size)


def picture_near(layout: GridLayout, state: int) -> GridPicture:
    """The whole grid if arrows fit in its cells, and otherwise the part around a state."""
    spans = []
    for place, side in zip(divmod(state, layout.cells.shape[1]), layout.cells.shape, strict=True):
        count = side if max(layout.cells.shape) <= DETAILED_SIDE else min(side, _CLOSE_UP)
        first = max(0, min(place - _CLOSE_UP // 2, side - count))
        spans.append(range(first, first + count))
    return _ground(layout, *spans).copy()


@lru_cache(maxsize=1)
def _ground(layout: GridLayout, rows: range, columns: range) -> GridPicture:
    """Every frame of an animation has the same."""
    return GridPicture(layout, (rows, columns))


def draw_from_afar(layout: GridLayout, marks: Marks) -> Picture:
    """Where the marks lie in a grid that is too fine for detail."""
    picture, key = GridPicture(layout, faint=True), []
    asked = _draw_scatter(picture, marks.framed, "asked", wrong=False)
    label = "wrong" if marks.near is None else "wrong state"
    wrong = _draw_scatter(picture, marks.wrong, label, wrong=True)
    if marks.near is not None:
        picture.canvas.circle(picture.centre(marks.near), 13, None, outline=BLUE, width=3)
        key.append(LegendEntry("the close-up", "ring", BLUE))
    return Picture(picture.canvas.image(), key + asked + wrong)


def _draw_scatter(
    picture: GridPicture, states: Sequence[int] | Ints, label: str, *, wrong: bool
) -> list[LegendEntry]:
    """States on a grid too fine for detail: each one if they are few, or else their density."""
    centres = picture.centre(np.asarray(states, np.intp))
    if len(states) <= _FEW:
        for centre in centres:
            if wrong:
                picture.canvas.mark(centre, 6, right=False)
            else:
                picture.canvas.circle(centre, 7, None, outline=BLUE, width=2.5)
        entry = LegendEntry(label, "wrong") if wrong else LegendEntry(label, "ring", BLUE)
        return [entry] * bool(len(states))
    # Each bin holds as many whole cells, or bands would show where the states have none.
    cells = np.ceil(_BIN / picture.step)
    corner, side = picture.centre(0) - picture.step / 2, cells * picture.step
    keys, counts = np.unique(
        ((centres - corner) // side).astype(int) @ (1, 1000), return_counts=True
    )
    end = picture.centre(picture.layout.cells.size - 1) + picture.step / 2
    # A mark covers as much of its bin as the states do, though a lone one must still be seen.
    for key, share in zip(keys, counts / cells.prod(), strict=True):
        half = side.min() / 2 * np.clip(np.sqrt(share), 0.25, 1)
        centre = np.minimum(corner + side * (np.array(divmod(key, 1000)[::-1]) + 0.5), end - half)
        if wrong:
            picture.canvas.rect((*(centre - half), 2 * half, 2 * half), WRONG)
        else:
            picture.canvas.circle(centre, half, BLUE)
    label += " (larger where there are more)"
    return [LegendEntry(label, "square", WRONG) if wrong else LegendEntry(label, "dot", BLUE)]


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
        draw_token(canvas, centre - corner, size)
        patch[:] = canvas.image()
    return frame


@lru_cache(maxsize=2)
def _empty_frame(layout: GridLayout, weights: tuple[float, ...]) -> tuple[GridPicture, Image]:
    picture = GridPicture(layout)
    entries = (*ground_legend(layout, np.array(weights)), LegendEntry("agent", draw_token))
    key = legend(entries, max(picture.canvas.width, 300))
    return picture, padded(stacked([picture.canvas.image(), key]), _MARGIN)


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
