"""One moment of a replay as a picture, for a GIF and for the viewer."""

import numpy as np

from vav_envs.arrays import Image
from vav_envs.drawing import Canvas, beside, padded, stacked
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
from vav_eval.replay.data import ReplayData
from vav_eval.replay.reel import unpacked

_COLOURS, _DASHES = (VERMILION, BLUE), (0, 5)
_COLUMN, _GAP, _LABELS = 400, 16, 82
_CHART_HEIGHT, _HEADING = 76, 22
_MOST_CHARTS = 8


class Screen:
    def __init__(self, replay: ReplayData) -> None:
        self.replay, self._across = replay, across(replay)
        done, seen = charts(replay)
        columns = len(replay.takes) if replay.frames else 2
        self._width = columns * (_COLUMN + _GAP) - _GAP
        # Without frames, the plots take their place.
        plots = [] if replay.frames else [*done[1:4], *seen][:_MOST_CHARTS]
        self._plots = [self._chart(chart, _COLUMN) for chart in plots]
        self._total = self._chart(done[0], self._width)
        self._titles = [self._title(number) for number in range(len(replay.takes))]

    def image(self, index: int) -> Image:
        panels = [self._panel(number, index) for number in range(len(self.replay.takes))]
        plots = [self._with_cursor(plot, index) for plot in self._plots]
        rows = [beside(plots[first : first + 2], _GAP) for first in range(0, len(plots), 2)]
        parts = [beside(panels, _GAP), self._with_cursor(self._total, index), *rows]
        return padded(stacked([*parts, self._footer(index)], 4), 14)

    def _title(self, number: int) -> Image:
        canvas = Canvas(_COLUMN, 26)
        canvas.line([(2, 12), (28, 12)], _COLOURS[number], 3, dash=_DASHES[number])
        canvas.text(TITLES[number], (38, 12), 17, bold=True, middle=True)
        return canvas.image()

    def _panel(self, number: int, index: int) -> Image:
        replay, take = self.replay, self.replay.takes[number]
        status, ended = Canvas(_COLUMN, 24), index >= take.last
        colour, text = _COLOURS[number] if ended else INK, take_text(replay, take, index)
        status.text(text, (0, 12), 14, colour, bold=ended, middle=True, width=_COLUMN, max_lines=1)
        parts = [self._titles[number], status.image()]
        if film := replay.frames:
            zoom = _COLUMN / max(film.size)
            size = max(1, round(zoom * film.size[0])), max(1, round(zoom * film.size[1]))
            frame = unpacked(film.images[film.shots[number][min(index, take.last)]], size).copy()
            edge, colour = (5, ORANGE) if index == replay.turn else (1, RULE)
            frame[:edge] = frame[-edge:] = frame[:, :edge] = frame[:, -edge:] = colour
            parts.insert(1, frame)
        return stacked(parts, 2)

    def _chart(self, chart: Chart, width: int) -> Image:
        canvas, room = Canvas(width, _HEADING + _CHART_HEIGHT), (width - _LABELS - 2, _CHART_HEIGHT)
        canvas.text(chart.title, (_LABELS, 3), 13, MUTED, width=room[0], max_lines=1)
        canvas.rect((_LABELS, _HEADING, room[0] + 2, room[1]), PANEL)
        for height, label in chart.labels:
            at = _LABELS - 5, _HEADING + height * room[1]
            canvas.text(label, at, 11, MUTED, align="right", middle=True, width=at[0], max_lines=1)
        if self.replay.turn is not None:
            x = _LABELS + self._across[self.replay.turn] * room[0]
            canvas.rect((x - 1, _HEADING, 3, room[1]), ORANGE)
        for line, colour, dash in zip(chart.lines, _COLOURS, _DASHES, strict=False):
            if len(line):
                canvas.line(line * room + np.array([_LABELS, _HEADING]), colour, 2, dash=dash)
        return canvas.image()

    def _with_cursor(self, chart: Image, index: int) -> Image:
        image = chart.copy()
        image[_HEADING:, _LABELS + round(self._across[index] * (chart.shape[1] - _LABELS - 2))] = (
            INK
        )
        return image

    def _footer(self, index: int) -> Image:
        replay, canvas = self.replay, Canvas(self._width, 22)
        canvas.text(moment_text(replay, index), (self._width, 12), 13, align="right", middle=True)
        if replay.turn is not None:
            text = f"{turn_name(replay)}: step {replay.moments[replay.turn] + 1:,}"
            canvas.rect((2, 3, 3, 18), ORANGE)
            canvas.text(text, (12, 12), 13, bold=index == replay.turn, middle=True)
        return canvas.image()
