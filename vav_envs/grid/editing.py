"""Taking things out of a grid, and writing what is left as a map."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from vav_envs.arrays import Floats, Ints
from vav_envs.grid.layout import WALL, GridLayout
from vav_envs.grid.maps import GridMap
from vav_envs.grid.text import map_text


class Grid(Protocol):
    layout: GridLayout

    @property
    def seeing(self) -> tuple[str, int | None]: ...
    def with_layout(self, layout: GridLayout) -> Any: ...


@dataclass(frozen=True)
class GridEditor:
    env: Grid

    def contents(self) -> dict[str, int]:
        layout = self.env.layout
        kinds, counts = np.unique(layout.ground.flat[_special(layout)], return_counts=True)
        contents: Counter[str] = Counter()
        for kind, count in zip(kinds.tolist(), counts.tolist(), strict=True):
            contents["wall" if kind == WALL else layout.feature_names[kind]] += count
        return dict(contents)

    def simpler(self) -> Iterator[Any]:
        layout = self.env.layout
        if layout.slip:
            yield self.env.with_layout(replace(layout, slip=0.0))
        special = _special(layout)
        ends = layout.ends.flat[special]
        for cells in (*_parts(special[~ends]), *_parts(special[ends])):
            simpler = _cleared(layout, cells)
            if simpler.ends.any() == layout.ends.any():  # A task with an end keeps one.
                yield self.env.with_layout(simpler)

    def map_text(self, weights: Floats, gamma: float) -> str:
        return map_text(GridMap(self.env.layout, weights, gamma, *self.env.seeing))


def _special(layout: GridLayout) -> Ints:
    return np.flatnonzero(layout.ground != layout.floor)


def _parts(cells: Ints) -> Iterator[Ints]:
    """All of them, then each half, each quarter, and so on down to each one."""
    count = 1
    while count < len(cells):
        yield from np.array_split(cells, count)
        count *= 2
    yield from cells[:, None]


def _cleared(layout: GridLayout, places: Ints) -> GridLayout:
    """New floor is a start only where all of the floor was."""
    cells, starts = layout.cells.copy(), layout.starts.copy()
    cells.flat[places] = layout.floor
    starts.flat[places] |= layout.starts[layout.ground == layout.floor].all()
    walls = layout.ground == WALL
    walls.flat[places] = False
    return replace(layout, cells=cells, starts=starts, walls=walls if walls.any() else None)
