"""One description for every chart. It is drawn here as an image, and by a template in a page."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from vav_envs.arrays import Floats, Image
from vav_envs.drawing.canvas import Canvas
from vav_envs.drawing.compose import LegendEntry, Symbol, draw_symbol
from vav_envs.drawing.drawn import Box
from vav_envs.drawing.fonts import text_height, text_width
from vav_envs.drawing.palette import MUTED, PANEL, PAPER, Colour
from vav_envs.printing import shown

_GAP = 16


@dataclass(frozen=True)
class Axis:
    low: float
    """The value at the left, or at the bottom."""
    high: float
    ticks: Sequence[tuple[float, str]] = ()

    @classmethod
    def around(
        cls, values: Iterable[float], margin: float = 0.04, *, ticks: int = 6, whole: bool = False
    ) -> Self:
        """With about so many ticks at round numbers, which may have to be ``whole``."""
        finite = [value for value in values if math.isfinite(value)] or [0.0]
        low, high = min(finite), max(finite)
        room = margin * (high - low) or 0.1 * abs(high) or 1.0
        low, high = low - room, high + room
        if not ticks:
            return cls(low, high)
        gap = max(round_step((high - low) / ticks), whole)
        marked = (index * gap for index in range(math.ceil(low / gap), math.floor(high / gap) + 1))
        # Four digits would not tell 500.01 from 500.02.
        digits = max(4, math.ceil(math.log10(max(-low, high) / gap)) + 1)
        return cls(low, high, [(value, shown(value, digits)) for value in marked])

    def place(self, values: ArrayLike) -> Floats:
        """From 0 to 1. What lies beyond an end is put at that end."""
        return np.clip((np.asarray(values) - self.low) / (self.high - self.low), 0, 1)


@dataclass(frozen=True, eq=False)
class Series:
    symbol: Symbol
    """A line or a dashed one through the points, a ``square`` between each two, or else a mark at
    each."""
    points: ArrayLike
    """(n, 2). An infinite coordinate is the chart's edge."""
    colour: Colour
    label: str = ""
    """For the key."""
    size: float = 2
    """A line's width, or a mark's."""
    notes: Sequence[str] = ()
    """For each square or mark, what a page says under the pointer."""

    @classmethod
    def upright(cls, symbol: Symbol, x: float, colour: Colour, label: str = "") -> Self:
        """A line from the bottom to the top."""
        return cls(symbol, [(x, -math.inf), (x, math.inf)], colour, label)

    @classmethod
    def band(cls, low: float, high: float, colour: Colour, label: str = "") -> Self:
        return cls("square", [(low, -math.inf), (high, math.inf)], colour, label)


@dataclass(frozen=True, eq=False)
class Chart:
    x: Axis
    y: Axis
    series: Sequence[Series]
    """From the back to the front."""
    title: str = ""
    """Above it: what its height stands for."""
    caption: str = ""
    """Below it: what its width stands for."""

    @property
    def key(self) -> list[LegendEntry]:
        named = (each for each in self.series if each.label)
        return list(dict.fromkeys(LegendEntry(e.label, e.symbol, e.colour) for e in named))

    def placed(self, series: Series) -> Floats:
        """(n, 2) in the unit square, with y down. For squares (n, 4): corner, width and height."""
        points = np.reshape(series.points, (-1, 2))
        x, y = points[~np.isnan(points).any(axis=1)].T
        places = np.column_stack([self.x.place(x), 1 - self.y.place(y)])
        if series.symbol != "square":
            return places
        return np.hstack([np.minimum(places[::2], places[1::2]), abs(places[::2] - places[1::2])])

    def room(self, least: int, width: float, size: float) -> tuple[int, int]:
        """The height at which no two labels of this width meet, and how far they reach past it."""
        if not self.y.ticks:
            return least, 0
        tallest = max(text_height(label, width, size) for _, label in self.y.ticks)
        levels = np.sort(self.y.place([value for value, _ in self.y.ticks]))
        height = max(least, math.ceil(tallest / min(np.diff(levels), default=1)))
        return height, max(0, math.ceil(tallest / 2 - min(levels[0], 1 - levels[-1]) * height))


