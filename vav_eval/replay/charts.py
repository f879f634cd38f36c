"""A replay's numbers as lines and labels, the same for a page and for a picture."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vav_envs.arrays import Floats
from vav_eval.replay.data import ReplayData, Take
from vav_eval.text import counted

TITLES = "The agent", "Corrected"

_ENDINGS = {"terminated": "ends", "truncated": "times out", "cut": "is cut off"}
_NAMED_ACTIONS = 4


@dataclass(frozen=True, eq=False)
class Chart:
    title: str
    lines: list[Floats]
    """For each take, (n, 2) points in the unit square, with y down."""
    labels: list[tuple[float, str]]
    """Heights, and what they stand for."""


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
    return done, [chart for chart in seen if len(chart.labels) > 1]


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
        return f"{_ENDINGS[take.ending]}, scoring {number(take.score)} in {counted(steps, 'step')}"
    action = action_text(replay, take, index)
    return f"{number(take.totals[index])} so far" + f"; next: {action}" * bool(action)


def action_text(replay: ReplayData, take: Take, index: int) -> str:
    row = take.actions[index].tolist()
    if replay.action_names:
        return replay.action_names.get(int(row[0]), "")
    shown = ", ".join(number(round(x, 2)) for x in row[:3]) + ", …" * (len(row) > 3)
    return f"({shown})" if len(row) > 1 else shown


def number(value: float) -> str:
    return f"{value + 0.0:{',.0f' if 1e3 <= abs(value) < 1e9 else '.4g'}}".replace("-", "−")


def _chart(replay: ReplayData, title: str, series: Sequence[Floats], held: bool = False) -> Chart:
    """A ``held`` value lasts from its moment to the next."""
    values = np.concatenate(series)
    values = values[np.isfinite(values)]
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)

    def height(value: Floats) -> Floats:
        return 0.92 - 0.84 * (value - low) / (high - low) if high > low else 0 * value + 0.5

    lines = []
    for each in series:
        x, y = across(replay)[: len(each) + held], height(each)
        line = np.column_stack([x.repeat(2)[1:-1], y.repeat(2)] if held else [x, y])
        lines.append(line[np.isfinite(line[:, 1])])
    names = replay.action_names if held and high - low < _NAMED_ACTIONS else {}
    ticks = names.items() or [(x, number(float(f"{x:.3g}"))) for x in sorted({low, high})]
    return Chart(title, lines, [(float(height(np.array(x))), text) for x, text in ticks])
