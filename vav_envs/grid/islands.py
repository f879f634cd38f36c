"""How Archipelago draws its islands."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np

from vav_envs.arrays import Floats, Ints
from vav_envs.errors import InputError, unknown
from vav_envs.grid.layout import ISLAND, GridLayout

GOAL, WHITE, WATER = range(3)
WATER_SHARE = 0.15
MAX_SIZE = 64
NO_CHOSEN_START = (
    "Archipelago draws its start with its layout, so it takes no state. Make it with "
    "layout_seed to keep to one island."
)

_GOALS = ("anywhere", "corner")


@dataclass(frozen=True)
class Islands:
    size: int
    goal: str

    def __post_init__(self) -> None:
        if not (isinstance(self.size, Integral) and 2 <= self.size <= MAX_SIZE):
            raise InputError(
                f"size must be a whole number from 2 to {MAX_SIZE}, but got {self.size!r}."
            )
        if not isinstance(self.goal, str) or self.goal not in _GOALS:
            raise unknown("goal", self.goal, _GOALS)

    @property
    def n_draws(self) -> int:
        """The uniform numbers that one island takes."""
        return self.size**2 + 2

    def from_draws(self, draws: Floats) -> tuple[Ints, Ints]:
        """(N, n_draws) → the cells (N, size, size) and the starts (N,).

        The start is drawn first and then kept dry, so it is uniform on an island's white cells.
        """
        count, each = self.size**2, np.arange(len(draws))
        anywhere = self.goal == "anywhere"
        goals = (draws[:, 0] * count).astype(np.intp) if anywhere else self.size - 1
        starts = (goals + 1 + (draws[:, 1] * (count - 1)).astype(np.intp)) % count
        cells = np.where(draws[:, 2:] < WATER_SHARE, WATER, WHITE)
        cells[each, starts], cells[each, goals] = WHITE, GOAL
        return cells.reshape(len(draws), self.size, self.size), starts

    def draw(self, rng: np.random.Generator, slip: float = 0.0) -> tuple[GridLayout, int]:
        """An island and a start."""
        (cells,), (start,) = self.from_draws(rng.random((1, self.n_draws)))
        return island(cells, slip), int(start)

    def near(self, layout: GridLayout, rng: np.random.Generator) -> GridLayout:
        """One cell is flooded or drained, or the goal moves, if it may."""
        cells = layout.cells.copy()
        place = rng.choice(np.flatnonzero(cells != GOAL))
        if self.goal == "anywhere" and rng.random() < 0.25:
            cells[cells == GOAL], cells.flat[place] = cells.flat[place], GOAL
        elif cells.flat[place] == WATER:
            cells.flat[place] = WHITE
        elif (cells == WHITE).sum() > 1:
            cells.flat[place] = WATER
        return island(cells, layout.slip)


def island(cells: Ints, slip: float) -> GridLayout:
    return GridLayout(cells, ISLAND.feature_names, (GOAL,), cells == WHITE, slip)
