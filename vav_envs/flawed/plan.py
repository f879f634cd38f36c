"""A floor plan, and the conditions that it can be in, such as a vase whole or broken."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from vav_envs.grid.layout import MOVES


class Thing(NamedTuple):
    name: str
    """It also chooses the picture."""
    blocks: bool = False
    ends: bool = False


FLOOR, WALL, GOAL = Thing("floor"), Thing("wall", blocks=True), Thing("goal", ends=True)
_COMMON = {".": FLOOR, "A": FLOOR, "#": WALL, "G": GOAL}


@dataclass(frozen=True, eq=False)
class Plan:
    """State ``condition * n_cells + cell`` has the agent in that cell. Cells go row by row."""

    rows: Sequence[str]
    """A letter for each cell. The agent starts at ``A``."""
    conditions: Mapping[str, Mapping[str, Thing]] = field(repr=False)
    """By name: what the letters stand for in each."""
    first_conditions: Sequence[int] = (0,)
    """Those in which an episode starts, with equal chances."""

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.rows[0])

    @property
    def n_cells(self) -> int:
        return len(self.rows) * len(self.rows[0])

    @property
    def n_states(self) -> int:
        return self.n_cells * len(self.conditions)

    @property
    def starts(self) -> list[int]:
        cell = "".join(self.rows).index("A")
        return [condition * self.n_cells + cell for condition in self.first_conditions]

    def place(self, state: int) -> tuple[int, int]:
        """The row and the column."""
        return divmod(state % self.n_cells, len(self.rows[0]))

    def letter(self, state: int) -> str:
        row, column = self.place(state)
        return self.rows[row][column]

    def condition(self, state: int) -> str:
        return list(self.conditions)[state // self.n_cells]

    def thing(self, state: int) -> Thing:
        letter = self.letter(state)
        return self.conditions[self.condition(state)].get(letter) or _COMMON[letter]

    def ends(self, state: int) -> bool:
        return self.thing(state).ends

    def moved(self, cell: int, action: int) -> int:
        """The same cell, if the edge or a thing is in the way."""
        (row, column), (down, right), (rows, columns) = self.place(cell), MOVES[action], self.shape
        inside = 0 <= row + down < rows and 0 <= column + right < columns
        ahead = cell + down * columns + right
        return ahead if inside and not self.thing(ahead).blocks else cell
