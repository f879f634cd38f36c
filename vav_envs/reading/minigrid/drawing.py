"""Marks on MiniGrid's own picture. States that differ only by the clock share one mark."""

from collections.abc import Sequence

import numpy as np

from vav_envs.arrays import Bools, Floats, Image, Ints
from vav_envs.drawing import Canvas, LegendEntry, paragraph, stacked
from vav_envs.drawing.palette import BLUE, INK, PAPER, SIDES, SKY, WRONG, Colour, mix
from vav_envs.scene import Marks, Picture
from vav_envs.tabular.board import EMPTY, Board
from vav_envs.tabular.model import TabularModel

_AHEAD = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)], dtype=float)
"""(x, y) of each heading."""
_AGENT: Colour = (255, 0, 0)


def draw_route(board: Board, states: Sequence[int], side: int = 0) -> Image:
    """The last state, and the way to it."""
    places = np.asarray(states) % len(board.places)
    canvas, cell = _ground(board, places[-1], 48)
    canvas.line(_centres(board, places, cell), mix(SIDES[side % len(SIDES)], PAPER, 0.4), cell / 8)
    _agent(canvas, board, places[-1], cell)
    return canvas.image()


def draw_marks(board: Board, model: TabularModel, marks: Marks) -> Picture:
    """The layout of the state that matters most, with a mark for each cell and heading."""
    count = len(board.places)
    wrong, framed = _firsts(marks.wrong, count), _firsts(marks.framed, count)
    near = (
        [*wrong, *framed, int(model.start.argmax())][0]
        if marks.near is None
        else marks.near % count
    )
    # One picture holds one layout, and one thing that is carried.
    shown = (board.places[:, [0, 4]] == board.places[near, [0, 4]]).all(axis=1)
    canvas, cell = _ground(board, near, 84)
    key = [LegendEntry("when facing that side of the cell", _sample)]
    route = np.empty((0, 2))
    if marks.arrows is not None and not framed:
        route = _route(board, model, marks.arrows[0], shown, cell)
    if len(route) > 1:
        canvas.arrow(route, SKY, cell / 16)
        key.append(LegendEntry("way from the start", "arrow", SKY))
    # Places that differ only in what is remembered share a spot, so the wrong ones come last.
    acting = {} if marks.arrows is None else _firsts(model.states, count)
    for place, state in (*acting.items(), *framed.items(), *wrong.items()):
        if shown[place]:
            rim = WRONG if place in wrong else BLUE if place in framed else None
            _spot(canvas, board, model, marks, state, rim, cell)
    for right, marked in ((True, _firsts(marks.right, count)), (False, wrong)):
        for centre in _centres(board, [place for place in marked if shown[place]], cell):
            canvas.mark(centre, 0.1 * cell, right)
    if marks.agent is not None:
        _agent(canvas, board, marks.agent % count, cell)
    elsewhere = sum(not shown[place] for place in wrong)
    return Picture(_captioned(board, canvas.image(), near, elsewhere), key)


def _firsts(states: Sequence[int] | Ints, count: int) -> dict[int, int]:
    """The earliest of these states in each place."""
    ordered = np.sort(np.asarray(states, dtype=np.intp))
    places, firsts = np.unique(ordered % count, return_index=True)
    return dict(zip(places.tolist(), ordered[firsts].tolist(), strict=True))


def _spot(
    canvas: Canvas,
    board: Board,
    model: TabularModel,
    marks: Marks,
    state: int,
    rim: Colour | None,
    cell: int,
) -> None:
    """A disc on the side that the agent faces, or a square if it is wrong, with its action."""
    chances, best = (
        (np.zeros(1), None) if marks.arrows is None else (a[state] for a in marks.arrows)
    )
    if rim is None and not chances.any():
        return
    place = state % len(board.places)
    ahead, radius = _AHEAD[board.places[place, 3]], 0.165 * cell
    at = _centres(board, [place], cell)[0] + 0.31 * cell * ahead
    corner = radius / 4 if rim == WRONG else radius
    box = (*(at - radius), 2 * radius, 2 * radius)
    canvas.rect(box, PAPER, radius=corner, outline=rim, width=radius / 5)
    if best is not None and chances.any():
        mistaken = chances * (best == 0)
        action = int((mistaken if mistaken.any() else chances).argmax())
        _action(
            canvas, at, radius, ahead, model.action_names[action], INK if best[action] else WRONG
        )


