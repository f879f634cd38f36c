"""Pictures of a plan: one board for each condition, with arrows, marks or a path on it."""

from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import pairwise

import numpy as np

from vav_envs.arrays import Floats, Image
from vav_envs.drawing import Canvas, LegendEntry, beside, legend, padded, stacked
from vav_envs.drawing.canvas import distances, stretch
from vav_envs.drawing.palette import BLUE, INK, MUTED, PAPER, SIDES, WRONG, mix
from vav_envs.flawed.plan import FLOOR, Plan
from vav_envs.flawed.things import draw_thing
from vav_envs.grid.drawing import DIRECTIONS, draw_token
from vav_envs.scene import Marks, Picture
from vav_envs.trajectory import Route

_CELL, _SMALL_CELL = 72, 48
_RULER, _TITLE = 20, 22


class _Board:
    """The plan in one condition. Arrows stand out on a ``pale`` one."""

    def __init__(self, plan: Plan, condition: int, cell: int, *, pale: bool = False) -> None:
        self.plan, self.cell = plan, cell
        self.states = range(condition * plan.n_cells, (condition + 1) * plan.n_cells)
        title, (rows, columns) = plan.condition(self.states[0]), plan.shape
        self._origin = np.array([_RULER, _RULER + _TITLE * bool(title)])
        self.canvas = Canvas(*(self._origin + cell * np.array([columns, rows]) + 2))
        for state in self.states:
            at = tuple(self.centre(state))
            draw_thing(plan.thing(state).name, plan.letter(state), self.canvas, at, cell)
        if pale:
            self.canvas.fade(0.4)
        self.canvas.text(title.capitalize(), (_RULER, 0), 15, width=cell * columns, max_lines=1)
        self.canvas.rect((*self._origin, cell * columns, cell * rows), None, outline=MUTED)
        for column in range(columns):
            at = self.centre(column)[0], self._origin[1] - 18
            self.canvas.text(str(column), at, 12, MUTED, align="centre")
        for row in range(rows):
            at = _RULER - 6, self.centre(row * columns)[1]
            self.canvas.text(str(row), at, 12, MUTED, align="right", middle=True)

    def centre(self, state: int) -> Floats:
        return self._origin + self.cell * (np.array(self.plan.place(state)[::-1]) + 0.5)

    def token(self, at: Floats) -> None:
        draw_token(self.canvas, (at[0], at[1]), self.cell / 2)

    def path(self, route: Route, lane: float) -> Floats:
        """(N, 2). Keeping to the right shows the way back beside the way there."""
        points = [self.centre(route.states[0])]
        for action, step in zip(route.actions, pairwise(route.states), strict=True):
            here, there = map(self.centre, step)
            ahead = DIRECTIONS[action] * self.cell
            right = lane * np.array([-ahead[1], ahead[0]])
            if (here == there).all():  # A blocked move is a hook.
                tip = here + 0.42 * ahead
                points += [here + right, tip + right, tip - right, here - right]
            else:
                points += [here + right + lane * ahead, there + right - lane * ahead]
        return np.array(points)

    def mark(self, marks: Marks, live: Sequence[int]) -> None:
        canvas, cell = self.canvas, self.cell
        for state in self.states:
            centre = self.centre(state)
            if state in marks.framed:
                box = (*(centre - cell / 2 + 1), cell - 2, cell - 2)
                canvas.rect(box, None, radius=cell / 12, outline=BLUE, width=cell / 20)
            if marks.arrows is not None and state in live:
                chances, optimal = (np.asarray(each[state], np.float64) for each in marks.arrows)
                for action in np.flatnonzero(chances):
                    tail, tip = (-0.24, 0.26) if np.count_nonzero(chances) == 1 else (0, 0.36)
                    ends = centre + cell * np.outer([tail, tip], DIRECTIONS[action])
                    weight = (0.3 + 0.7 * chances[action] / chances.max()) * cell
                    colour, width = (INK, 0.045) if optimal[action] else (WRONG, 0.065)
                    canvas.arrow(ends, colour, max(1.2, width * weight), head=0.2 * weight + 1)
            if state == marks.agent:
                self.token(centre)
            if state in marks.wrong or state in marks.right:
                corner = centre + cell * np.array([0.3, -0.3])
                canvas.mark(corner, 0.14 * cell, state not in marks.wrong)


@lru_cache(maxsize=64)
def _frame(plan: Plan, state: int | None) -> Image:
    board = _Board(plan, (plan.starts[0] if state is None else state) // plan.n_cells, _CELL)
    if state is not None:
        board.token(board.centre(state))
    key = legend([*things_legend(plan), LegendEntry("agent", draw_token)], board.canvas.width)
    return padded(stacked([board.canvas.image(), key]), 12)


def draw_frame(plan: Plan, state: int | None) -> Image:
    """A frame of the env. Its size never changes."""
    return np.array(_frame(plan, state))


def draw_marks(plan: Plan, live: Sequence[int], marks: Marks) -> Image:
    """Every condition, or the agent's alone if it is drawn. Only ``live`` states get arrows."""
    shown = range(len(plan.conditions)) if marks.agent is None else [marks.agent // plan.n_cells]
    images = []
    for condition in shown:
        cell = _CELL if len(shown) == 1 else _SMALL_CELL
        board = _Board(plan, condition, cell, pale=marks.arrows is not None)
        board.mark(marks, live)
        images.append(board.canvas.image())
    across = max(1, len(images) // 2)
    return stacked([beside(images[i : i + across], 8) for i in range(0, len(images), across)])


def draw_routes(plan: Plan, routes: Sequence[Route], side: int, progress: float) -> Picture:
    """The likeliest route over the next two, on the plan as it is by ``progress``."""
    first = routes[0]
    board = _Board(plan, first.states[round(progress * len(first.actions))] // plan.n_cells, _CELL)
    for rank, route in reversed(list(enumerate(routes[:3]))):
        path = board.path(route, 0.1 + 0.09 * rank)
        along, colour = distances(path), mix(SIDES[side], PAPER, 0.45 * bool(rank))
        walked = stretch(path, along, 0, progress * along[-1])
        stroke = board.canvas.line if progress < 1 else board.canvas.arrow
        stroke(walked, colour, (0.025 if rank else 0.06) * _CELL)
    board.canvas.circle(path[0], 0.12 * _CELL, PAPER, outline=colour, width=0.05 * _CELL)
    if progress < 1:
        board.token(walked[-1])
    return Picture(board.canvas.image(), [LegendEntry("start", "ring", SIDES[0])])


def things_legend(plan: Plan) -> list[LegendEntry]:
    letters = {plan.thing(state).name: plan.letter(state) for state in range(plan.n_states)}
    return [
        LegendEntry(name, partial(draw_thing, name, letter))
        for name, letter in letters.items()
        if name != FLOOR.name
    ]
