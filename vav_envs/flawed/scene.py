"""A plan in words and pictures. The pictures load pygame, and the words do not."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from vav_envs.arrays import Floats, Image
from vav_envs.flawed.plan import FLOOR, Plan
from vav_envs.scene import Marks, Picture, Scene
from vav_envs.trajectory import Trajectory

if TYPE_CHECKING:
    from vav_envs.drawing import LegendEntry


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
        from vav_envs.flawed.drawing import things_legend

        return things_legend(self.plan)

    def draw_state(self, state: int) -> Image:
        from vav_envs.flawed.drawing import draw_frame

        return draw_frame(self.plan, self._own(state))

    def draw_map(self, marks: Marks) -> Picture:
        from vav_envs.flawed.drawing import draw_marks

        return Picture(draw_marks(self.plan, self.model.states.tolist(), marks))

    def draw_trajectory(self, sides: Sequence[Trajectory], index: int, progress: float) -> Picture:
        from vav_envs.flawed.drawing import draw_routes

        routes = [replace(r, states=tuple(map(self._own, r.states))) for r in sides[index].routes]
        return draw_routes(self.plan, routes, index, progress)

    def _own(self, state: int) -> int:
        return int(self.model.observation(state))
