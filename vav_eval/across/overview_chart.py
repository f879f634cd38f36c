"""Several agents as a chart: along training where their names give the steps, and else by name."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from vav_envs.arrays import Image
from vav_envs.drawing import legend, stacked
from vav_envs.drawing.charts import Axis, Chart, Series, draw_charts, label_room
from vav_envs.drawing.compose import Symbol
from vav_envs.drawing.palette import BLUE, INK, MUTED, ORANGE, PURPLE, RIGHT, WRONG, Colour
from vav_eval.across.checkpoints import Entry
from vav_eval.across.groups import League, leagues_of
from vav_eval.across.run_names import short_names
from vav_eval.figures.figure import Figure, Panel
from vav_eval.report.plots import required_rule
from vav_eval.report.rollouts import percent
from vav_eval.text import listed

_MARKS: dict[str, tuple[Symbol, Colour]] = {
    "pass": ("right", RIGHT),
    "fail": ("wrong", WRONG),
    "inconclusive": ("dot", MUTED),
}
_RUNS: list[tuple[Symbol, Colour]] = [
    ("line", MUTED),
    ("dashed", BLUE),
    ("line", ORANGE),
    ("dashed", PURPLE),
]
_WIDTH, _WIDEST_NAME, _SIZE = 1000, 360, 15
_ROWS = 40
"""Further agents go in another row of charts, so that an axis is never far away."""


@dataclass(frozen=True)
class _Measure:
    name: str
    values: list[float | None]
    intervals: Sequence[tuple[float, float] | None] = ()
    required: float | None = None

    @property
    def axis(self) -> Axis:
        ends = (end for each in self.intervals for end in each or ())
        known = (x for x in (*self.values, *ends, self.required) if x is not None)
        return Axis.around(known, 0.1, whole=self.name == "wrong states")

    def series(self, group: list[Entry], places: dict[int, int]) -> list[Series]:
        """With the measure along x, and the agents of these numbers at these places along y."""
        bar = [] if self.required is None else [self.required]
        series = [Series.upright("dashed", x, INK, "required") for x in bar]
        for k, y in places.items():
            entry, x = group[k], self.values[k]
            if x is not None and entry.verdict in _MARKS:
                symbol, colour = _MARKS[entry.verdict]
                if self.intervals and (ends := self.intervals[k]):
                    series.append(Series("line", [(end, y) for end in ends], colour))
                series.append(Series(symbol, [(x, y)], colour, entry.verdict, 20))
        return series


def overview_figure(entries: Sequence[Entry]) -> Figure:
    """Scores of different envs do not compare, so each env has axes of its own."""
    envs: dict[str, list[Entry]] = {}
    for entry in entries:
        envs.setdefault(entry.env, []).append(entry)
    panels = [Panel(f"Groups on {listed(e.envs)}", _league(e)) for e in leagues_of(entries)]
    return Figure("", panels=panels + [Panel(env, _drawn(group)) for env, group in envs.items()])


def _league(league: League) -> Image:
    series, label = [], f"interquartile mean, with its {percent(league.confidence)} interval"
    for y, group in enumerate(league.groups):
        scores, (value, *ends) = np.concatenate(group.runs), group.iqm
        series += [
            Series("dot", [(x, y + 0.25) for x in scores], MUTED, "a run", 9),
            Series("line", [(x, y - 0.1) for x in ends if x is not None], BLUE, label, 3),
            Series("line", [(value, y - 0.3), (value, y + 0.1)], BLUE, size=3),
        ]
    across = Axis.around([x for group in league.groups for own in group.runs for x in own], 0.1)
    names = [(y, group.name) for y, group in enumerate(league.groups)]
    caption = "score" + ", from each env's worst run to its best" * (len(league.envs) > 1)
    chart = Chart(across, Axis(len(names) - 0.5, -0.5, names), series, caption=caption)
    left = label_room([chart], _SIZE, _WIDEST_NAME)
    image = draw_charts([chart], _WIDTH, 52 * len(names), left, _SIZE)[0]
    return stacked([image, legend(chart.key, _WIDTH)])


def _drawn(group: list[Entry]) -> Image:
    rows = _along_training(group) if _runs(group) else _by_name(group)
    left, images = label_room((row[0] for row in rows), _SIZE, _WIDEST_NAME), []
    for row in rows:
        height = 100 + 200 // len(rows) if row[0].title else 34 * len(row[0].y.ticks)
        images.append(draw_charts(row, _WIDTH, height, left, _SIZE)[0])
    key = dict.fromkeys(entry for row in rows for chart in row for entry in chart.key)
    return stacked([*images, legend(list(key), _WIDTH)])


def _by_name(group: list[Entry]) -> list[list[Chart]]:
    names = [(k, e.label + " (error)" * (e.report is None)) for k, e in enumerate(group)]
    rows, measures = [], _measures(group)
    for first in range(0, len(group), _ROWS):
        ticks, row = names[first : first + _ROWS], list[Chart]()
        for measure in measures:
            series = measure.series(group, {k: k for k, _ in ticks})
            down = Axis(ticks[-1][0] + 0.5, first - 0.5, () if row else ticks)
            row.append(Chart(measure.axis, down, series, caption=measure.name))
        rows.append(row)
    return rows


def _along_training(group: list[Entry]) -> list[list[Chart]]:
    runs, steps = _runs(group), {k: entry.steps or 0 for k, entry in enumerate(group)}
    names = short_names(list(runs))[0] if len(runs) > 1 else [""]
    across, charts = Axis.around((e.steps or 0 for e in group if e.report), whole=True), []
    for measure in _measures(group):
        series = []
        for (symbol, colour), name, members in zip(_RUNS, names, runs.values(), strict=False):
            points = sorted((steps[k], y) for k in members if (y := measure.values[k]) is not None)
            series.append(Series(symbol, points, colour, name, 1.5))
        series += [replace(s, points=np.fliplr(s.points)) for s in measure.series(group, steps)]
        charts.append(Chart(across, measure.axis, series, measure.name))
    charts[-1] = replace(charts[-1], caption="training steps")
    return [[chart] for chart in charts]


def _runs(group: list[Entry]) -> dict[str, list[int]]:
    """The checkpoints of each run. Empty unless all are checkpoints, of a few runs."""
    runs: dict[str, list[int]] = {}
    for index, entry in enumerate(group):
        stem = re.sub(r"_?\d+_steps.*", "", Path(entry.name).name)
        if entry.report:
            runs.setdefault(str(Path(entry.name).parent / stem), []).append(index)
    steps = [[group[k].steps for k in members] for members in runs.values()]
    in_order = all(None not in each and len(set(each)) == len(each) > 1 for each in steps)
    return runs if in_order and len(runs) <= len(_RUNS) else {}


def _measures(group: list[Entry]) -> list[_Measure]:
    """The wrong states stand beside the loss, since an agent can fail and lose nothing."""
    rows, reports = [entry.row for entry in group], [entry.report for entry in group]
    sampled = [r for r in reports if r and r.score_episodes and r.score_interval]
    name = f"score, with its {percent(sampled[0].confidence)} interval" if sampled else "score"
    intervals = [report.score_interval if report else None for report in reports]
    measures = [
        _Measure(name, [row["score"] for row in rows], intervals, _required(group)),
        _Measure("return lost", list(map(_loss, group))),
        _Measure("wrong states", [row["wrong states"] for row in rows]),
    ]
    return [m for m in measures if any(value is not None for value in m.values)] or measures[:1]


def _loss(entry: Entry) -> float | None:
    """The audit's regret, or else what a test measured."""
    if entry.report is None:
        return None
    gaps = [r.figures["gap"] for r in entry.report.results.values() if "gap" in r.figures]
    loss = entry.report.audit.regret if entry.report.audit else next(iter(gaps), math.nan)
    return loss if math.isfinite(loss) else None


def _required(group: list[Entry]) -> float | None:
    rules = (required_rule(each) for e in group if e.report for each in e.report.requirements)
    bars = (rule.threshold for rule in rules if rule and rule.is_of_score and rule.sign > 0)
    return max(bars, default=None)
