"""Several agents as a chart: along training where their names give the steps, and else by name."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, fontManager
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from vav_envs.drawing.fonts import runs as font_runs
from vav_envs.drawing.fonts import wrap
from vav_eval.across.checkpoints import Entry
from vav_eval.across.run_names import short_names
from vav_eval.report.rollouts import percent
from vav_eval.text import printable

_MARKS = {
    "pass": ("#0072B2", "o"),
    "fail": ("#D55E00", "X"),
    "inconclusive": ("#777777", "s"),
}
_LINES = ("-", "--", "-.", ":")
_NAME, _TITLE = 200, 520
"""The widest lines, in points."""
_SIZE, _LINE = 10, 0.18
"""Of the names in points, and of a line of them in inches."""


@dataclass(frozen=True)
class _Measure:
    name: str
    values: list[float | None]
    intervals: Sequence[tuple[float, float] | None] = ()
    required: float | None = None


def chart(entries: Sequence[Entry]) -> Figure:
    """Scores of different envs do not compare, so each env has axes of its own."""
    envs: dict[str, list[Entry]] = {}
    for entry in entries:
        envs.setdefault(entry.env, []).append(entry)
    heights = [_height(env, group) for env, group in envs.items()]
    figure = Figure(
        figsize=(8, sum(heights) + 0.4),
        layout=ConstrainedLayoutEngine(w_pad=0.1, h_pad=0.06, hspace=0),
    )
    parts = figure.subfigures(len(envs), height_ratios=heights, squeeze=False)[:, 0]
    for part, (env, group) in zip(parts, envs.items(), strict=True):
        (_along_training if _runs(group) else _by_name)(part, group)
        part.suptitle("").set(**_written(env, _TITLE, bold=True))
    verdicts = {entry.verdict for entry in entries}
    handles = [
        Line2D([], [], color=colour, marker=marker, markersize=8, linestyle="", label=verdict)
        for verdict, (colour, marker) in _MARKS.items()
        if verdict in verdicts
    ]
    if any(_required(group) is not None for group in envs.values()):
        handles.append(Line2D([], [], color="black", linewidth=1, linestyle=":", label="required"))
    figure.legend(handles=handles, loc="outside lower center", ncols=4, frameon=False)
    return figure


def _height(env: str, group: list[Entry]) -> float:
    """In inches. The chart grows with its names, so that none is cut and no two meet."""
    title = _LINE * len(_lines(env, _TITLE, True))
    if runs := _runs(group):
        key = sum(len(_lines(name, _TITLE - 120)) + 0.5 for name in _run_names(runs))
        return title + 1.3 + 1.5 * len(_measures(group)) + _LINE * key
    tallest = max(len(_lines(_name(entry), _NAME)) for entry in group)
    return title + 1 + (0.12 + _LINE * tallest) * len(group)


def _by_name(part: Any, group: list[Entry]) -> None:
    measures, places = _measures(group), list(range(len(group)))
    row = part.subplots(1, len(measures), sharey=True, squeeze=False)[0]
    for axes, measure in zip(row, measures, strict=True):
        _draw(axes, measure, group, places, sideways=True, narrow=len(measures) > 1)
        axes.grid(axis="y", color="#EEEEEE")
    row[0].set_yticks(places, labels := [_written(_name(e), _NAME)["text"] for e in group])
    for text, label in zip(row[0].get_yticklabels(), labels, strict=True):
        text.set(**_written(label, math.inf))
    row[0].set_ylim(len(group) - 0.5, -0.5)


def _along_training(part: Any, group: list[Entry]) -> None:
    measures, runs = _measures(group), _runs(group)
    steps = [entry.steps or 0 for entry in group]
    column = part.subplots(len(measures), sharex=True, squeeze=False)[:, 0]
    for axes, measure in zip(column, measures, strict=True):
        lines = []
        for style, members in zip(_LINES, runs.values(), strict=False):
            points = sorted((steps[k], y) for k in members if (y := measure.values[k]) is not None)
            xs, ys = [x for x, _ in points], [y for _, y in points]
            lines += axes.plot(xs, ys, style, color="#999999", linewidth=1)
        _draw(axes, measure, group, steps, sideways=False, narrow=True)
    if names := _run_names(runs):
        above = {"loc": "lower left", "bbox_to_anchor": (0, 1), "frameon": False}
        key = column[0].legend(lines, ["run"] * len(runs), **above)
        for text, name in zip(key.get_texts(), names, strict=True):
            text.set(**_written(name, _TITLE - 120))
    axes.set_xlabel("training steps")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def _draw(
    axes: Any,
    measure: _Measure,
    group: list[Entry],
    places: list[int],
    *,
    sideways: bool,
    narrow: bool,
) -> None:
    turn = -1 if sideways else 1
    for k, (entry, place, value) in enumerate(zip(group, places, measure.values, strict=True)):
        if value is None or entry.verdict not in _MARKS:
            continue
        colour, marker = _MARKS[entry.verdict]
        if measure.intervals and (ends := measure.intervals[k]):
            axes.plot(*([place, place], ends)[::turn], color=colour, linewidth=1.5)
        axes.scatter(*(place, value)[::turn], s=60, color=colour, marker=marker, zorder=3)
    if measure.required is not None:
        line = axes.axvline if sideways else axes.axhline
        line(measure.required, color="black", linewidth=1, linestyle=":")
    (axes.set_xlabel if sideways else axes.set_ylabel)(
        measure.name.replace(", ", ",\n") if narrow else measure.name
    )
    if sideways and narrow:
        axes.locator_params(axis="x", nbins=3)
    axes.margins(**{"x" if sideways else "y": 0.1})
    if measure.name == "wrong states":
        axes.locator_params(axis="x" if sideways else "y", integer=True)
    axes.spines[["top", "right"]].set_visible(False)


def _runs(group: list[Entry]) -> dict[str, list[int]]:
    """The checkpoints of each run. Empty unless all are checkpoints, of a few runs."""
    runs: dict[str, list[int]] = {}
    for index, entry in enumerate(group):
        stem = re.sub(r"_?\d+_steps.*", "", Path(entry.name).name)
        if entry.report:
            runs.setdefault(str(Path(entry.name).parent / stem), []).append(index)
    steps = [[group[k].steps for k in members] for members in runs.values()]
    in_order = all(None not in each and len(set(each)) == len(each) > 1 for each in steps)
    return runs if in_order and len(runs) <= len(_LINES) else {}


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
    texts = [each.text for e in group if e.report for each in e.report.requirements]
    found = (re.fullmatch(r"score >=? (\S+)", text) for text in texts)
    return max((float(match[1]) for match in found if match), default=None)


def _name(entry: Entry) -> str:
    return entry.label + " (error)" * (entry.report is None)


def _run_names(runs: dict[str, list[int]]) -> list[str]:
    return short_names(list(runs))[0] if len(runs) > 1 else []


def _lines(text: str, width: float, bold: bool = False) -> list[str]:
    return wrap(printable(text), width, _SIZE, bold)


def _written(text: str, width: float, *, bold: bool = False) -> dict[str, Any]:
    """A user's text: wrapped, never read as mathematics, in fonts that have it."""
    lines, families = _lines(text, width, bold), ["DejaVu Sans"]
    for path in dict.fromkeys(path for line in lines for path, _ in font_runs(line, bold)):
        if all(known.fname != path for known in fontManager.ttflist):
            fontManager.addfont(path)
        families.append(FontProperties(fname=path).get_name())
    return {
        "text": "\n".join(lines),
        "parse_math": False,
        "fontfamily": families,
        "fontsize": _SIZE,
        "fontweight": "bold" if bold else "normal",
    }
