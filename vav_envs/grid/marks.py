"""Policies, questions and paths, drawn on a grid."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np

from vav_envs.arrays import Bools, Floats, Ints
from vav_envs.drawing import LegendEntry
from vav_envs.drawing.canvas import distances, stretch
from vav_envs.drawing.palette import BLUE, FIRST, INK, PAPER, SECOND, SIDES, WRONG, Colour, mix
from vav_envs.grid.drawing import DIRECTIONS, GridPicture
from vav_envs.grid.layout import DETAILED_SIDE, GridLayout
from vav_envs.scene import Marks, Picture
from vav_envs.trajectory import Route

_CLOSE_UP = 11
_BIN = 10
_FEW = 60
_START = LegendEntry("start", "ring", FIRST)


def draw_cells(layout: GridLayout, states: Ints, marks: Marks) -> Picture:
    """Marks in their own cells. Only ``states`` get arrows."""
    picture = _picture_near(layout, marks.near or 0)
    for state in picture.visible(marks.framed):
        picture.frame(state, BLUE)
    if marks.arrows is not None:
        for state in picture.visible(states):
            _draw_actions(picture, state, marks.arrows[0][state], marks.arrows[1][state])
    if marks.agent is not None:
        picture.token(picture.centre(marks.agent))
    for marked, right in ((marks.wrong, False), (marks.right, True)):
        for state in picture.visible(marked):
            picture.mark(state, right)
    return Picture(picture.image())


def draw_from_afar(layout: GridLayout, marks: Marks) -> Picture:
    """Where the marks lie in a grid that is too fine for detail."""
    picture, key = GridPicture(layout, faint=True), []
    asked = _draw_scatter(picture, marks.framed, "asked", wrong=False)
    label = "wrong" if marks.near is None else "wrong state"
    wrong = _draw_scatter(picture, marks.wrong, label, wrong=True)
    if marks.near is not None:
        picture.canvas.circle(picture.centre(marks.near), 13, None, outline=BLUE, width=3)
        key.append(LegendEntry("the close-up", "ring", BLUE))
    return Picture(picture.image(), key + asked + wrong)


def draw_side(layout: GridLayout, routes: Sequence[Route], side: int, progress: float) -> Picture:
    states = routes[0].states
    picture = _picture_near(layout, states[0])
    _draw_routes(picture, routes, SIDES[side], dashed=side == 1, progress=progress)
    note = "It leaves the part that is shown." * (len(picture.visible(states)) < len(states))
    return Picture(picture.image(), [_START], note=note)


def draw_pair(layout: GridLayout, better: Route, worse: Route) -> Picture:
    picture = _picture_near(layout, better.states[0])
    _draw_routes(picture, [worse], SECOND, dashed=True, lane=0.22)
    _draw_routes(picture, [better], FIRST)
    key = [
        _START,
        LegendEntry("the better path", "line", FIRST),
        LegendEntry("the worse path", "dashed", SECOND),
    ]
    loops = "Each path ends in a loop, which repeats for ever." * (not layout.terminal)
    note = "Each path is the likeliest of many." if layout.slip else loops
    return Picture(picture.image(), key, note=note)


def _picture_near(layout: GridLayout, state: int) -> GridPicture:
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


def _draw_actions(picture: GridPicture, state: int, chances: Floats, optimal: Bools) -> None:
    """An arrow for each action that may be taken (A,): thin if it is rare, red if it is wrong."""
    taken = np.flatnonzero(chances)
    for action in sorted(taken, key=lambda action: chances[action]):
        share = float(chances[action]) / float(chances.max())
        colour, weight = (INK, 1.0) if optimal[action] else (WRONG, 1.35)
        colour, weight = mix(colour, PAPER, 0.5 * (share < 0.05)), weight * (0.2 + 0.8 * share)
        picture.arrow(state, int(action), colour, alone=len(taken) == 1, weight=weight)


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


def _draw_routes(
    picture: GridPicture,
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
    cell = picture.cell
    for rank, route in reversed(list(enumerate(routes[:3]))):
        points = _lane(_waypoints(picture, route), (lane + (0, 0.17, -0.17)[rank]) * cell, cell)
        width = max(2.0, cell * (0.035 if rank else 0.07))
        shade = mix(colour, PAPER, 0.35) if rank else colour
        along = distances(points)
        walked = stretch(points, along, 0, progress * along[-1])
        stroke = picture.canvas.line if progress < 1 else picture.canvas.arrow
        stroke(walked, shade, width, dash=2.4 * width * dashed)
        if lane:
            picture.canvas.line([picture.centre(route.states[0]), points[0]], shade, width)
        elif not rank:
            picture.canvas.circle(points[0], 1.9 * width, PAPER, outline=colour, width=0.8 * width)
            if progress < 1:
                picture.token(walked[-1], colour)


def _waypoints(picture: GridPicture, route: Route) -> Floats:
    """(N, 2): the centres of the cells, with a detour for each bump into the edge or a wall."""
    states = np.array(route.states)
    inside, centres = np.isin(states, picture.visible(states)), picture.centre(states)
    points = [centres[0]]
    for step, (here, there) in enumerate(pairwise(centres)):
        if not inside[step + 1]:
            points.append(here + 0.48 * (there - here))
            break
        if states[step] == states[step + 1]:
            points.append(here + 0.42 * picture.cell * _into_edge(picture, route, step))
        points.append(there)
    return np.array(points)


def _into_edge(picture: GridPicture, route: Route, step: int) -> Floats:
    """The move that stayed put, which after a slip is not the one that was chosen."""
    blocked = [picture.layout.obstacle(route.states[step], move) for move in range(len(DIRECTIONS))]
    turns = [(route.actions[step] + turn) % 4 for turn in (0, 1, -1, 2)]
    return DIRECTIONS[next((turn for turn in turns if blocked[turn]), turns[0])].astype(float)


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