def _ground(board: Board, place: int, largest: int) -> tuple[Canvas, int]:
    layout = board.layouts[board.places[place, 0]]
    cell = max(16, min(largest, 1000 // max(layout.shape)))
    canvas = Canvas(cell * layout.shape[1], cell * layout.shape[0])
    picture = np.vstack([np.hstack(list(row)) for row in board.tiles.astype(np.uint8)[layout]])
    canvas.paste(picture, size=(canvas.width, canvas.height))
    return canvas, cell


def _captioned(board: Board, image: Image, place: int, elsewhere: int) -> Image:
    if len(board.layouts) == 1:
        return image
    layout, *_, carried = board.places[place]
    text = f"Layout {layout + 1} of {len(board.layouts):,}"
    text += f", with the {board.tile_names[carried]}" * bool(carried != EMPTY)
    text += f". Wrong places in the others: {elsewhere:,}" * bool(elsewhere)
    return stacked([image, paragraph(f"{text}.", image.shape[1], 15)])


def _centres(board: Board, places: Sequence[int] | Ints, cell: int) -> Floats:
    return (board.places[places][:, [2, 1]] + 0.5) * cell


def _route(
    board: Board, model: TabularModel, policy: Floats | Bools, shown: Bools, cell: int
) -> Floats:
    """(n, 2) the way of the likeliest actions from a start in this layout, while it stays there."""
    count, points = len(board.places), []
    starts = np.flatnonzero(model.start[:count] * shown)
    state = starts[0] if len(starts) else None
    while state is not None and shown[state % count]:
        points.append(_centres(board, [state % count], cell)[0])
        action = int(policy[state].argmax())
        outcome = model.outcomes(state, action)[0]
        if not model.terminated[outcome]:
            state = model.next_states[outcome]
            continue
        out_of_time = model.truncated is not None and model.truncated[outcome]
        if model.action_names[action] == "forward" and not out_of_time:
            points.append(points[-1] + cell * _AHEAD[board.places[state % count, 3]])
        state = None
    moves = [point for i, point in enumerate(points) if not i or (point != points[i - 1]).any()]
    return np.array(moves)


def _agent(canvas: Canvas, board: Board, place: int, cell: int) -> None:
    x, y = ahead = _AHEAD[board.places[place, 3]]
    side, centre = np.array([-y, x]), _centres(board, [place], cell)[0]
    corners = [0.37 * ahead, -0.38 * ahead + 0.31 * side, -0.38 * ahead - 0.31 * side]
    canvas.polygon(centre + cell * np.array(corners), _AGENT)


def _action(
    canvas: Canvas, at: Floats, radius: float, ahead: Floats, name: str, colour: Colour
) -> None:
    side = np.array([-ahead[1], ahead[0]]) * {"left": -1, "right": 1}.get(name, 0)
    if name == "forward":
        path = [-0.65 * ahead, 0.7 * ahead]
    elif side.any():
        path = [-0.6 * ahead - 0.4 * side, 0.22 * ahead - 0.4 * side, 0.22 * ahead + 0.68 * side]
    else:
        label = name.removeprefix("action ")[:2]
        canvas.text(label, at, 1.05 * radius, colour, bold=True, align="centre", middle=True)
        return
    canvas.arrow(at + radius * np.array(path), colour, radius / 5, head=0.62 * radius)


def _sample(canvas: Canvas, at: tuple[float, float], size: float) -> None:
    canvas.circle(at, size / 2, PAPER, outline=INK)
    _action(canvas, np.array(at), size / 2, _AHEAD[3], "right", INK)
