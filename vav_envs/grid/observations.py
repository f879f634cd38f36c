"""The three ways in which a grid shows its state: a number, coordinates or an image."""

import colorsys
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from vav_envs.arrays import Image, Ints
from vav_envs.errors import InputError
from vav_envs.grid.layout import GridLayout

MAX_IMAGE_SIDE = 256
"""The most rows or columns that a grid with image observations may have."""

_MIN_PIXELS = 36  # The smallest side that the convolutions of SB3's CnnPolicy accept.


class IndexView:
    """The row-major number of the agent's cell."""

    def __init__(self, layout: GridLayout) -> None:
        self.space: gym.Space[Any] = gym.spaces.Discrete(layout.cells.size)

    def one(self, state: int) -> Any:
        return state

    def many(self, states: Ints) -> Any:
        return states.astype(np.int64)


class CoordinateView:
    """(row, column), each scaled to [−1, 1]."""

    def __init__(self, layout: GridLayout) -> None:
        self.space: gym.Space[Any] = gym.spaces.Box(-1.0, 1.0, (2,), np.float32)
        self._rows, self._columns = (
            np.linspace(-1, 1, side, dtype=np.float32) for side in layout.cells.shape
        )

    def one(self, state: int) -> Any:
        row, column = divmod(state, len(self._columns))
        return np.array([self._rows[row], self._columns[column]])

    def many(self, states: Ints) -> Any:
        rows, columns = np.divmod(states, len(self._columns))
        return np.stack([self._rows[rows], self._columns[columns]], axis=1)


class ImageView:
    """An RGB picture: a dim square for each cell, coloured by feature, and the agent's in white."""

    def __init__(self, layout: GridLayout) -> None:
        rows, columns = layout.cells.shape
        if max(rows, columns) > MAX_IMAGE_SIDE:
            raise InputError(
                f"Image observations are for grids of up to {MAX_IMAGE_SIDE} cells a side, but "
                f'this one has {rows} × {columns}. Use observation="coordinates".'
            )
        self._layout = layout
        self._height, self._width = -(-_MIN_PIXELS // rows), -(-_MIN_PIXELS // columns)
        # The first convolution has a stride of 4 and drops what is left over, so pad up to 36 + 8n.
        shape = [
            side + (_MIN_PIXELS - side) % 8 for side in (rows * self._height, columns * self._width)
        ]
        self._shape = (*shape, 3)
        self.space: gym.Space[Any] = gym.spaces.Box(0, 255, self._shape, np.uint8)

    @cached_property
    def _background(self) -> Image:
        count = len(self._layout.feature_names)
        palette = np.array([colorsys.hsv_to_rgb(index / count, 1, 96) for index in range(count)])
        squares = palette.astype(np.uint8)[self._layout.cells]
        squares = squares.repeat(self._height, axis=0).repeat(self._width, axis=1)
        image = np.zeros(self._shape, dtype=np.uint8)
        image[: squares.shape[0], : squares.shape[1]] = squares
        return image

    def one(self, state: int) -> Any:
        row, column = divmod(state, self._layout.cells.shape[1])
        top, left = row * self._height, column * self._width
        image = self._background.copy()
        image[top : top + self._height, left : left + self._width] = 255
        return image

    def many(self, states: Ints) -> Any:
        rows, columns = np.divmod(states[:, None, None], self._layout.cells.shape[1])
        images = np.repeat(self._background[None], len(states), axis=0)
        images[
            np.arange(len(states))[:, None, None],
            rows * self._height + np.arange(self._height)[:, None],
            columns * self._width + np.arange(self._width),
        ] = 255
        return images


VIEWS: dict[str, type[IndexView | CoordinateView | ImageView]] = {
    "index": IndexView,
    "coordinates": CoordinateView,
    "image": ImageView,
}
