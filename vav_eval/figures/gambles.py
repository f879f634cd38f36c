"""The two worlds of ``omnipotent``, in which each state can stay or gamble."""

from collections.abc import Sequence

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.drawing import Canvas, LegendEntry
from vav_envs.drawing.fonts import text_height, text_width
from vav_envs.drawing.palette import FIRST, INK, MUTED, PANEL, SECOND
from vav_envs.trajectory import Trajectory
from vav_eval.figures.figure import Figure, Panel
from vav_eval.figures.sides import SIDE_NAMES
from vav_eval.world import World
from vav_eval.world.gambles import STAY, outcome_name, outcome_vectors

_TITLES = (
    "The world of poor odds: the tester would stay",
    "The world of good odds: the tester would gamble",
)
_STATES = 8
_PILL_WIDTHS = 132, 230
_LOOP, _STEM, _FAN = 42, 156, 74


class _Chart:
    """A row for each state, with pills as large as the names need. The last two are the ends."""

    def __init__(self, names: list[str], rows: int) -> None:
        self._ends = f"best: {names[-2]}", f"worst: {names[-1]}"
        texts = [*names[:-2], *self._ends]
        self._wide = float(np.clip(max(text_width(x, 14) for x in texts) + 17, *_PILL_WIDTHS))
        self._tall = max(40, 8 + max(text_height(x, self._wide - 16, 14) for x in texts))
        self.row, self._fork = self._tall + 24, _LOOP + self._wide + _STEM
        self.canvas = Canvas(self._fork + _FAN + self._wide + 4, self.row * max(2, rows))

    def state(self, y: float, name: str) -> None:
        self._pill(_LOOP, y, name)

    def ends(self) -> None:
        for end, text in enumerate(self._ends):
            self._pill(self._fork + _FAN, self._level(end), text)

    def stay(self, y: float) -> None:
        turn = np.linspace(0.75, 2 * np.pi - 0.75, 40)
        loop = np.column_stack([_LOOP - 15 + 20 * np.cos(turn), y + 16 * np.sin(turn)])
        self.canvas.arrow(loop, FIRST, 2.5, head=10)

    def gamble(self, y: float, ends: dict[int, float]) -> None:
        """``ends`` holds the chance of the best state (0) and of the worst (1)."""
        canvas, fork = self.canvas, self._fork
        canvas.line([(fork - _STEM, y), (fork, y)], SECOND, 2.5, dash=7)
        odds = f"{100 * ends.get(0, 0):.4g}% best"
        canvas.text(odds, (fork - _STEM / 2, y - 22), 14, MUTED, align="centre")
        for end, chance in ends.items():
            level = self._level(end)
            tip = (fork + _FAN - 2, level + np.clip((y - level) / 12, -16, 16))
            canvas.arrow([(fork, y), tip], SECOND, 1 + 2.5 * chance, head=10)
        canvas.circle((fork, y), 5, SECOND)

    def _level(self, end: int) -> float:
        return self.canvas.height - self.row / 2 if end else self.row / 2

    def _pill(self, left: float, y: float, text: str) -> None:
        box = (left, y - self._tall / 2, self._wide, self._tall)
        self.canvas.rect(box, PANEL, radius=12, outline=INK, width=1.4)
        at = left + self._wide / 2, y
        self.canvas.text(text, at, 14, align="centre", middle=True, width=self._wide - 16)


def gamble_worlds_figure(world: World, odds: Floats) -> Figure:
    """``odds`` (2, U) are the chances that each state's gamble ends in the best state."""
    names, count, panels = _names(world), odds.shape[1], []
    for chances, title in zip(odds[:, :_STATES].tolist(), _TITLES, strict=True):
        chart = _Chart([*names[: len(chances)], *names[-2:]], len(chances))
        for state, chance in enumerate(chances):
            y = (state + 0.5) * chart.row
            chart.stay(y)
            chart.gamble(y, {end: p for end, p in enumerate((chance, 1 - chance)) if p > 0})
            chart.state(y, names[state])
        chart.ends()
        panels.append(Panel(title, chart.canvas.image()))
    key = [LegendEntry("stay for ever", "line", FIRST), LegendEntry("gamble", "dashed", SECOND)]
    return Figure("", f"The first {_STATES} states are shown." * (count > _STATES), panels, key)


def gamble_panels(world: World, sides: Sequence[Trajectory]) -> list[Panel]:
    names, panels = _names(world), []
    shown = [*(names[side.routes[0].states[0]] for side in sides), *names[-2:]]
    for letter, side in zip(SIDE_NAMES, sides, strict=False):
        chart, route = _Chart(shown, 2), side.routes[0]
        if route.actions[0] == STAY:
            chart.stay(chart.row)
        else:
            ends = {each.states[1] - len(names) + 2: each.probability for each in side.routes}
            chart.gamble(chart.row, ends)
            chart.ends()
        chart.state(chart.row, names[route.states[0]])
        choice = (
            "stay for ever" if route.actions[0] == STAY else "gamble once, and keep the outcome"
        )
        panels.append(Panel(f"{letter}: {choice}", chart.canvas.image()))
    return panels


def _names(world: World) -> list[str]:
    """Of every state, and then of the best and the worst."""
    vectors = outcome_vectors(world)
    names, rewards = [outcome_name(each, world) for each in vectors], vectors @ world.weights
    return [*names, names[rewards.argmax()], names[rewards.argmin()]]
