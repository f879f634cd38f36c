"""A grid in words and pictures. The pictures load pygame, and the words do not."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from vav_envs.arrays import Floats
from vav_envs.grid.layout import DETAILED_SIDE, GridLayout
from vav_envs.scene import Marks, Picture, Scene
from vav_envs.trajectory import Trajectory

if TYPE_CHECKING:
    from vav_envs.drawing import LegendEntry


class GridScene(Scene):
    map_name = "grid"

    def __init__(self, layout: GridLayout) -> None:
        self.layout = layout
        self.detailed = max(layout.cells.shape) <= DETAILED_SIDE

    def describe(self, state: int) -> str:
        return f"at {self.name(state)}"

    def describe_action(self, state: int, action: int) -> str:
        model, outcomes = self.model, self.model.outcomes(state, action)
        entered = model.next_states[outcomes[model.probabilities[outcomes].argmax()]]
        colour = self.layout.feature_names[self.layout.cells.flat[entered]]
        if entered == state:
            colour = self.layout.obstacle(state, action) or "the edge"
        return f"goes {model.action_names[action]} into {colour}"

    def legend(self, weights: Floats | None) -> list[LegendEntry]:
        from vav_envs.grid.drawing import ground_legend

        colours = self.layout.feature_names
        paid = self.model.feature_names[: len(colours)] == colours
        return ground_legend(self.layout, weights if paid else None)

    def draw_map(self, marks: Marks) -> Picture:
        from vav_envs.grid.marks import draw_cells, draw_from_afar

        if marks.whole and not self.detailed:
            return draw_from_afar(self.layout, marks)
        return draw_cells(self.layout, self.model.states, marks)

    def draw_trajectory(self, sides: Sequence[Trajectory], index: int, progress: float) -> Picture:
        from vav_envs.grid.marks import draw_side

        return draw_side(self.layout, sides[index].routes, index, progress)

    def draw_pair(self, better: Trajectory, worse: Trajectory) -> Picture:
        from vav_envs.grid.marks import draw_pair

        return draw_pair(self.layout, better.routes[0], worse.routes[0])
