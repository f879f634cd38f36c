"""Marks on MiniGrid's own picture. States that differ only by the clock share one mark."""

from collections.abc import Sequence
from functools import partial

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
    key = [_FACING]
    if marks.arrows is not None:
        named = [name for name in model.action_names if name in _LETTERED]
        key += [_LETTERED[name] for name in named]
    way = [] if marks.arrows is None or framed else _way(model, marks.arrows[0], shown)
    if way and len(route := _line(board, model, way, cell)) > 1:
        canvas.arrow(route, SKY, cell / 6, head=cell / 2.5)
        key.append(LegendEntry("way from the start", "arrow", SKY))
    # Places that differ only in what is remembered share a spot, so the wrong ones come last.
    acting = {} if marks.arrows is None else _firsts(model.states, count)
    acting |= {state % count: state for state, _ in way}
    for place, state in (*acting.items(), *framed.items(), *wrong.items()):
        if shown[place]:
            rim = WRONG if place in wrong else BLUE if place in framed else None
            _spot(canvas, board, model, state, _taken(marks, state, dict(way)), rim, cell)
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


def _taken(marks: Marks, state: int, way: dict[int, int]) -> tuple[int, bool] | None:
    """The one action to draw, and whether it is right. A wrong one goes first."""
    if marks.arrows is None or not marks.arrows[0][state].any():
        return None
    chances, right = (array[state] for array in marks.arrows)
    mistaken = chances * (right == 0)
    action = int(mistaken.argmax() if mistaken.any() else way.get(state, chances.argmax()))
    return action, bool(right[action])


def _spot(
    canvas: Canvas,
    board: Board,
    model: TabularModel,
    state: int,
    taken: tuple[int, bool] | None,
    rim: Colour | None,
    cell: int,
) -> None:
    """A disc on the side that the agent faces, or a square if it is wrong, with its action."""
    if rim is None and taken is None:
        return
    place = state % len(board.places)
    ahead, radius = _AHEAD[board.places[place, 3]], 0.155 * cell
    at = _centres(board, [place], cell)[0] + 0.31 * cell * ahead
    corner = radius / 4 if rim == WRONG else radius
    box = (*(at - radius), 2 * radius, 2 * radius)
    canvas.rect(box, PAPER, radius=corner, outline=rim, width=radius / 5)
    if taken is not None:
        _action(canvas, at, radius, ahead, model.action_names[taken[0]], INK if taken[1] else WRONG)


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


def _way(model: TabularModel, marked: Floats | Bools, shown: Bools) -> list[tuple[int, int]]:
    """States and actions from a start among the ``shown`` places, as long as it stays in them.

    It follows the likeliest action of a policy. Of a set of actions, it takes those that end best.
    """
    count = len(shown)
    paid = model.feature_vectors @ model.weights if model.weights is not None else None
    ways = [[(int(state), -1)] for state in np.flatnonzero(model.start[:count] * shown)[:1]]
    met, best, most = {way[0][0] for way in ways}, [], -np.inf
    for *before, (state, _) in ways:  # It grows meanwhile, so this is breadth first.
        for action in np.flatnonzero((marked[state] == marked[state].max()) & (marked[state] > 0)):
            way, outcome = [*before, (state, int(action))], model.outcomes(state, int(action))[0]
            after, worth = int(model.next_states[outcome]), -np.inf
            if model.terminated[outcome]:
                worth = 0.0 if paid is None else paid[model.feature_ids[outcome]]
            elif shown[after % count] and after % count not in met:
                met.add(after % count)
                ways.append([*way, (after, -1)])
            if worth > most or most == -np.inf:
                best, most = way, worth
    return best


def _line(board: Board, model: TabularModel, way: list[tuple[int, int]], cell: int) -> Floats:
    """(n, 2) through the cells of a way, and on into the one that ends it."""
    places = [state % len(board.places) for state, _ in way]
    points = _centres(board, places, cell)
    outcome = model.outcomes(*way[-1])[0]
    out_of_time = model.truncated is not None and model.truncated[outcome]
    if model.action_names[way[-1][1]] == "forward" and model.terminated[outcome] > out_of_time:
        points = np.vstack([points, points[-1] + cell * _AHEAD[board.places[places[-1], 3]]])
    return points[np.r_[True, np.diff(points, axis=0).any(axis=1)]]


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


def _sample(name: str, canvas: Canvas, at: tuple[float, float], size: float) -> None:
    canvas.circle(at, size / 2, PAPER, outline=INK)
    _action(canvas, np.array(at), size / 2, _AHEAD[3], name, INK)


# Made once, since panels share a legend entry only if it is the same one.
_FACING = LegendEntry("when facing that side of the cell", partial(_sample, "right"))
_LETTERED = {
    name: LegendEntry(name, partial(_sample, name)) for name in ("pickup", "drop", "toggle", "done")
}
