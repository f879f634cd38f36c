"""A grid in words and pictures. The pictures load pygame, and the words do not."""

from __future__ import annotations

from vav_envs.grid.layout import GridLayout
from vav_envs.scene import Scene


class GridScene(Scene):
    def __init__(self, layout: GridLayout) -> None:
        self.layout = layout

    def describe(self, state: int) -> str:
        return f"at {self.name(state)}"

    def describe_action(self, state: int, action: int) -> str:
        model, outcomes = self.model, self.model.outcomes(state, action)
        entered = model.next_states[outcomes[model.probabilities[outcomes].argmax()]]
        colour = self.layout.feature_names[self.layout.cells.flat[entered]]
        return (
            f"goes {model.action_names[action]} into {'the edge' if entered == state else colour}"
        )
