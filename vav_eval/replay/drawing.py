"""One moment of a replay as a picture, for a file and for the viewer."""

from functools import cached_property

from vav_envs.arrays import Image
from vav_envs.drawing import Canvas, beside, padded, stacked
from vav_envs.drawing.charts import draw_charts, label_room
from vav_envs.drawing.compose import barred
from vav_envs.drawing.drawn import Box, Pixels, drawn
from vav_envs.drawing.fonts import text_height, text_width
from vav_envs.drawing.palette import INK, ORANGE, RULE
from vav_eval.replay.charts import TAKES, across, charts, moment_text, take_text, turn_name
from vav_eval.replay.data import Film, ReplayData
from vav_eval.replay.reel import unpacked

_COLUMN, _GAP = 400, 16
_WIDEST_LABEL = 150
_CHART_HEIGHT = 76
_MOST_CHARTS = 8


class Screen:
    """A ``sharp`` one keeps the frames at their full size, to be drawn again."""

    def __init__(self, replay: ReplayData, *, sharp: bool = False) -> None:
        self.replay, self._across, self._sharp = replay, across(replay), sharp
        done, seen = charts(replay)
        columns = len(replay.takes) if replay.frames else 2
        self._width = columns * (_COLUMN + _GAP) - _GAP
        # Without frames, the plots take their place.
        plots = [] if replay.frames else [*done[1:4], *seen][:_MOST_CHARTS]
        left = max(52, label_room((done[0], *plots), 11, _WIDEST_LABEL))
        self._rows = [
            draw_charts(row, _COLUMN if plots[-1:] == row else self._width, _CHART_HEIGHT, left)
            for row in (done[:1], *(plots[k : k + 2] for k in range(0, len(plots), 2)))
        ]
        self._titles = [self._title(number) for number in range(len(replay.takes))]

    def image(self, index: int, *, cursor: bool = True) -> Image:
        """Without a ``cursor``, the foot says what the plots span."""
        panels = [self._panel(number, index) for number in range(len(self.replay.takes))]
        rows = [self._with_cursor(*row, index) if cursor else row[0] for row in self._rows]
        return padded(stacked([beside(panels, _GAP), *rows, self._footer(index, cursor)], 4), 14)

    def _title(self, number: int) -> Image:
        canvas, (symbol, colour) = Canvas(_COLUMN, 26), TAKES[number]
        canvas.line([(2, 12), (28, 12)], colour, 3, dash=5 * (symbol == "dashed"))
        canvas.text(self.replay.labels[number], (38, 12), 17, bold=True, middle=True)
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
        colour, text = TAKES[number][1] if ended else INK, take_text(replay, take, index)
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

    def _with_cursor(self, row: Image, areas: list[Box], index: int) -> Image:
        now = self._across[index]
        bars = [(x + 1 + round(now * (width - 3)), y, 1, height) for x, y, width, height in areas]
        return barred(row, bars, INK)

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
