"""Preferences from a CSV file."""

import csv
import io
import re
import unicodedata
from contextlib import suppress
from pathlib import Path

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.errors import InputError
from vav_envs.files import decode_text
from vav_envs.trajectory import Trajectory
from vav_eval.elicitation.log_sides import LARGEST_FEATURE
from vav_eval.elicitation.preferences import MAX_ANSWERS, MAX_FEATURES, Preference, Preferences
from vav_eval.text import listed

_WORDS = {"first": 1, "second": -1, "equal": 0, "about equal": 0}
_SIDES = ("first", "second")
_HEADER_WITHIN = 20
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?")
_TOTAL = re.compile(r"(grand )?(totals?|sum|average|mean):?")
_THOUSANDS = re.compile(r"[+−-]?[1-9]\d{0,2}[.,]\d{3}")

Row = tuple[int, list[str]]
"""A line's number, and its cells."""


def parse_csv(data: bytes, path: Path) -> Preferences:
    """One answer to a row: ``first_<feature>`` and ``second_<feature>`` columns, and ``choice``."""
    text = decode_text(data, path)
    try:
        header, rows, separator = _split(text)
        names, columns = _columns(header)
        if not rows:
            raise ValueError("it has no answers under its header")
        if len(rows) > MAX_ANSWERS:
            raise ValueError(f"it has {len(rows):,} answers, and the limit is {MAX_ANSWERS:,}")
        for line, cells in rows:
            if any("\n" in cell and cell.count(separator) >= len(header) - 1 for cell in cells):
                raise ValueError(
                    f"a quotation mark above line {line} is not closed, and so hides the rows "
                    "after it. Close it or delete it"
                )
            if len(cells) <= max(columns) or any(cells[len(header) :]):
                raise ValueError(
                    f"line {line} has {len(cells)} cells, where the header has {len(header)}"
                )
        features = [(line, [cells[i] for i in columns[:-1]]) for line, cells in rows]
        numbers = _numbers(features, separator)
        choices = _choices([(line, cells[columns[-1]]) for line, cells in rows])
        _check_not_totals(rows[-1], np.column_stack([numbers, choices]))
    except (ValueError, csv.Error) as error:
        raise InputError(f"Cannot read {path}: {error}.") from None
    sides = numbers.reshape(len(rows), 2, len(names))
    answers = (
        Preference(Trajectory(first), Trajectory(second), choice)
        for (first, second), choice in zip(sides, choices, strict=True)
    )
    return Preferences(tuple(answers), names)


