"""A figure is pictures and words kept apart, so that a page can reflow what an image fixes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vav_envs.arrays import Image
from vav_envs.drawing import Canvas, LegendEntry, beside, legend, padded, paragraph, stacked
from vav_envs.drawing.fonts import text_height, text_width
from vav_envs.drawing.palette import MUTED, PANEL, RULE
from vav_envs.printing import shown

VERDICT_MARKS = {"pass": True, "fail": False}
"""A tick, a cross, and for any other verdict neither."""

_NARROWEST = 620
_ROOM = (1220, 560)
"""What a slide leaves for pictures and a table."""
_GAP = 24
_TABLE_ROWS = 12
_ROW_HEIGHT = 28
_WIDEST_CELLS = 460, 170
"""Of words, and of numbers under a long heading."""


@dataclass(frozen=True)
class Remark:
    text: str
    right: bool | None = None
    """Whether it carries a tick or a cross."""


@dataclass(frozen=True, eq=False)
class Panel:
    title: str
    image: Image
    remarks: tuple[Remark, ...] = ()


@dataclass(frozen=True)
class Table:
    header: tuple[str, ...]
    rows: Sequence[Sequence[str | float]]
    marks: Sequence[bool | None] = ()
    """A tick or a cross for each row, if any has one."""
    omitted: int = 0
    """How many more rows there were."""
    links: Sequence[str | None] = ()
    """Where the first cell of each row leads, in a page."""

    @property
    def numeric(self) -> list[bool]:
        return [
            not all(isinstance(x, str) for x in column) for column in zip(*self.rows, strict=True)
        ]


@dataclass(frozen=True, eq=False)
class Figure:
    title: str
    text: str = ""
    panels: Sequence[Panel] = ()
    key: Sequence[LegendEntry] = ()
    table: Table | None = None
    remarks: Sequence[Remark] = ()


def draw_figure(figure: Figure, *, per_row: int | None = None) -> Image:
    """The whole figure as one image."""
    panels = [_draw_panel(panel, figure.panels) for panel in figure.panels]
    per_row = per_row or _best_per_row(panels)
    rows = [beside(panels[i : i + per_row], _GAP) for i in range(0, len(panels), per_row)]
    table = None if figure.table is None or not figure.table.rows else _draw_table(figure.table)
    if table is not None and len(rows) == 1 and _fits_beside(rows[0], table):
        rows, table = [beside([rows[0], table], 2 * _GAP, middle=True)], None
    below = [] if table is None else [table]
    width = max([_NARROWEST, *(part.shape[1] for part in (*rows, *below))])
    parts = [paragraph(figure.title, width, 22, bold=True)] if figure.title else []
    if figure.text:
        parts.append(paragraph(figure.text, width, 16, MUTED))
    parts += rows
    if figure.key:
        parts.append(legend(figure.key, width))
    parts += below + [_draw_remark(remark, width, 17) for remark in figure.remarks]
    return padded(stacked(parts, 10), 20)


def _best_per_row(panels: Sequence[Image]) -> int:
    """The fewest rows among those that would be largest on a slide."""
    if not panels:
        return 1
    height, width = np.max([panel.shape[:2] for panel in panels], axis=0)

    def scale(count: int) -> float:
        return _scale(count * (width + _GAP), math.ceil(len(panels) / count) * height)

    return max(range(len(panels), min(len(panels), 2) - 1, -1), key=scale)


def _fits_beside(row: Image, table: Image) -> bool:
    across = _scale(row.shape[1] + 2 * _GAP + table.shape[1], max(len(row), len(table)))
    return across >= _scale(max(row.shape[1], table.shape[1]), len(row) + len(table))


def _scale(width: float, height: float) -> float:
    return min(1, _ROOM[0] / width, _ROOM[1] / height)


def _draw_panel(panel: Panel, row: Sequence[Panel]) -> Image:
    width = _panel_width(panel)
    parts = [panel.image, *(_draw_remark(remark, width, 15) for remark in panel.remarks)]
    if any(other.title for other in row):
        # Titles take equal room, so that the pictures under them are level.
        height = max(text_height(other.title, _panel_width(other), 17, True) for other in row)
        title = Canvas(width, height + 1)
        title.text(panel.title, (0, 0), 17, bold=True, width=width)
        parts.insert(0, title.image())
    return stacked(parts, 5)


def _panel_width(panel: Panel) -> int:
    return max(panel.image.shape[1], 240)


def _draw_remark(remark: Remark, width: int, size: int) -> Image:
    if remark.right is None:
        return paragraph(remark.text, width, size)
    badge = Canvas(1.4 * size, 1.4 * size)
    badge.mark((0.7 * size, 0.7 * size), 0.58 * size, remark.right)
    return beside([badge.image(), paragraph(remark.text, width - 2 * size, size)], 7)


def _draw_table(table: Table) -> Image:
    rows = [table.header, *([shown(x) for x in row] for row in table.rows[:_TABLE_ROWS])]
    needed = (
        max(text_width(text, 15, bold=not i) for i, text in enumerate(column))
        for column in zip(*rows, strict=True)
    )
    widths = [26 + min(_WIDEST_CELLS[k], x) for k, x in zip(table.numeric, needed, strict=True)]
    indent = 26 * bool(table.marks)
    omitted = table.omitted + len(table.rows[_TABLE_ROWS:])
    line = text_height("", 1, 15)
    heights = [
        _ROW_HEIGHT
        - line
        + max(text_height(x, w - 20, 15, not i) for x, w in zip(row, widths, strict=True))
        for i, row in enumerate(rows)
    ]
    canvas = Canvas(
        max(indent + sum(widths), 160 * bool(omitted)),
        sum(heights) + _ROW_HEIGHT * bool(omitted) + 1,
    )
    canvas.rect((0, 0, canvas.width, heights[0]), PANEL)
    top = 0.0
    for index, (row, height) in enumerate(zip(rows, heights, strict=True)):
        x, y = indent + 10.0, top + (_ROW_HEIGHT - line) / 2
        canvas.rect((0, top + height, canvas.width, 0.7), RULE)
        if index and table.marks and (mark := table.marks[index - 1]) is not None:
            canvas.mark((16, top + _ROW_HEIGHT / 2), 8, mark)
        for text, width, numeric in zip(row, widths, table.numeric, strict=True):
            at = x + numeric * (width - 22), y
            canvas.text(
                text, at, 15, bold=not index, align="right" if numeric else "left", width=width - 20
            )
            x += width
        top += height
    if omitted:
        canvas.text(f"and {omitted:,} more", (10, top + 5), 14, MUTED)
    return canvas.image()