def round_step(least: float) -> float:
    """The first of 1, 2, 5, 10, 20 and so on, at any scale, that is as large."""
    unit = 10.0 ** math.floor(math.log10(least))
    return next(each * unit for each in (1, 2, 5, 10) if each * unit >= least)


def label_room(charts: Iterable[Chart], size: float, most: int) -> int:
    """The width to leave for the labels at their left. Longer ones are wrapped."""
    widths = (text_width(label, size) + 7 for chart in charts for _, label in chart.y.ticks)
    return math.ceil(min(most, max(widths, default=0)))


def draw_charts(
    charts: Sequence[Chart], width: int, height: int, left: int = 0, size: float = 11
) -> tuple[Image, list[Box]]:
    """Level charts in a row, and the area of each. Those with labels get ``left`` for them."""
    gutters = [left * bool(chart.y.ticks) for chart in charts]
    across = (width - sum(gutters) + _GAP) // len(charts) - _GAP
    height, margin = np.max([each.room(height, left - 6, size) for each in charts], 0).tolist()

    def room(texts: Iterable[str]) -> int:
        heights = (4 + text_height(text, across, size + 2) for text in texts if text)
        return math.ceil(max(heights, default=0))

    top, ruler = room(c.title for c in charts), room("0" for c in charts if c.x.ticks)
    bottom = top + height + 2 * margin
    canvas, areas = Canvas(width, bottom + ruler + room(c.caption for c in charts)), list[Box]()
    for index, chart in enumerate(charts):
        x = sum(gutters[: index + 1]) + index * (across + _GAP)
        areas.append(Box(x, top, across, bottom - top))
        canvas.rect(areas[-1], PANEL)
        canvas.text(chart.title, (x, 3), size + 2, MUTED, width=across)
        below = x + across / 2, bottom + ruler
        canvas.text(chart.caption, below, size + 2, MUTED, align="centre", width=across)
        inner = Box(x + 1, top + margin, across - 2, height)
        _draw_ticks(canvas, chart, inner, margin, left - 6, size)
        for series in chart.series:
            _draw_series(canvas, series, chart.placed(series), inner)
    return canvas.image(), areas


def _draw_ticks(
    canvas: Canvas, chart: Chart, area: Box, margin: int, room: int, size: float
) -> None:
    for value, label in chart.y.ticks:
        y = area.top + area.height * (1 - float(chart.y.place(value)))
        canvas.rect((area.left, y - 0.5, area.width, 1), PAPER)
        canvas.text(label, (area.left - 6, y), size, MUTED, align="right", middle=True, width=room)
    free = area.left
    for value, label in chart.x.ticks:
        x, length = area.left + area.width * float(chart.x.place(value)), text_width(label, size)
        canvas.rect((x - 0.5, area.top, 1, area.height), PAPER)
        left = min(max(x - length / 2, area.left), area.left + area.width - length)
        if left >= free:
            canvas.text(label, (left, area.top + area.height + margin + 3), size, MUTED)
            free = left + length + size


def _draw_series(canvas: Canvas, series: Series, places: Floats, area: Box) -> None:
    if series.symbol == "square":
        for x, y, width, height in places * np.tile(area[2:], 2):
            canvas.rect((area.left + x, area.top + y, max(width, 1), height), series.colour)
        return
    points = area[:2] + places * area[2:]
    if series.symbol not in ("line", "dashed"):
        for x, y in points:
            draw_symbol(canvas, LegendEntry("", series.symbol, series.colour), (x, y), series.size)
    elif len(points):
        canvas.line(points, series.colour, series.size, dash=5 * (series.symbol == "dashed"))