def column_key(name: str) -> str:
    """A name with its letter case, accents' form and word separators evened out."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFC", name).strip().lower())


def _split(text: str) -> tuple[list[str], list[Row], str]:
    """The header, the rows, and their separator: whichever finds the most known columns."""

    def known(cells: list[str]) -> tuple[int, int]:
        starts = [column_key(cell).partition("_")[0] for cell in cells]
        return sum(start in (*_SIDES, "choice") for start in starts), len(cells)

    lines = io.StringIO(text, newline=None).readlines()
    filled = [index for index, line in enumerate(lines) if line.strip()][:_HEADER_WITHIN]
    if not filled:
        raise ValueError("it is empty")
    top, separator = max(
        ((index, separator) for index in filled for separator in ",;\t|"),
        key=lambda at: known(next(csv.reader([lines[at[0]]], delimiter=at[1]))),
    )
    reader = csv.reader(lines[top:], delimiter=separator, skipinitialspace=True)
    (_, header), *rows = [(top + reader.line_num, [c.strip() for c in row]) for row in reader]
    rows = [
        (line, cells)
        for line, cells in rows
        if any(cells) and cells != header and not (cells[0].startswith("#") and len(cells) < 3)
    ]
    return header, rows, separator


def _columns(header: list[str]) -> tuple[tuple[str, ...], list[int]]:
    """The features' names; and where each side's features are, and then the choice."""
    keys = [column_key(cell) for cell in header]
    parts = [key.partition("_") for key in keys]
    names = tuple(dict.fromkeys(name for side, _, name in parts if side in _SIDES and name))
    wanted = [f"{side}_{name}" for side in _SIDES for name in names or ["<feature>"]] + ["choice"]
    if len(names) > MAX_FEATURES:
        raise ValueError(f"it has {len(names):,} features, and the limit is {MAX_FEATURES}")
    if missing := [key for key in wanted if key not in keys]:
        found = ", ".join(cell[:40] for cell in header[:30])
        raise ValueError(f"it needs the columns {listed(missing)}, and has these: {found}")
    if repeated := [key for key in wanted if keys.count(key) > 1]:
        raise ValueError(f"it has more than one column named {listed(repeated)}")
    return names, [keys.index(key) for key in wanted]


def _numbers(rows: list[Row], separator: str) -> Floats:
    cells = [cell for _, row in rows for cell in row]
    # 1,234 may be a thousand or about one. Only another number in the file can say which.
    decimal_comma = any("," in cell and not _THOUSANDS.fullmatch(cell) for cell in cells)
    decimal_comma &= not any("." in cell for cell in cells)
    # So may 1.234, except between commas: where it means a thousand, cells are split otherwise.
    decimal_point = separator == "," or any(
        "." in cell and not _THOUSANDS.fullmatch(cell) for cell in cells
    )
    if decimal_point and re.fullmatch(r"[0-9.eE+-]*", "".join(cells)):
        with suppress(ValueError):  # All at once. If one is wrong, the slow way names it.
            if (abs(numbers := np.array(cells, float)) <= LARGEST_FEATURE).all():
                return numbers.reshape(len(rows), -1)

    def read(line: int, cell: str) -> float:
        if _THOUSANDS.fullmatch(cell) and not (decimal_point if "." in cell else decimal_comma):
            raise ValueError(
                f"line {line} has {cell}, which could have a decimal mark or a thousands "
                "separator. Leave the separator out, or add a fourth decimal"
            )
        plain = _plain(cell.replace(",", ".") if decimal_comma else cell)
        if not (_NUMBER.fullmatch(plain) and abs(float(plain)) <= LARGEST_FEATURE):
            raise ValueError(
                f"line {line} has {cell[:40]!r} for a feature. Write a finite number such as "
                "1234.5, with no thousands separator"
            )
        return float(plain)

    return np.array([[read(line, cell) for cell in row] for line, row in rows])


def _choices(cells: list[tuple[int, str]]) -> list[int]:
    choices, codes = [], set()
    for line, cell in cells:
        plain = _plain(cell).replace(",", ".")
        if _NUMBER.fullmatch(plain) and float(plain) in (1, -1, 0):
            choices.append(int(float(plain)))
            codes.add(choices[-1])
        elif plain in _WORDS:
            choices.append(_WORDS[plain])
        else:
            raise ValueError(
                f"line {line} has the choice {cell[:40]!r}. Write first, second or equal "
                "(or 1, -1 or 0)"
            )
    if 0 in codes and -1 not in codes:
        raise ValueError(
            "its choices include 0 but never -1, so 0 could mean the first, the second or about "
            "equal. Write them as first, second or equal"
        )
    return choices


def _check_not_totals(last: Row, table: Floats) -> None:
    """Choices of 1, -1 and 0 may add up to one of those, so a row of totals can look valid."""
    line, cells = last
    labels = [cell for cell in cells if _TOTAL.fullmatch(cell.lower())]
    adds_up = (
        len(table) > 3
        and table[-1, :-1].any()
        and np.allclose(table[:-1].sum(0), table[-1], atol=0)
    )
    if labels or adds_up:
        raise ValueError(
            f"line {line} looks like a row of totals. Delete it, or if it is an answer, move it up"
        )


def _plain(cell: str) -> str:
    return cell.lower().replace("−", "-")
