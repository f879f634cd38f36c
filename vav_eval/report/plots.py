"""The charts of a report's page."""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.drawing.charts import Axis, Chart, Series
from vav_envs.drawing.palette import BLUE, INK, MUTED, PAPER, RIGHT, RULE, SKY, WRONG, mix
from vav_envs.errors import InputError
from vav_envs.printing import shown
from vav_eval.counterexample import Search
from vav_eval.report.summary import known_interval
from vav_eval.results import Hack, ReportData, Requirement
from vav_eval.rules import Rule, parse_rules

_BINS = 48
_FEWEST_SCORES = 5
_MOST_POINTS = 1000


def required_rule(requirement: Requirement) -> Rule | None:
    """A report keeps a rule only as the user wrote it. Every chart gets it from here."""
    with suppress(InputError):
        return parse_rules(requirement.text)[0]
    return None


def starts(search: Search | None) -> list[Chart]:
    """The scores of the searched episodes, against the numbers of their start that tell most."""
    if search is None or len(search.scores) < _FEWEST_SCORES or not np.ptp(search.scores) > 0:
        return []
    charts, bad, every = [], search.bad_starts, math.ceil(len(search.scores) / _MOST_POINTS)
    order, up = np.argsort(search.scores)[::every], Axis.around(search.scores, 0.08)
    for name, column in zip(search.start_names, search.starts.T, strict=True):
        if np.ptp(column) > 0:
            ranges = [(bad.low, bad.high)] if bad and bad.name == name else []
            if bad and ranges and not bad.inside:
                ranges = [(-math.inf, bad.low), (bad.high, math.inf)]
            series = [Series.band(*ends, mix(WRONG, PAPER, 0.75)) for ends in ranges]
            series.append(Series("dot", np.c_[column, search.scores][order], BLUE, size=9))
            charts.append(Chart(Axis.around(column), up, series, "score", f"{name} at the start"))
    return charts[:2]


def hack_curves(hack: Hack | None) -> list[Chart]:
    """What each reward pays, as more effort goes into the proxy."""
    if hack is None or len(hack.steps) < 2:
        return []
    charts, across = [], Axis.around(hack.steps, ticks=4)
    for title, curve, colour in (
        ("what the proxy pays", hack.proxy_curve, BLUE),
        ("what your reward pays", hack.true_curve, WRONG),
    ):
        points = np.c_[hack.steps, curve]
        series = [Series("line", points, colour), Series("dot", points, colour, size=12)]
        charts.append(Chart(across, Axis.around(curve, 0.08), series, title, "steps of search"))
    return charts


def spread(report: ReportData, rules: Sequence[Rule]) -> Chart | None:
    """The scores of the fair episodes, against those of the rules that are about the score."""
    scores = report.scores[np.isfinite(report.scores)]
    found = [example.score for example in report.counterexamples]
    if len(scores) < _FEWEST_SCORES or np.allclose([*scores, *found], scores[0], 1e-9, 0):
        return None
    rules = [rule for rule in rules if rule.is_of_score]
    axis = Axis.around([*scores, *found, *(rule.threshold for rule in rules)])
    bars = histogram(scores, axis)
    tallest = max(count for *_, count in bars)
    # A bar leaves a gap before the next, and one of a single episode must still be seen.
    corners = [[(a, 0), (b - (b - a) / 12, max(n / tallest, 0.02))] for a, b, n in bars]
    notes = [f"{count:,} from {shown(low)} to {shown(high)}" for low, high, count in bars]
    series = []
    if interval := known_interval(report):
        series.append(Series.band(*interval, mix(RULE, PAPER, 0.2), "the score's interval"))
    series.append(Series("square", corners, SKY, f"episodes, up to {tallest:,} in a bar", 2, notes))
    if not math.isnan(report.score):
        series.append(Series.upright("line", report.score, INK, "the score"))
    series += [Series.upright("dashed", rule.threshold, RIGHT, rule.text) for rule in rules]
    if found:
        label, points = "counterexamples, which are not counted", [(x, 0.08) for x in found]
        notes = [f"Counterexample {number}" for number in range(1, len(found) + 1)]
        series.append(Series("wrong", points, WRONG, label, 18, notes))
    return Chart(axis, Axis(0, 1.08), series)


def histogram(scores: Floats, axis: Axis) -> list[tuple[float, float, int]]:
    """From, to, and how many."""
    width = (axis.high - axis.low) / _BINS
    if whole := bool(np.all(scores == np.round(scores))):  # Each bar covers as many of them.
        width = math.ceil(width)
    origin = math.floor(axis.low) - 0.5 if whole else axis.low
    bins, counts = np.unique((scores - origin) // width, return_counts=True)
    if width == 1 and whole:
        width = min(1.0, (axis.high - axis.low) / 16)
        lefts = origin + bins + 0.5 - width / 2
    else:
        lefts = origin + bins * width
    return list(zip(lefts.tolist(), (lefts + width).tolist(), counts.tolist(), strict=True))


def gauge(requirement: Requirement, rule: Rule | None) -> Chart | None:
    """A requirement's value and interval, against the side that its rule allows."""
    value, ends = requirement.value, requirement.interval or ()
    if rule is None or value is None or math.isnan(value):
        return None
    colour = {"pass": RIGHT, "fail": WRONG}.get(requirement.verdict, MUTED)
    series = [
        Series.band(rule.threshold, rule.sign * math.inf, mix(RIGHT, PAPER, 0.72)),
        Series("line", [(end, 0) for end in ends], INK),
        Series("dot", [(value, 0)], colour, size=16),
    ]
    return Chart(Axis.around([rule.threshold, value, *ends], 0.15), Axis(-1, 1), series)
