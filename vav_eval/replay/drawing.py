"""One moment of a replay as a picture, for a file and for the viewer."""

import math
from functools import cached_property

import numpy as np

from vav_envs.arrays import Image
from vav_envs.drawing import Canvas, beside, padded, stacked
from vav_envs.drawing.compose import barred
from vav_envs.drawing.drawn import Box, Pixels, drawn
from vav_envs.drawing.fonts import text_height, text_width
from vav_envs.drawing.palette import BLUE, INK, MUTED, ORANGE, PANEL, RULE, VERMILION
from vav_eval.replay.charts import (
    TITLES,
    Chart,
    across,
    charts,
    moment_text,
    take_text,
    turn_name,
)
from vav_eval.replay.data import Film, ReplayData
from vav_eval.replay.reel import unpacked

_COLOURS, _DASHES = (VERMILION, BLUE), (0, 5)
_COLUMN, _GAP = 400, 16
_LABELS = 52, 150
"""The least and the most room beside a plot."""
_CHART_HEIGHT = 76
_MOST_CHARTS = 8


def plot_room(chart: Chart, width: float, size: float) -> tuple[int, int]:
    """The height at which no two labels meet, and how far the outer ones reach past that."""
    tallest = max(text_height(label, width, size) for _, label in chart.labels)
    closest = min(np.diff(sorted(level for level, _ in chart.labels)), default=1)
    height = max(_CHART_HEIGHT, math.ceil(tallest / closest))
    return height, max(0, math.ceil(tallest / 2 - 0.08 * height - 2))


class Screen:
    """A ``sharp`` one keeps the frames at their full size, to be drawn again."""

    def __init__(self, replay: ReplayData, *, sharp: bool = False) -> None:
        self.replay, self._across, self._sharp = replay, across(replay), sharp
        done, seen = charts(replay)
        columns = len(replay.takes) if replay.frames else 2
        self._width = columns * (_COLUMN + _GAP) - _GAP
        # Without frames, the plots take their place.
        plots = [] if replay.frames else [*done[1:4], *seen][:_MOST_CHARTS]
        ticks = [label for chart in (done[0], *plots) for _, label in chart.labels]
        self._left = int(np.clip(max(text_width(tick, 11) for tick in ticks) + 7, *_LABELS))
        self._rows = [self._row([done[0]], self._width)]
        self._rows += [self._row(plots[k : k + 2], _COLUMN) for k in range(0, len(plots), 2)]
        self._titles = [self._title(number) for number in range(len(replay.takes))]

    def image(self, index: int, *, cursor: bool = True) -> Image:
        """Without a ``cursor``, the foot says what the plots span."""
        panels = [self._panel(number, index) for number in range(len(self.replay.takes))]
        rows = [
            beside([self._with_cursor(each, top, index) if cursor else each for each in row], _GAP)
            for row, top in self._rows
        ]
        return padded(stacked([beside(panels, _GAP), *rows, self._footer(index, cursor)], 4), 14)

    def _title(self, number: int) -> Image:
        canvas = Canvas(_COLUMN, 26)
        canvas.line([(2, 12), (28, 12)], _COLOURS[number], 3, dash=_DASHES[number])
        canvas.text(TITLES[number], (38, 12), 17, bold=True, middle=True)
        return canvas.image()

    @cached_property
    def _status_height(self) -> float:
        """The most that any moment needs, so that nothing jumps."""
        return 5 + max(
            text_height(take_text(self.replay, take, index), _COLUMN, 14, index == take.last)
            for take in self.replay.takes
            for index in range(take.last + 1)
        )

    def _panel(self, number: int, index: int) -> Image:
        replay, take = self.replay, self.replay.takes[number]
        status, ended = Canvas(_COLUMN, self._status_height), index >= take.last
        colour, text = _COLOURS[number] if ended else INK, take_text(replay, take, index)
        status.text(text, (0, 2.5), 14, colour, bold=ended, width=_COLUMN)
        parts = [self._titles[number], status.image()]
        if film := replay.frames:
            frame = self._frame(film, film.shots[number][min(index, take.last)])
            height, width = frame.shape[:2]
            edge, colour = (5, ORANGE) if index == replay.turn else (1, RULE)
            border = [(0, y, width, edge) for y in (0, height - edge)]
            border += [(x, 0, edge, height) for x in (0, width - edge)]
            parts.insert(1, barred(frame, border, colour))
        return stacked(parts, 2)

    def _frame(self, film: Film, shot: int) -> Image:
        zoom = _COLUMN / max(film.size)
        size = max(1, round(zoom * film.size[0])), max(1, round(zoom * film.size[1]))
        frame = unpacked(film.images[shot], size)
        if not self._sharp:
            return frame
        return drawn(frame, [Pixels(Box(0, 0, *size), unpacked(film.images[shot], film.size))])

    def _row(self, row: list[Chart], width: int) -> tuple[list[Image], int]:
        """Level plots, and where they begin under their titles."""
        top = 4 + math.ceil(max(text_height(chart.title, width - self._left, 13) for chart in row))
        height, margin = np.max([plot_room(chart, self._left - 6, 11) for chart in row], 0).tolist()
        return [self._chart(chart, width, top, height, margin) for chart in row], top

    def _chart(self, chart: Chart, width: int, top: int, height: int, margin: int) -> Image:
        left, room = self._left, (width - self._left - 2, height)
        canvas = Canvas(width, top + height + 2 * margin)
        canvas.text(chart.title, (left, 3), 13, MUTED, width=width - left)
        canvas.rect((left, top, room[0] + 2, height + 2 * margin), PANEL)
        for level, label in chart.labels:
            at = left - 5, top + margin + level * height
            canvas.text(label, at, 11, MUTED, align="right", middle=True, width=left - 6)
        if self.replay.turn is not None:
            x = left + self._across[self.replay.turn] * room[0]
            canvas.rect((x - 1, top, 3, height + 2 * margin), ORANGE)
        for line, colour, dash in zip(chart.lines, _COLOURS, _DASHES, strict=False):
            if len(line):
                canvas.line(line * room + np.array([left, top + margin]), colour, 2, dash=dash)
        return canvas.image()

    def _with_cursor(self, chart: Image, top: int, index: int) -> Image:
        x = self._left + round(self._across[index] * (chart.shape[1] - self._left - 2))
        return barred(chart, [(x, top, 1, len(chart) - top)], INK)

    def _footer(self, index: int, cursor: bool) -> Image:
        replay, canvas = self.replay, Canvas(self._width, 22)
        now = moment_text(replay, index) if cursor else f"steps 1 to {replay.moments[-1]:,}"
        canvas.text(now, (self._width, 12), 13, align="right", middle=True)
        if replay.turn is not None:
            text = f"{turn_name(replay)}: step {replay.moments[replay.turn] + 1:,}"
            room, bold = self._width - text_width(now, 13) - 24, index == replay.turn
            canvas.rect((2, 3, 3, 18), ORANGE)
            canvas.text(text, (12, 12), 13, bold=bold, middle=True, width=room, max_lines=1)
        return canvas.image()
