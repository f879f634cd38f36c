"""A grid of coloured cells, and the finite model that it stands for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from vav_envs.arrays import Bools, Floats, Ints
from vav_envs.errors import InputError, unknown
from vav_envs.tabular.limits import check_size
from vav_envs.weights import Weights, check_feature_names, check_gamma, resolve_weights

if TYPE_CHECKING:
    from vav_envs.tabular.model import TabularModel

ACTION_NAMES = ("up", "right", "down", "left")
MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))
"""The change of row and column that each action asks for."""
WALL = -1
FLOOR_NAMES = ("white", "floor")
DETAILED_SIDE = 30
"""A grid with more rows or columns than this is too fine for an arrow in each cell."""


@dataclass(frozen=True, eq=False)
class GridLayout:
    """A step yields the one-hot colour of the cell that it enters. States are row-major."""

    cells: Ints
    """(R, C) the feature index of each cell."""
    feature_names: tuple[str, ...]
    terminal: tuple[int, ...]
    """The features whose cells end the episode."""
    starts: Bools
    """(R, C) episodes start uniformly on these cells."""
    slip: float = 0.0
    """The chance that a move goes to one side instead, half of it each way."""
    walls: Bools | None = None
    """(R, C) the cells that cannot be entered. Their colour means nothing, and is not terminal."""

    @cached_property
    def ends(self) -> Bools:
        """(R, C) the terminal cells."""
        return np.isin(self.cells, self.terminal)

    @cached_property
    def ground(self) -> Ints:
        """(R, C) ``cells``, with ``WALL`` for a wall."""
        return self.cells if self.walls is None else np.where(self.walls, WALL, self.cells)

    @cached_property
    def floor(self) -> int:
        """The plain ground: the feature of that name, or else the commonest that ends nothing."""
        counts = np.bincount(self.ground[self.ground != WALL], minlength=len(self.feature_names))
        named = np.isin(self.feature_names, FLOOR_NAMES) & (counts > 0)
        counts += named * self.cells.size
        counts[list(self.terminal)] = -1
        return int(counts.argmax())

    def name(self, state: int) -> str:
        """Rows and columns count from zero."""
        return "row {}, column {}".format(*divmod(int(state), self.cells.shape[1]))

    def passable(self, feature: int) -> GridLayout:
        return replace(self, terminal=tuple(each for each in self.terminal if each != feature))

    def obstacle(self, state: int, action: int) -> str | None:
        """What stops the move, if anything does."""
        place = np.add(divmod(int(state), self.cells.shape[1]), MOVES[action])
        if (place < 0).any() or (place >= self.cells.shape).any():
            return "the edge"
        return "a wall" if self.ground[*place] == WALL else None

    def successors(self) -> Ints:
        """(S, 4) the cell that each move enters. A move off the edge or into a wall stays put."""
        rows, columns = self.cells.shape
        entered = np.arange(self.cells.size, dtype=np.int32).repeat(4).reshape(rows, columns, 4)
        entered[1:, :, 0] -= columns
        entered[:, :-1, 1] += 1
        entered[:-1, :, 2] += columns
        entered[:, 1:, 3] -= 1
        successors = entered.reshape(-1, 4)
        if self.walls is not None:
            stopped = self.walls.ravel()[successors]
            successors[stopped] = stopped.nonzero()[0]
        return successors

    def model(self, weights: Weights, gamma: float) -> TabularModel:
        # The model brings in scipy, which training on a grid does not need.
        from vav_envs.tabular.model import TabularModel

        ends = self.ends.ravel()
        successors = self.successors()
        successors[ends] = np.flatnonzero(ends)[:, None]
        chances = np.array([1 - self.slip, self.slip / 2, self.slip / 2])
        turns = np.array([0, -1, 1])[chances > 0]
        if self.slip:
            next_states = successors[:, (np.arange(4)[:, None] + turns) % 4].ravel()
            probabilities = np.tile(chances[chances > 0], successors.size)
        else:
            next_states = successors.ravel()
            probabilities = np.broadcast_to(1.0, next_states.shape)
        return TabularModel(
            offsets=np.arange(0, len(next_states) + 1, len(turns), dtype=np.int32),
            next_states=next_states,
            probabilities=probabilities,
            terminated=ends[next_states],
            feature_ids=self.cells.ravel().astype(np.int32)[next_states],
            feature_vectors=np.eye(len(self.feature_names)),
            start=self.starts.ravel() / self.starts.sum(),
            feature_names=self.feature_names,
            weights=resolve_weights(weights, self.feature_names),
            gamma=check_gamma(gamma),
            action_names=ACTION_NAMES,
            name="a grid of {} × {} cells".format(*self.cells.shape),
            layout=self,
        )


def _benchmark(hazard: str, starts: tuple[int, ...], *rows: str) -> GridLayout:
    cells = np.array([["G.#".index(symbol) for symbol in row] for row in rows])
    may_start = np.isin(cells, starts)
    cells.flags.writeable = may_start.flags.writeable = False
    return GridLayout(cells, ("goal", "white", hazard), (0,), may_start)


ISLAND = _benchmark("water", (1,), "##.....#", "#......#", "#..G..##")
LAVA = _benchmark("lava", (1, 2), "..###.G", "..###..", ".......")
BENCHMARK_WEIGHTS = (50.0, -1.0, -50.0)
BENCHMARK_GAMMA = 0.95
RANDOM_GAMMA = 0.9


def random_layout(
    size: int | Sequence[int], n_features: int, seed: Any = 0
) -> tuple[GridLayout, Floats]:
    """A grid with every colour present and no terminal, and weights uniform on the unit sphere.

    ``size`` is the side of a square, or (rows, columns). ``seed`` is any that numpy takes.
    """
    sides = tuple(size) if isinstance(size, Sequence | np.ndarray) else (size, size)
    if len(sides) != 2 or not all(_is_count(side) for side in sides):
        raise InputError(f"size must be a positive whole number, or two of them, but got {size!r}.")
    shape = int(sides[0]), int(sides[1])
    n_cells = shape[0] * shape[1]
    if not _is_count(n_features):
        raise InputError(f"n_features must be a positive whole number, but got {n_features!r}.")
    check_size("The grid", n_cells, len(MOVES), int(n_features))
    if n_features > n_cells:
        raise InputError(
            f"{n_features} features do not fit in {n_cells} cells: raise size or lower n_features."
        )
    rng = generator(seed)
    cells = rng.integers(n_features, size=n_cells, dtype=np.int32)
    cells[rng.choice(n_cells, n_features, replace=False)] = np.arange(n_features)
    layout = GridLayout(cells.reshape(shape), _colours(n_features), (), np.ones(shape, dtype=bool))
    return layout, random_weights(n_features, rng)


def random_weights(n_features: int, seed: Any) -> Floats:
    weights = generator(seed).standard_normal(n_features)
    return weights / np.linalg.norm(weights)


def layout_from_cells(
    cells: Any, terminal: Any = (), feature_names: Sequence[str] | None = None
) -> GridLayout:
    """Check a user's rows of feature indices. Every cell that is not terminal is a start."""
    grid = _checked_cells(cells)
    needed = int(grid.max()) + 1
    given = () if feature_names is None else check_feature_names(feature_names)
    check_size("The grid", grid.size, len(MOVES), max(needed, len(given)))
    names = given or _colours(needed)
    if len(names) < needed:
        raise InputError(
            f"cells uses the feature index {needed - 1}, but there are only {len(names)} "
            "feature_names. Indices count from 0."
        )
    listed = [terminal] if np.ndim(terminal) == 0 and not isinstance(terminal, set) else terminal
    ending = tuple(sorted({_feature_index(feature, names) for feature in listed}))
    starts = ~np.isin(grid, ending)
    if not starts.any():
        raise InputError("Every cell is terminal, so an episode has nowhere to start.")
    return GridLayout(grid.astype(np.int32), names, ending, starts)


