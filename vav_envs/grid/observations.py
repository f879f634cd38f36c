"""The ways in which a grid shows its state: a number, coordinates, an image or planes."""

import colorsys
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import gymnasium as gym
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from vav_envs.arrays import Image, Ints
from vav_envs.errors import InputError, unknown
from vav_envs.grid.layout import WALL, GridLayout

MAX_IMAGE_SIDE = 256
"""The most rows or columns that a grid with image observations may have."""
MAX_PLANE_NUMBERS = 2**20
"""The most numbers in all the planes of one observation."""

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
    def colours(self) -> dict[str, tuple[int, ...]]:
        """Each feature's, which depends on its place among the features."""
        names = self._layout.feature_names
        hues = np.arange(len(names)) / len(names)
        shades = [tuple(map(int, colorsys.hsv_to_rgb(hue, 1, 96))) for hue in hues.tolist()]
        return dict(zip(names, shades, strict=True))

    @cached_property
    def _background(self) -> Image:
        palette = np.array([*self.colours.values(), (0, 0, 0)], dtype=np.uint8)
        squares = palette[self._layout.ground]  # A wall is black, like the margin.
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


class PlaneView:
    """For each feature by name, a square of ones where it lies, with the agent in the middle.

    Walls, and all that is beyond the edge, are zero in every plane.
    """

    def __init__(self, layout: GridLayout, sight: int | None = None) -> None:
        needed = max(layout.cells.shape) - 1
        if sight is not None and not (isinstance(sight, Integral) and sight >= needed):
            raise InputError(
                f"sight must be a whole number from {needed} up, so that the whole grid is seen "
                f"from every cell, but got {sight!r}."
            )
        self.sight = needed if sight is None else int(sight)
        self._layout, self._side = layout, 2 * self.sight + 1
        if (numbers := len(layout.feature_names) * self._side**2) > MAX_PLANE_NUMBERS:
            raise InputError(
                f"An observation of planes would hold {numbers:,} numbers, and the limit is "
                f'{MAX_PLANE_NUMBERS:,}. Use observation="coordinates".'
            )
        self._names = sorted((name, index) for index, name in enumerate(layout.feature_names))

    @cached_property
    def space(self) -> gym.Space[Any]:
        shape = (self._side, self._side)
        return gym.spaces.Dict({name: gym.spaces.MultiBinary(shape) for name, _ in self._names})

    @cached_property
    def _padded(self) -> Ints:
        return self.padded(self._layout.ground)

    @cached_property
    def _whole(self) -> dict[str, Any]:
        return self._planes(self._padded)

    def __deepcopy__(self, _: Any) -> Self:
        """Nothing in it changes, and a borrowed env is copied often."""
        return self

    def one(self, state: int) -> Any:
        row, column = divmod(state, self._layout.cells.shape[1])
        window = slice(row, row + self._side), slice(column, column + self._side)
        return {name: plane[window].copy() for name, plane in self._whole.items()}

    def many(self, states: Ints) -> Any:
        return self.each(self._padded[None], 0, states)

    def padded(self, ground: Ints) -> Ints:
        """(..., R, C) with all that can be seen beyond the edge."""
        (*others, rows, columns), sight = ground.shape, self.sight
        padded = np.full((*others, rows + 2 * sight, columns + 2 * sight), WALL, dtype=np.int16)
        padded[..., sight : sight + rows, sight : sight + columns] = ground
        return padded

    def each(self, padded: Ints, grids: Ints | int, states: Ints) -> Any:
        """What is seen from ``states[i]`` of the grid ``padded[grids[i]]``."""
        windows = sliding_window_view(padded, (self._side, self._side), axis=(1, 2))
        return self._planes(windows[grids, *np.divmod(states, self._layout.cells.shape[1])])

    def _planes(self, seen: Ints) -> dict[str, Any]:
        return {name: (seen == index).view(np.int8) for name, index in self._names}


View = IndexView | CoordinateView | ImageView | PlaneView
VIEWS: dict[str, type[View]] = {
    "index": IndexView,
    "coordinates": CoordinateView,
    "image": ImageView,
    "planes": PlaneView,
}


def view_of(layout: GridLayout, observation: str, sight: int | None) -> View:
    if not isinstance(observation, str) or observation not in VIEWS:
        raise unknown("observation", observation, VIEWS)
    if observation == "planes":
        return PlaneView(layout, sight)
    if sight is not None:
        raise InputError(f'sight goes with observation="planes", and not with "{observation}".')
    return VIEWS[observation](layout)
