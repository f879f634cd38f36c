"""A plan in words and pictures. It has a board for each condition."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from vav_envs.arrays import Floats, Image
from vav_envs.drawing import LegendEntry, legend, padded, stacked
from vav_envs.drawing.compose import tiled
from vav_envs.drawing.palette import SIDES
from vav_envs.flawed.plan import FLOOR, Plan
from vav_envs.flawed.things import draw_thing
from vav_envs.grid.marks import START, CellPicture, draw_token
from vav_envs.scene import Marks, Picture, Scene
from vav_envs.trajectory import Trajectory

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


class PlanScene(Scene):
    """A model's states are the plan's, unless a wrapper with a memory has added some."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan

    @property
    def map_name(self) -> str:  # type: ignore[override]
        return "map" if self.model.observations is None else ""

    def name(self, state: int) -> str:
        row, column = self.plan.place(self._own(state))
        condition = self.plan.condition(self._own(state))
        return f"row {row}, column {column}" + f" ({condition})" * bool(condition)

    def describe(self, state: int) -> str:
        return f"at {self.name(state)}"

    def describe_action(self, state: int, action: int) -> str:
        plan, own = self.plan, self._own(state)
        cell, deed = own % plan.n_cells, f"goes {self.model.action_names[action]}"
        if (ahead := plan.moved(cell, action)) == cell:
            return f"{deed}, and so stays put"
        thing = plan.thing(own - cell + ahead)
        return deed if thing.name in (FLOOR.name, "water") else f"{deed} to the {thing.name}"

    def legend(self, weights: Floats | None) -> list[LegendEntry]:
        return things_legend(self.plan)

    def draw_state(self, state: int) -> Image:
        return draw_frame(self.plan, self._own(state))

    def draw_map(self, marks: Marks) -> Picture:
        """Every condition, or the agent's alone if it is drawn."""
        plan, agent, images = self.plan, marks.agent, []
        shown = range(len(plan.conditions)) if agent is None else [agent // plan.n_cells]
        for condition in shown:
            picture = board(plan, condition, small=len(shown) > 1, pale=marks.arrows is not None)
            picture.draw_marks(marks, self.model.states)
            images.append(picture.canvas.image())
        return Picture(tiled(images, max(1, len(images) // 2)))

    def draw_trajectory(self, sides: Sequence[Trajectory], index: int, progress: float) -> Picture:
        """On the plan as it is by ``progress``."""
        routes, cells = sides[index].routes, self.plan.n_cells
        condition = self._own(routes[0].states[round(progress * len(routes[0].actions))]) // cells
        shown = [
            replace(r, states=tuple(condition * cells + self._own(s) % cells for s in r.states))
            for r in routes
        ]
        picture = board(self.plan, condition)
        picture.draw_routes(shown, SIDES[index], progress=progress)
        return Picture(picture.canvas.image(), [START])

    def _own(self, state: int) -> int:
        return int(self.model.observation(state))
