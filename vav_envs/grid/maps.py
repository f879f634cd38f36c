"""Map files: settings, a legend and a grid, as text or as a spreadsheet's CSV."""

import difflib
import math
import os
import re
from dataclasses import dataclass, field
from itertools import dropwhile, takewhile
from typing import Any, NamedTuple

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.errors import InputError, unknown
from vav_envs.files import VERSIONS, PathLike
from vav_envs.grid.layout import MOVES, RANDOM_GAMMA, GridLayout, check_slip
from vav_envs.grid.map_lines import Line, read_lines
from vav_envs.grid.observations import VIEWS
from vav_envs.tabular.limits import MAX_FEATURES, check_size
from vav_envs.weights import check_gamma

VERSION = VERSIONS["map"]

_SETTINGS = ("gamma", "slip", "observation", "sight", "version")
_MISTAKEN = ("discount", "noise", "horizon", "steps", "max steps", "time limit", "epsilon")
"""Names that people try for a setting."""
_FLAGS = ("start", "terminal")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?%?")


class GridMap(NamedTuple):
    layout: GridLayout
    weights: Floats
    gamma: float
    observation: str = "index"
    sight: int | None = None


@dataclass
class _Feature:
    index: int
    weight: float
    terminal: bool


@dataclass
class _Legend:
    features: dict[str, _Feature] = field(default_factory=dict)
    symbols: dict[str, _Feature] = field(default_factory=dict)
    starts: set[str] = field(default_factory=set)
    walls: set[str] = field(default_factory=set)


def read_map(path: PathLike) -> GridMap:
    if not isinstance(path, str | os.PathLike):
        raise InputError("map is the path of a file. To give the rows themselves, use cells.")
    return parse_map(read_lines(path), os.fspath(path))


def parse_map(lines: list[Line], source: str) -> GridMap:
    settings: dict[str, Any] = {}
    sections: dict[str, list[Line]] = {}
    current: list[Line] = []
    for line in lines:
        if (heading := line.heading()) in sections:
            raise line.error(f"there is a second {heading}. A file holds one map.")
        if heading:
            current = sections[heading] = []
        elif not sections and _is_title(line):
            continue
        elif (setting := _setting(line) or (None if sections else _view_setting(line))) is None:
            current.append(line)
        elif settings.setdefault(*setting) != setting[1]:
            raise line.error(f"{setting[0]} is set twice, to different values.")
    for heading in ("legend", "grid"):
        if not sections.get(heading):
            raise InputError(
                f'The map {source} has no {heading}. It needs a line "legend", above '
                'lines such as "G goal 50 terminal", and a line "grid", above the rows of symbols.'
            )
    legend = _read_legend(sections["legend"])
    _settle_hash(legend, sections["grid"])
    layout = _read_grid(sections["grid"], legend, settings.get("slip", 0.0))
    weights = np.array([feature.weight for feature in legend.features.values()])
    seeing = settings.get("observation", "index"), settings.get("sight")
    return GridMap(layout, weights, settings.get("gamma", RANDOM_GAMMA), *seeing)


def _setting(line: Line) -> tuple[str, float] | None:
    match = re.match(r"(gamma|slip|version)\b[\s:=]*", line.start().lower())
    if match is None:
        return None
    name, written = match[1], " ".join(line.words())[match.end(1) :].lstrip(" :=")
    value = _number(line, written.partition("#")[0].strip(), name)
    if name == "version":
        if value != VERSION:
            raise line.error(f"only version {VERSION} of the format is known. Try to upgrade.")
        return name, value
    try:
        return name, check_gamma(value) if name == "gamma" else check_slip(value)
    except InputError as error:
        raise line.error(str(error)) from None


def _view_setting(line: Line) -> tuple[str, Any] | None:
    """These count only above the legend, and only in full, since a title may begin so too."""
    text = line.start().partition("#")[0].strip()
    if match := re.fullmatch(r"sight[\s:=]+(\d{1,9})", text.lower()):
        return "sight", int(match[1])
    if match := re.fullmatch(r"observation[\s:=]+(\w+)", text.lower()):
        near = difflib.get_close_matches(match[1], VIEWS, cutoff=0.8)
        if near and match[1] not in VIEWS:
            raise line.error(str(unknown("observation", match[1], VIEWS)))
        return ("observation", match[1]) if near else None
    return None