def check_slip(slip: Any) -> float:
    try:
        value = float(slip)
    except (TypeError, ValueError):
        value = np.nan
    if not 0 <= value <= 1:
        raise InputError(f"slip is a probability, so it must be in [0, 1], but got {slip!r}.")
    return value


def _checked_cells(cells: Any) -> Any:
    expected = "cells must be rows of feature indices, such as [[0, 1], [1, 2]]"
    try:
        lengths = [len(row) for row in cells]
    except TypeError:
        raise InputError(f"{expected}.") from None
    for number, length in enumerate(lengths):
        if length != lengths[0]:
            raise InputError(
                f"cells is ragged: row {number} has {length} cells, but row 0 has {lengths[0]}. "
                "Make the rows equally long."
            )
    check_size("The grid", sum(lengths), len(MOVES), 1)
    try:
        grid = np.asarray(cells)
    except ValueError:
        raise InputError(f"{expected}.") from None
    if grid.ndim != 2 or not grid.size or grid.dtype.kind not in "biuf":
        raise InputError(f"{expected}.")
    grid = grid.astype(np.float64)
    wrong = ~np.isfinite(grid) | (grid < 0) | (grid != grid.round())
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        raise InputError(
            f"cells has {grid[row, column]:g} at row {row}, column {column}, "
            "but a feature index is a whole number from 0 up."
        )
    return grid


def _feature_index(feature: Any, names: tuple[str, ...]) -> int:
    if isinstance(feature, str):
        if feature not in names:
            raise unknown("terminal feature", feature, names)
        return names.index(feature)
    is_index = isinstance(feature, Integral) and not isinstance(feature, bool)
    if not is_index or not 0 <= int(feature) < len(names):
        raise InputError(
            f"terminal lists feature indices, from 0 to {len(names) - 1}, but got {feature!r}."
        )
    return int(feature)


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and int(value) > 0


def _colours(count: int) -> tuple[str, ...]:
    return tuple(f"colour_{index}" for index in range(count))


def generator(seed: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise InputError(f"layout_seed must be a whole number from 0 up, not {seed!r}.") from None
