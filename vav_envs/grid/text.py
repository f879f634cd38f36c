"""A grid as text, for the ``ansi`` render mode."""

import string

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.grid.layout import GridLayout


def grid_text(layout: GridLayout, weights: Floats, state: int | None) -> str:
    """The cells, with the agent as ``@``, above a legend."""
    symbols = _symbols(layout.feature_names)
    width = max(map(len, symbols))
    cells = np.array([symbol.rjust(width) for symbol in symbols])[layout.cells]
    if state is not None:
        cells.flat[state] = "@".rjust(width)
    legend = [
        f"{symbol} {name if name.isprintable() else ascii(name)} {weight:.4g}"
        + (" (terminal)" if index in layout.terminal else "")
        for index, (symbol, name, weight) in enumerate(
            zip(symbols, layout.feature_names, weights, strict=True)
        )
    ]
    return "\n".join([*(" ".join(row) for row in cells), ", ".join(["@ agent", *legend]), ""])


def _symbols(names: tuple[str, ...]) -> list[str]:
    """Initials where they tell the features apart, and otherwise their indices."""
    initials = ["." if name in ("white", "floor") else name[0].upper() for name in names]
    if len(set(initials)) == len(names) and set(initials) <= {".", *string.ascii_uppercase}:
        return initials
    return [str(index) for index in range(len(names))]