def _is_title(line: Line) -> bool:
    """Above the first section. What may be a mistyped setting is refused, and never ignored."""
    text = line.start().partition("#")[0].strip().lower()
    if match := re.match(r"(gamma|slip|version)\b(.*)", text):
        is_prose = len(re.findall(r"[^\W\d_]{2,}", match[2])) > 1
        return is_prose and (match[1] == "version" or not re.search(r"\d", text))
    if _view_setting(line):
        return False
    if match := re.fullmatch(r"(\D*?)([\s:=]+)([-+]?[.,\d]+%?)", text):
        name, sign, value = match.groups()
        is_near = difflib.get_close_matches(name, _SETTINGS + _MISTAKEN, cutoff=0.75)
        if is_near or "=" in sign or re.fullmatch(r"[-+]?0?[.,]\d+|.*%", value):
            raise line.error(f"{unknown('setting', name, _SETTINGS)} Start a title with #.")
    return True


def _read_legend(lines: list[Line]) -> _Legend:
    legend = _Legend()
    for line in lines:
        symbol, *rest = line.words()
        if _is_wall(symbol, rest):
            if symbol != "#" and symbol in legend.symbols:
                raise line.error(f"the symbol {symbol!r} is in the legend twice.")
            legend.walls.add(symbol)
            continue
        if symbol.startswith("#") and (symbol != "#" or not any(map(_is_number, rest))):
            continue
        if symbol.lower() == "symbol" and not any(map(_is_number, rest)):
            continue
        rest = rest[: next((i for i, word in enumerate(rest) if i and word[0] == "#"), len(rest))]
        flags = set()
        while rest and rest[-1].lower() in _FLAGS:
            flags.add(rest.pop().lower())
        if len(rest) < 2:
            raise line.error(
                "a legend line is a symbol, a feature and a weight, and then perhaps start or "
                'terminal, as in "G goal 50 terminal". A wall has no weight: "# wall".'
            )
        if len(rest) > 2 and _is_number(rest[-2]):
            if not _is_number(rest[-1]):
                raise line.error(str(unknown("word after the weight", rest[-1], _FLAGS)))
            raise line.error(
                f"{rest[-2]} and {rest[-1]} could each be the weight. Write one number, with a "
                "decimal point and no thousands separator."
            )
        name, weight = " ".join(rest[:-1]), _number(line, rest[-1], "the weight")
        _add_symbol(legend, line, symbol, name, weight, flags)
    return legend


def _is_wall(symbol: str, rest: list[str]) -> bool:
    """With a weight, ``wall`` is only the name of a feature, whose cells can be entered."""
    words = [word.lower() for word in takewhile(lambda word: word[0] != "#", rest)]
    return words == ["wall"] and (symbol == "#" or not symbol.startswith("#"))


def _settle_hash(legend: _Legend, rows: list[Line]) -> None:
    """``# wall`` is a comment where ``#`` has another meaning, or is in no row."""
    used = (not _is_comment(row, legend) and "#" in "".join(row.words()) for row in rows)
    if "#" in legend.walls:
        legend.walls.remove("#")
        if "#" not in legend.symbols and any(used):
            legend.walls.add("#")


def _add_symbol(
    legend: _Legend, line: Line, symbol: str, name: str, weight: float, flags: set[str]
) -> None:
    if symbol in legend.symbols or symbol in legend.walls - {"#"}:
        raise line.error(f"the symbol {symbol!r} is in the legend twice.")
    if len(legend.symbols) == MAX_FEATURES:
        raise line.error(f"the legend has more than {MAX_FEATURES:,} symbols, which is the limit.")
    if len(flags) > 1:
        raise line.error(f"{symbol!r} cannot be both a start and terminal.")
    wanted = _Feature(len(legend.features), weight, "terminal" in flags)
    feature = legend.symbols[symbol] = legend.features.setdefault(name, wanted)
    if (feature.weight, feature.terminal) != (wanted.weight, wanted.terminal):
        raise line.error(
            f"the feature {name!r} is described differently above. Its symbols must agree on the "
            "weight, and on being terminal."
        )
    if "start" in flags:
        legend.starts.add(symbol)


