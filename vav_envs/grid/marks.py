"""Policies, questions and paths, drawn on the cells of any grid."""

import copy
from collections.abc import Sequence
from itertools import pairwise
from typing import Self

import numpy as np

from vav_envs.arrays import Bools, Floats, Ints
from vav_envs.drawing import Canvas, LegendEntry
from vav_envs.drawing.canvas import Point, distances, stretch
from vav_envs.drawing.palette import BLUE, FIRST, INK, MUTED, PAPER, WRONG, Colour, mix
from vav_envs.grid.layout import DETAILED_SIDE
from vav_envs.scene import Marks
from vav_envs.trajectory import Route

DIRECTIONS = np.array([(0, -1), (1, 0), (0, 1), (-1, 0)])
"""(4, 2) where each action points on the page."""
START = LegendEntry("start", "ring", FIRST)

_RULER = 22


class CellPicture:
    """Cells between rulers, to draw upon. A subclass draws their ground.

    States count along rows of ``width`` cells from ``first``, and the ``view`` holds the rows and
    the columns that are shown. ``top`` is room for a title.
    """

    def __init__(
        self, width: int, view: Sequence[range], cell: float, *, first: int = 0, top: int = 0
    ) -> None:
        self.cell, self._width, self._first = cell, width, first
        self.rows, self.columns = view
        counts = np.array([len(self.columns), len(self.rows)])
        self.detailed = counts.max() <= DETAILED_SIDE
        self.token_size = max(16, 0.5 * cell)
        # A long thin grid is stretched, or it would vanish.
        self.step = np.maximum(cell, 36 / counts * (not self.detailed))
        # A ring around a fine cell at the edge must not reach the rulers.
        self._clear = 0 if self.detailed else 9
        left = max(_RULER, 8 + 8 * len(str(self.rows[-1])))
        self.origin, self.size = np.array([left, _RULER + top]) + self._clear, self.step * counts
        self.canvas = Canvas(*(self.origin + self.size + 2 + self._clear))

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.canvas = self.canvas.copy()
        return twin

    def centre(self, states: int | Ints) -> Floats:
        """(..., 2) the middle of each cell on the canvas."""
        rows, columns = np.divmod(states - self._first, self._width)
        places = np.stack([columns - self.columns.start, rows - self.rows.start], axis=-1)
        return self.origin + (places + 0.5) * self.step

    def visible(self, states: Sequence[int] | Ints) -> Ints:
        """Those of the states that are in view."""
        states = np.asarray(states, np.intp)
        rows, columns = np.divmod(states - self._first, self._width)
        inside = (rows >= self.rows.start) & (rows < self.rows.stop)
        return states[inside & (columns >= self.columns.start) & (columns < self.columns.stop)]

    def draw_rulers(self) -> None:
        self.canvas.rect((*self.origin, *self.size), None, outline=MUTED)
        left, top = self.origin - self._clear - (6, _RULER - 3)
        for axis, numbers in enumerate((self.columns, self.rows)):
            room = 8 * len(str(numbers[-1])) + 10 if self.detailed else 60
            steps = (n * 10**power for power in range(9) for n in (1, 2, 5))
            every = next(n for n in steps if n * self.step[axis] >= room)
            for number in numbers[-numbers.start % every :: every]:
                at = self.origin[axis] + (number - numbers.start + 0.5) * self.step[axis]
                if axis:
                    self.canvas.text(str(number), (left, at), 12, MUTED, align="right", middle=True)
                elif self.detailed or at + room / 2 < self.canvas.width:
                    self.canvas.text(str(number), (at, top), 12, MUTED, align="centre")

    def draw_marks(self, marks: Marks, live: Ints) -> None:
        """Each in its own cell. Only ``live`` states get arrows."""
        canvas, half = self.canvas, self.cell / 2 - 1
        for centre in self.centre(self.visible(marks.framed)):
            box = (*(centre - half), 2 * half, 2 * half)
            canvas.rect(box, None, radius=half / 6, outline=BLUE, width=max(2, half / 10))
        if marks.arrows is not None:
            for state in self.visible(live):
                self._draw_actions(state, marks.arrows[0][state], marks.arrows[1][state])
        if marks.agent is not None:
            draw_token(canvas, self.centre(marks.agent), self.token_size)
        for marked, right in ((marks.wrong, False), (marks.right, True)):
            for centre in self.centre(self.visible(marked)):
                corner = centre + self.cell * np.array([0.29, -0.29])
                canvas.mark(corner, max(5.5, 0.14 * self.cell), right)

    def draw_routes(
        self,
        routes: Sequence[Route],
        colour: Colour,
        *,
        dashed: bool = False,
        progress: float = 1.0,
        lane: float = 0.0,
    ) -> None:
        """The likeliest route in full colour, over the next two.

        ``lane`` shifts them to their right, out of the way of others that have the same start.
        """
        canvas, cell = self.canvas, self.cell
        for rank, route in reversed(list(enumerate(routes[:3]))):
            points = _lane(self._waypoints(route), (lane + (0, 0.17, -0.17)[rank]) * cell, cell)
            width = max(2.0, cell * (0.035 if rank else 0.07))
            shade = mix(colour, PAPER, 0.35) if rank else colour
            along = distances(points)
            walked = stretch(points, along, 0, progress * along[-1])
            stroke = canvas.line if progress < 1 else canvas.arrow
            stroke(walked, shade, width, dash=2.4 * width * dashed)
            if lane:
                canvas.line([self.centre(route.states[0]), points[0]], shade, width)
            elif not rank:
                canvas.circle(points[0], 1.9 * width, PAPER, outline=colour, width=0.8 * width)
                if progress < 1:
                    draw_token(canvas, walked[-1], self.token_size, colour)

    def blocked_move(self, state: int, action: int) -> int:
        """The move that stayed put, when this action was chosen."""
        return action

    def _draw_actions(self, state: int, chances: Floats, optimal: Bools) -> None:
        """An arrow for each action that may be taken (A,): thin if rare, and red if wrong."""
        taken, centre = np.flatnonzero(chances), self.centre(state)
        # One goes through the cell, and several from its middle.
        reach = (-0.24, 0.26) if len(taken) == 1 else (0, 0.35)
        for action in sorted(taken, key=lambda action: chances[action]):
            share = float(chances[action]) / float(chances.max())
            colour, weight = (INK, 1.0) if optimal[action] else (WRONG, 1.35)
            colour, weight = mix(colour, PAPER, 0.5 * (share < 0.05)), weight * (0.2 + 0.8 * share)
            ends = centre + self.cell * np.outer(reach, DIRECTIONS[action])
            width, head = max(1.2, 0.045 * weight * self.cell), (0.1 + 0.08 * weight) * self.cell
            self.canvas.arrow(ends, colour, width, head=head)

    def _waypoints(self, route: Route) -> Floats:
        """(N, 2): the centres of the cells, with a detour for each bump into the edge or a wall."""
        states = np.array(route.states)
        inside, centres = np.isin(states, self.visible(states)), self.centre(states)
        points = [centres[0]]
        for step, (here, there) in enumerate(pairwise(centres)):
            if not inside[step + 1]:
                points.append(here + 0.48 * (there - here))
                break
            if states[step] == states[step + 1]:
                move = self.blocked_move(route.states[step], route.actions[step])
                points.append(here + 0.42 * self.cell * DIRECTIONS[move])
            points.append(there)
        return np.array(points)


def draw_token(canvas: Canvas, at: Point, size: float, colour: Colour = INK) -> None:
    """A small round robot."""
    x, y = at
    canvas.circle(at, 0.5 * size, colour, outline=PAPER, width=size / 14)
    for side in (-1, 1):
        canvas.circle((x + 0.16 * side * size, y - 0.06 * size), 0.085 * size, PAPER)


def _lane(points: Floats, shift: float, cell: float) -> Floats:
    """Keep to the right of a path, so that the way there does not hide the way back."""
    if len(points) < 2:
        return points
    headings = np.sign(np.diff(points, axis=0).round(6))
    rights = headings @ np.array([[0, 1], [-1, 0]])
    turns = (headings[:-1] * headings[1:]).sum(axis=1)
    if (turns < 0).any() and not shift:
        shift = 0.13 * cell
    shifted = [points[0] + shift * rights[0]]
    for point, turn, (before, after) in zip(points[1:], turns, pairwise(rights), strict=False):
        sides = [before + after] if turn == 0 else [before] if turn > 0 else [before, after]
        shifted += [point + shift * side for side in sides]
    return np.array([*shifted, points[-1] + shift * rights[-1]])
