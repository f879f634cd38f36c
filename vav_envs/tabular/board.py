"""Where the states of a MiniGrid model are, as plain arrays, so that a file can still draw them."""

from dataclasses import dataclass

from vav_envs.arrays import Image, Ints

HEADINGS = ("east", "south", "west", "north")
EMPTY = 0
"""The tile of a bare cell, and of empty hands."""


@dataclass(frozen=True, eq=False)
class Board:
    """N places on G layouts. State ``t * N + p`` is place ``p`` after ``t`` steps."""

    tiles: Image
    """(K, side, side, 3) the env's own picture of each kind of cell."""
    tile_names: tuple[str, ...]
    layouts: Ints
    """(G, rows, columns) the tile of each cell."""
    places: Ints
    """(N, 5) the layout, the agent's row, column and heading, and the tile that it carries."""

    def __post_init__(self) -> None:
        sizes = (*self.layouts.shape, len(HEADINGS), len(self.tiles))
        if not (
            self.tiles.ndim == 4
            and len(self.tiles) == len(self.tile_names)
            and self.places.shape[1:] == (len(sizes),) == (5,)
            and ((self.places >= 0) & (self.places < sizes)).all()
            and ((self.layouts >= 0) & (self.layouts < len(self.tiles))).all()
        ):
            raise ValueError("the arrays of its board do not fit together")

    def name(self, state: int) -> str:
        """As ``row 1, column 2, facing east, at step 3``."""
        time, place = divmod(int(state), len(self.places))
        layout, row, column, heading, carried = self.places[place].tolist()
        where = f" of layout {layout + 1}" * (len(self.layouts) > 1)
        load = f" with the {self.tile_names[carried]}" * (carried != EMPTY)
        facing = f"facing {HEADINGS[heading]}{load}"
        return f"row {row}, column {column}{where}, {facing}, at step {time + 1}"
