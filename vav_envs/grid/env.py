"""The Gymnasium env that every grid world is."""

import copy
import operator
from dataclasses import replace
from typing import Any, Self

import gymnasium as gym
import numpy as np

from vav_envs.arrays import Image
from vav_envs.errors import InputError, unknown
from vav_envs.grid.editing import GridEditor
from vav_envs.grid.layout import MOVES, WALL, GridLayout, check_slip
from vav_envs.grid.observations import ImageView, view_of
from vav_envs.grid.text import grid_text
from vav_envs.weights import Weights, check_gamma, resolve_weights
from vav_envs.windowed import Windowed


class GridEnv(Windowed, gym.Env[Any, Any]):
    """An agent walks on coloured cells, and is paid the weight of the colour that it enters.

    The actions are 0 up, 1 right, 2 down and 3 left. A move off the edge or into a wall stays put,
    and pays for the cell again. Entering a terminal cell ends the episode. Each step gives the
    one-hot colour as ``info["features"]``, and ``reset(options={"state": i})`` starts in cell
    ``i``.
    """

    metadata = {"render_modes": ["human", "rgb_array", "ansi"], "render_fps": 4}  # noqa: RUF012

    def __init__(
        self,
        layout: GridLayout,
        weights: Weights,
        gamma: float,
        slip: float = 0.0,
        observation: str = "index",
        render_mode: str | None = None,
        sight: int | None = None,
    ) -> None:
        if render_mode is not None and render_mode not in self.metadata["render_modes"]:
            raise unknown("render mode", render_mode, self.metadata["render_modes"])
        self._seeing = observation, sight
        self._lay_out(replace(layout, slip=check_slip(slip)))
        self.feature_names = layout.feature_names
        self.weights = resolve_weights(weights, layout.feature_names)
        self.gamma = check_gamma(gamma)
        self.render_mode = render_mode
        self.observation_space = self.view.space
        self.action_space = gym.spaces.Discrete(len(MOVES))
        self.state: int | None = None
        self._one_hot = list(np.eye(len(layout.feature_names)))

    @property
    def editor(self) -> GridEditor | None:
        """None for a subclass that moves in its own way, which its layout does not describe."""
        plain = type(self).step is GridEnv.step and type(self).reset is GridEnv.reset
        return GridEditor(self) if plain else None

    @property
    def seeing(self) -> tuple[str, int | None]:
        """Its ``observation`` and ``sight``."""
        return self._seeing

    @property
    def feature_colours(self) -> dict[str, tuple[int, ...]]:
        """The colour in which an agent is shown each feature, if it is shown any."""
        return self.view.colours if isinstance(self.view, ImageView) else {}

    def with_layout(self, layout: GridLayout) -> Self:
        """A new env of the same size and settings, which no id stands for."""
        other = copy.copy(self)
        other._lay_out(layout)
        other.state = other.spec = other._np_random = None
        return other

    def _lay_out(self, layout: GridLayout) -> None:
        self.layout = layout
        self.view = view_of(layout, *self._seeing)
        self._starts = np.flatnonzero(layout.starts)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = self._start(options or {})
        if self.render_mode == "human":
            self.render()
        return self.view.one(self.state), {}

    def _start(self, options: dict[str, Any]) -> int:
        if "state" in options:
            return check_state(options["state"], self.layout)
        # Only uniform draws are used, so that the vector env can make the same ones in blocks.
        return int(self._starts[int(self.np_random.random() * len(self._starts))])

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self.state is None:
            raise gym.error.ResetNeeded("Call reset() before step().")
        if not 0 <= (direction := index_of(action)) < 4:
            raise bad_action(action)
        layout = self.layout
        if layout.slip and (draw := self.np_random.random()) < layout.slip:
            direction = (direction + (1 if draw < layout.slip / 2 else -1)) % 4
        rows, columns = layout.cells.shape
        row, column = divmod(self.state, columns)
        down, right = MOVES[direction]
        if 0 <= row + down < rows and 0 <= column + right < columns:
            entered = self.state + down * columns + right
            if layout.walls is None or not layout.walls.item(entered):
                self.state = entered
        feature = layout.cells.item(self.state)
        if self.render_mode == "human":
            self.render()
        info = {"features": self._one_hot[feature].copy()}
        reward = float(self.weights[feature])
        return self.view.one(self.state), reward, feature in layout.terminal, False, info

    def render(self) -> Image | str | None:
        if self.render_mode is None:
            gym.logger.warn('To draw the grid, make it with render_mode="rgb_array" or "human".')
            return None
        if self.render_mode == "ansi":
            return grid_text(self.layout, self.weights, self.state)
        from vav_envs.grid.drawing import draw_grid_env

        image = draw_grid_env(self.layout, self.weights, self.state)
        return self._rendered(image, self.spec.id if self.spec else "VAV")


def check_state(state: Any, layout: GridLayout) -> int:
    """The cell that ``reset(options={"state": ...})`` asks for."""
    if not 0 <= (index := index_of(state)) < layout.cells.size:
        raise InputError(
            f"The state must be a cell number from 0 to {layout.cells.size - 1}, but got {state!r}."
        )
    if layout.ends.item(index):
        raise InputError(f"Cell {index} is terminal, so an episode cannot start there.")
    if layout.ground.item(index) == WALL:
        raise InputError(f"Cell {index} is a wall, so an episode cannot start there.")
    return index


def index_of(number: Any) -> int:
    """-1 for what is no whole number."""
    try:
        return operator.index(number)
    except TypeError:
        return -1


def bad_action(action: Any) -> InputError:
    return InputError(
        f"The action {action!r} is out of range: use 0 (up), 1 (right), 2 (down) or 3 (left)."
    )
