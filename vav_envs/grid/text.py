"""A grid as text, for the ``ansi`` render mode, and as a map file."""

import string

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.errors import InputError
from vav_envs.grid.layout import FLOOR_NAMES, GridLayout
from vav_envs.grid.map_lines import text_lines
from vav_envs.grid.maps import GridMap, parse_map


def grid_text(layout: GridLayout, weights: Floats, state: int | None) -> str:
    """The cells, with the agent as ``@``, above a legend."""
    symbols = _symbols(layout.feature_names)
    width = max(map(len, symbols))
    cells = np.array([symbol.rjust(width) for symbol in (*symbols, "#")])[layout.ground]
    if state is not None:
        cells.flat[state] = "@".rjust(width)
    legend = [
        f"{symbol} {name if name.isprintable() else ascii(name)} {weight:.4g}"
        + (" (terminal)" if index in layout.terminal else "")
        for index, (symbol, name, weight) in enumerate(
            zip(symbols, layout.feature_names, weights, strict=True)
        )
    ]
    legend += ["# wall"] * (layout.walls is not None)
    return "\n".join([*(" ".join(row) for row in cells), ", ".join(["@ agent", *legend]), ""])


def map_text(grid: GridMap) -> str:
    """What ``read_map`` reads back as the same grid."""
    layout, symbols = grid.layout, _symbols(grid.layout.feature_names)
    lines = [f"gamma {grid.gamma!r}", *[f"slip {layout.slip!r}"] * bool(layout.slip)]
    lines += [f"observation {grid.observation}"] * (grid.observation != "index")
    lines += [*[f"sight {grid.sight}"] * (grid.sight is not None), "legend"]
    cells = np.array([*symbols, "#"], dtype=object)[layout.ground]
    for index, (symbol, name) in enumerate(zip(symbols, layout.feature_names, strict=True)):
        entry, own = f"{name} {float(grid.weights[index])!r}", layout.ground == index
        starts, others = own & layout.starts, own & ~layout.starts
        flag = " terminal" * (index in layout.terminal)
        lines.append(f"{symbol} {entry}{' start' if starts.any() and not others.any() else flag}")
        if starts.any() and others.any():
            cells[starts] = start = f"s{index}"
            lines.append(f"{start} {entry} start")
    width = max(map(len, cells.flat))
    rows = [" ".join(cell.ljust(width) for cell in row).rstrip() for row in cells]
    text = "\n".join([*lines, *["# wall"] * (layout.walls is not None), "grid", *rows, ""])
    try:
        names = parse_map(text_lines(text, ""), "").layout.feature_names
    except InputError:
        names = ()
    if names != layout.feature_names:
        raise InputError(
            f"A map cannot hold the feature names {layout.feature_names!r}. Use single words."
        )
    return text


def _symbols(names: tuple[str, ...]) -> list[str]:
    """Initials where they tell the features apart, and otherwise their indices."""
    initials = ["." if name in FLOOR_NAMES else name[0].upper() for name in names]
    if len(set(initials)) == len(names) and set(initials) <= {".", *string.ascii_uppercase}:
        return initials
    return [str(index) for index in range(len(names))]
