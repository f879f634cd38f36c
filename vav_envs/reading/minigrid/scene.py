"""A MiniGrid board in words and pictures. It needs only the model, so a saved report has them."""

from __future__ import annotations

from collections.abc import Sequence

from vav_envs.arrays import Image
from vav_envs.scene import Marks, Picture, Scene
from vav_envs.tabular.board import Board
from vav_envs.trajectory import Trajectory

_DEEDS = {
    "left": "turns left",
    "right": "turns right",
    "forward": "goes forward",
    "pickup": "picks up",
    "drop": "drops",
    "toggle": "toggles",
    "done": "says that it is done",
}
_AHEAD = ((0, 1), (1, 0), (0, -1), (-1, 0))


class BoardScene(Scene):
    map_name = "grid"

    def __init__(self, board: Board) -> None:
        self.board = board

    def describe(self, state: int) -> str:
        return f"at {self.name(state)},"

    def describe_action(self, state: int, action: int) -> str:
        board, name = self.board, self.model.action_names[action]
        if name != "forward":
            return _DEEDS.get(name, f"takes {name}")
        layout, row, column, heading, _ = board.places[state % len(board.places)]
        down, across = _AHEAD[heading]
        ahead = board.tile_names[board.layouts[layout, row + down, column + across]]
        return _DEEDS[name] + (ahead != "floor") * f" into the {ahead}"

    def draw_state(self, state: int) -> Image:
        from vav_envs.reading.minigrid.drawing import draw_route

        return draw_route(self.board, [state])

    def draw_map(self, marks: Marks) -> Picture:
        from vav_envs.reading.minigrid.drawing import draw_marks

        return draw_marks(self.board, self.model, marks)

    def draw_trajectory(self, sides: Sequence[Trajectory], index: int, progress: float) -> Picture:
        from vav_envs.reading.minigrid.drawing import draw_route

        states = sides[index].routes[0].states
        return Picture(
            draw_route(self.board, states[: 1 + round(progress * (len(states) - 1))], index)
        )
