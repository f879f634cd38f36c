"""Pictures of a plan, which has a board for each condition."""

from functools import lru_cache, partial

import numpy as np

from vav_envs.arrays import Image
from vav_envs.drawing import LegendEntry, legend, padded, stacked
from vav_envs.flawed.plan import FLOOR, Plan
from vav_envs.flawed.things import draw_thing
from vav_envs.grid.marks import CellPicture, draw_token

_CELL, _SMALL_CELL, _TITLE = 72, 48, 20


def board(plan: Plan, condition: int, *, small: bool = False, pale: bool = False) -> CellPicture:
    """The plan in one condition. Arrows stand out on a ``pale`` one."""
    first, cell = condition * plan.n_cells, _SMALL_CELL if small else _CELL
    title, view = plan.condition(first).capitalize(), tuple(map(range, plan.shape))
    picture = CellPicture(plan.shape[1], view, cell, first=first, top=_TITLE * bool(title))
    for state in range(first, first + plan.n_cells):
        at = tuple(picture.centre(state))
        draw_thing(plan.thing(state).name, plan.letter(state), picture.canvas, at, cell)
    if pale:
        picture.canvas.fade(0.4)
    picture.canvas.text(title, (picture.origin[0], 0), 15, width=picture.size[0], max_lines=1)
    picture.draw_rulers()
    return picture


@lru_cache(maxsize=64)
def _frame(plan: Plan, state: int | None) -> Image:
    picture = board(plan, (plan.starts[0] if state is None else state) // plan.n_cells)
    if state is not None:
        draw_token(picture.canvas, picture.centre(state), picture.token_size)
    key = legend([*things_legend(plan), LegendEntry("agent", draw_token)], picture.canvas.width)
    return padded(stacked([picture.canvas.image(), key]), 12)


def draw_frame(plan: Plan, state: int | None) -> Image:
    """A frame of the env. Its size never changes."""
    return np.array(_frame(plan, state))


def things_legend(plan: Plan) -> list[LegendEntry]:
    letters = {plan.thing(state).name: plan.letter(state) for state in range(plan.n_states)}
    return [
        LegendEntry(name, partial(draw_thing, name, letter))
        for name, letter in letters.items()
        if name != FLOOR.name
    ]
