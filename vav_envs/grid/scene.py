"""A grid in words and pictures."""

from collections.abc import Sequence

from vav_envs.arrays import Floats
from vav_envs.drawing import LegendEntry
from vav_envs.drawing.palette import FIRST, SECOND, SIDES
from vav_envs.grid.drawing import draw_from_afar, ground_legend, picture_near
from vav_envs.grid.layout import DETAILED_SIDE, GridLayout
from vav_envs.grid.marks import START
from vav_envs.scene import Marks, Picture, Scene
from vav_envs.trajectory import Trajectory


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
        colours = self.layout.feature_names
        paid = self.model.feature_names[: len(colours)] == colours
        return ground_legend(self.layout, weights if paid else None)

    def draw_map(self, marks: Marks) -> Picture:
        if marks.whole and not self.detailed:
            return draw_from_afar(self.layout, marks)
        picture = picture_near(self.layout, marks.near or 0)
        picture.draw_marks(marks, self.model.states)
        return Picture(picture.canvas.image())

    def draw_trajectory(self, sides: Sequence[Trajectory], index: int, progress: float) -> Picture:
        routes, states = sides[index].routes, sides[index].routes[0].states
        picture = picture_near(self.layout, states[0])
        picture.draw_routes(routes, SIDES[index], dashed=index == 1, progress=progress)
        note = "It leaves the part that is shown." * (len(picture.visible(states)) < len(states))
        return Picture(picture.canvas.image(), [START], note=note)

    def draw_pair(self, better: Trajectory, worse: Trajectory) -> Picture:
        picture = picture_near(self.layout, better.routes[0].states[0])
        picture.draw_routes(worse.routes[:1], SECOND, dashed=True, lane=0.22)
        picture.draw_routes(better.routes[:1], FIRST)
        key = [
            START,
            LegendEntry("the better path", "line", FIRST),
            LegendEntry("the worse path", "dashed", SECOND),
        ]
        loops = "Each path ends in a loop, which repeats for ever." * (not self.layout.terminal)
        note = "Each path is the likeliest of many." if self.layout.slip else loops
        return Picture(picture.canvas.image(), key, note=note)