def _read_grid(lines: list[Line], legend: _Legend, slip: float) -> GridLayout:
    known = [*legend.symbols, *sorted(legend.walls)]
    numbers = {symbol: number for number, symbol in enumerate(known)}
    packed = all(len(symbol) == 1 for symbol in numbers)
    # A data frame writes the symbol 1 as 1.0.
    numbers = {**{f"{s}.0": number for s, number in numbers.items() if s.isdigit()}, **numbers}
    lines = [line for line in lines if not _is_comment(line, legend)] or lines
    last = len(lines[-1].symbols(packed, lines[-1].margin()))
    lines = list(dropwhile(lambda line: _is_caption(line, known, packed, last), lines))
    margin = min(line.margin() for line in lines)
    rows: list[np.ndarray] = []
    for line in lines:
        symbols = line.symbols(packed, margin)
        if not rows:
            check_size("The map", len(lines) * len(symbols), len(MOVES), len(legend.features))
        row = [numbers.get(symbol, -1) for symbol in symbols]
        if -1 in row:
            position = row.index(-1)
            what = (
                f"the symbol {symbols[position]!r:.40} is not in"
                if symbols[position]
                else "an empty cell is not in"
            )
            column = line.column(position, packed, margin)
            raise line.error(f"{what} the legend ({' '.join(known[:30])}).", column)
        if rows and len(row) != len(rows[0]):
            raise line.error(
                f"the grid is ragged: this row has {len(row)} cells, but the first has "
                f"{len(rows[0])}.",
                line.column(min(len(row), len(rows[0])), packed, margin),
            )
        rows.append(np.array(row, dtype=np.int32))
    grid = np.stack(rows)
    may_start = [
        symbol in legend.starts if legend.starts else not feature.terminal
        for symbol, feature in legend.symbols.items()
    ]
    starts = np.array(may_start + [False] * len(legend.walls))[grid]
    if not starts.any():
        lack = "no cell has a symbol that is marked start" if legend.starts else "all is terminal"
        lack += " or wall" * bool(legend.walls and not legend.starts)
        raise lines[0].error(f"an episode has nowhere to start: {lack}.")
    walls = grid >= len(legend.symbols)
    grid[walls] = grid[starts][0]  # Any colour will do that is not terminal.
    cells = np.array([feature.index for feature in legend.symbols.values()], dtype=np.int32)[grid]
    terminal = tuple(feature.index for feature in legend.features.values() if feature.terminal)
    names = tuple(legend.features)
    return GridLayout(cells, names, terminal, starts, slip, walls if walls.any() else None)


def _is_caption(line: Line, known: list[str], packed: bool, width: int) -> bool:
    """Above the rows: words, and of another length. A row with a mistake must never be dropped."""
    symbols, text = line.symbols(packed, line.margin()), line.start().lower()
    if len(symbols) == width or (not packed and set(symbols) & set(known)):
        return False
    strange = set(filter(str.isalpha, text)) - {symbol.lower() for symbol in known}
    return len(strange) >= 3 and re.search(r"[^\W\d_]{3}", text) is not None


def _is_comment(line: Line, legend: _Legend) -> bool:
    """Among the rows, only ``#``, a space and a word: a row of walls must never be dropped."""
    match = re.match(r"# +([^\W\d_]{2,})", line.start())
    return match is not None and not {"#", match[1]} & {*legend.symbols, *legend.walls}


def _is_number(word: str) -> bool:
    return _NUMBER.fullmatch(_plain(word)) is not None


def _plain(word: str) -> str:
    return word.lower().replace("−", "-").replace("–", "-")


def _number(line: Line, word: str, what: str) -> float:
    plain = _plain(word)
    if not _is_number(word):
        raise line.error(f"{what} must be a number such as -0.5, but is {word!r:.40}.")
    separators = "," if line.delimiter in ("", ",") else "[.,]"
    if re.fullmatch(rf"[+-]?[1-9]\d{{0,2}}{separators}\d{{3}}", plain):
        raise line.error(
            f"{word} could have a decimal mark or a thousands separator. Leave the separator out, "
            "or add a fourth decimal."
        )
    value = float(plain.rstrip("%").replace(",", ".")) / (100 if plain.endswith("%") else 1)
    if not math.isfinite(value):
        raise line.error(f"{what} is too large: {word:.40}.")
    return value
