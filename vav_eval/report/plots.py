"""Where things go in the page's plots. Places are percentages, so that a plot fits any width."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from vav_envs.errors import InputError
from vav_eval.counterexample import Search
from vav_eval.results import ReportData, Requirement
from vav_eval.rules import Rule, parse_rules

_BINS = 48
_FEWEST_SCORES = 5
_MOST_POINTS = 1000


@dataclass(frozen=True)
class Axis:
    low: float
    high: float

    @classmethod
    def around(cls, values: Iterable[float], margin: float = 0.04) -> "Axis":
        finite = [value for value in values if math.isfinite(value)] or [0.0]
        low, high = min(finite), max(finite)
        room = margin * (high - low) or 0.1 * abs(high) or 1.0
        return cls(low - room, high + room)

    def place(self, value: float) -> float:
        return round(100 * min(1.0, max(0.0, (value - self.low) / (self.high - self.low))), 2)

    @property
    def ticks(self) -> list[float]:
        """A few round numbers."""
        rough = (self.high - self.low) / 6
        unit = 10.0 ** math.floor(math.log10(rough))
        gap = next(each * unit for each in (1, 2, 5, 10) if each * unit >= rough)
        first, last = math.ceil(self.low / gap), math.floor(self.high / gap)
        return [index * gap for index in range(first, last + 1)]


@dataclass(frozen=True)
class Spread:
    """The scores of the fair episodes."""

    axis: Axis
    bars: list[tuple[float, float, int]]
    """From, to, and how many."""
    thresholds: list[Rule]
    quantiles: list[float]
    """The lowest, the median and the highest."""


@dataclass(frozen=True)
class Gauge:
    """A requirement's value and interval, against its rule."""

    axis: Axis
    allowed: tuple[float, float]


@dataclass(frozen=True)
class Starts:
    """The scores of the searched episodes, against one number of their first observation."""

    name: str
    across: Axis
    up: Axis
    points: list[tuple[float, float]]
    bad: list[tuple[float, float]]
    """The ranges that the search found to be bad."""


def starts(search: Search | None) -> list[Starts]:
    """For the numbers that tell most."""
    if search is None or len(search.scores) < _FEWEST_SCORES or not np.ptp(search.scores) > 0:
        return []
    plots, bad, every = [], search.bad_starts, math.ceil(len(search.scores) / _MOST_POINTS)
    order = np.argsort(search.scores)[::every]
    for name, column in zip(search.start_names, search.starts.T, strict=True):
        if np.ptp(column) > 0:
            ranges = [(bad.low, bad.high)] if bad and bad.name == name else []
            if bad and ranges and not bad.inside:
                ranges = [(-math.inf, bad.low), (bad.high, math.inf)]
            points = list(zip(column[order].tolist(), search.scores[order].tolist(), strict=True))
            axes = Axis.around(column.tolist()), Axis.around(search.scores.tolist(), 0.08)
            plots.append(Starts(name, *axes, points, ranges))
    return plots[:2]


def spread(report: ReportData) -> Spread | None:
    scores = report.scores[np.isfinite(report.scores)]
    found = [example.score for example in report.counterexamples]
    if len(scores) < _FEWEST_SCORES or np.allclose([*scores, *found], scores[0], 1e-9, 0):
        return None
    rules = [rule for rule in map(_rule, report.requirements) if rule and rule.event is None]
    axis = Axis.around([*scores, *found, *(rule.threshold for rule in rules)])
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
    bars = list(zip(lefts.tolist(), (lefts + width).tolist(), counts.tolist(), strict=True))
    return Spread(axis, bars, rules, np.quantile(scores, [0, 0.5, 1]).tolist())


def gauge(requirement: Requirement) -> Gauge | None:
    rule = _rule(requirement)
    if rule is None or requirement.value is None or math.isnan(requirement.value):
        return None
    axis = Axis.around([rule.threshold, requirement.value, *(requirement.interval or ())], 0.15)
    allowed = (rule.threshold, math.inf) if rule.sign > 0 else (-math.inf, rule.threshold)
    return Gauge(axis, allowed)


def _rule(requirement: Requirement) -> Rule | None:
    with suppress(InputError):
        return parse_rules(requirement.text)[0]
    return None
