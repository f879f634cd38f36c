"""The lines of a map file, alike for text and for CSV, each able to say where it is."""

import csv
import io
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from vav_envs.errors import InputError
from vav_envs.files import PathLike, decode_text, read_bytes

MAX_MAP_BYTES = 32 * 2**20
MAX_MAP_LINES = 200_000

_DELIMITERS = "\t;,|"


@dataclass(frozen=True, slots=True)
class Line:
    source: str
    number: int
    content: str | list[str]
    """The text, or a spreadsheet's cells without the empty ones at the end."""
    delimiter: str = ""

    def words(self) -> list[str]:
        if isinstance(self.content, str):
            return self.content.split()
        return [cell for cell in self.content if cell]

    def start(self) -> str:
        """Enough of the line to tell what kind it is."""
        if isinstance(self.content, str):
            return self.content.strip()[:200]
        return " ".join(islice(filter(None, self.content), 20))[:200]

    def heading(self) -> str:
        word = self.start().lower().strip("[]: ")
        return word if word in ("legend", "grid") else ""

    def margin(self) -> int:
        """The empty columns of a spreadsheet before the first cell."""
        if isinstance(self.content, str):
            return 0
        return next(index for index, cell in enumerate(self.content) if cell)

    def symbols(self, packed: bool, margin: int) -> list[str]:
        """A row of the grid. ``packed`` symbols are single characters, and need no spaces."""
        if isinstance(self.content, str):
            return list("".join(self.content.split())) if packed else self.content.split()
        cells = self.content[margin:]
        return list("".join(cells[0].split())) if packed and len(cells) == 1 else cells

    def column(self, position: int, packed: bool, margin: int) -> int:
        """Where a symbol of the row is, or would be, counting from 1 as editors do."""
        if isinstance(self.content, list):
            return margin + position + 1
        found = islice(re.finditer(r"\S" if packed else r"\S+", self.content), position, None)
        return next((match.start() for match in found), len(self.content.rstrip())) + 1

    def error(self, problem: str, column: int | None = None) -> InputError:
        where = f"line {self.number}" + (f", column {column}" if column else "")
        return InputError(f"In the map {self.source}, {where}: {problem}")


def read_lines(path: PathLike) -> list[Line]:
    """The lines that are not blank."""
    source = os.fspath(path)
    text = re.sub(r"\r\n?", "\n", decode_text(read_bytes(path, "map", MAX_MAP_BYTES), source))
    if text.count("\n") > MAX_MAP_LINES:
        raise InputError(f"The map {source} has more than {MAX_MAP_LINES:,} lines, the limit.")
    if Path(source).suffix.lower() in (".csv", ".tsv"):
        for delimiter in _DELIMITERS:
            if _splits_legend(_rows(source, text, delimiter)):
                return list(_rows(source, text, delimiter))
    return text_lines(text, source)


def text_lines(text: str, source: str) -> list[Line]:
    numbered = enumerate(text.split("\n"), start=1)
    return [Line(source, number, line) for number, line in numbered if line.strip()]


def _rows(source: str, text: str, delimiter: str) -> Iterator[Line]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield Line(source, reader.line_num, cells, delimiter)
    except csv.Error as error:
        raise Line(source, reader.line_num, "").error(f"this is not valid CSV ({error}).") from None


def _splits_legend(rows: Iterator[Line]) -> bool:
    """With the right delimiter, a legend line has a symbol, a feature and a weight."""
    for line in rows:
        if line.heading() == "legend":
            entries = (entry for entry in islice(rows, 20) if not entry.start().startswith("# "))
            return any(len(entry.words()) >= 3 for entry in islice(entries, 2))
    return False
