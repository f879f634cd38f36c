"""A replay's numbers as lines and labels, the same for a page and for a picture."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.drawing.charts import Axis, Chart, Series
from vav_envs.drawing.compose import Symbol
from vav_envs.drawing.palette import BLUE, ORANGE, VERMILION, Colour
from vav_envs.printing import shown
from vav_eval.replay.data import ReplayData, Take
from vav_eval.text import counted

TAKES: tuple[tuple[Symbol, Colour], ...] = (("line", VERMILION), ("dashed", BLUE))

_ENDINGS = {"terminated": "ends", "truncated": "times out", "cut": "is cut off"}
_NAMED_ACTIONS = 4


def charts(replay: ReplayData) -> tuple[list[Chart], list[Chart]]:
    """The reward and the actions, and then those parts of the observation that change."""
    takes = replay.takes
    done = [_chart(replay, "reward so far", [take.totals for take in takes])]
    for index, name in enumerate(replay.control_names):
        series = [take.actions[:, index] for take in takes]
        done.append(_chart(replay, name, series, held=True))
    seen = [
        _chart(replay, name, [take.observations[:, index] for take in takes])
        for index, name in enumerate(replay.observation_names)
    ]
    return done, [chart for chart in seen if len(chart.y.ticks) > 1]


def across(replay: ReplayData) -> Floats:
    """(M,) where each moment lies, from 0 to 1."""
    return replay.moments / replay.moments[-1]


def moment_text(replay: ReplayData, index: int) -> str:
    """Steps count from one, and a moment shows what the agent sees before a step."""
    moment, last = int(replay.moments[index]), int(replay.moments[-1])
    return "the end" if moment == last else f"step {moment + 1:,} of {last:,}"


def turn_name(replay: ReplayData) -> str:
    return "turning point" if len(replay.takes) > 1 else "where it goes wrong"


def take_text(replay: ReplayData, take: Take, index: int) -> str:
    if index >= take.last:
        steps = int(replay.moments[take.last])
        return f"{_ENDINGS[take.ending]}, scoring {shown(take.score)} in {counted(steps, 'step')}"
    action = action_text(replay, take, index)
    return f"{shown(take.totals[index])} so far" + f"; next: {action}" * bool(action)


def action_text(replay: ReplayData, take: Take, index: int) -> str:
    row = take.actions[index].tolist()
    if replay.action_names:
        return replay.action_names.get(int(row[0]), "")
    said = ", ".join(shown(round(x, 2)) for x in row[:3]) + ", …" * (len(row) > 3)
    return f"({said})" if len(row) > 1 else said


def _chart(replay: ReplayData, title: str, takes: Sequence[Floats], held: bool = False) -> Chart:
    """A ``held`` value lasts from its moment to the next."""
    values = np.concatenate(takes)
    values = values[np.isfinite(values)]
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
    names = replay.action_names if held and high - low < _NAMED_ACTIONS else {}
    ticks = names.items() or [(x, shown(float(f"{x:.3g}"))) for x in sorted({low, high})]
    turn = [] if replay.turn is None else [replay.moments[replay.turn]]
    series = [replace(Series.upright("line", x, ORANGE), size=3) for x in turn]
    for y, (symbol, colour) in zip(takes, TAKES, strict=False):
        x = replay.moments[: len(y) + held]
        line = np.column_stack([x.repeat(2)[1:-1], y.repeat(2)] if held else [x, y])
        series.append(Series(symbol, line, colour))
    up = replace(Axis.around((low, high), 0.1, ticks=0), ticks=list(ticks))
    return Chart(Axis(0, replay.moments[-1]), up, series, title)
