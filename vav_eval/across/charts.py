"""The plot of each parameter of a box, and the map of two."""

from collections.abc import Callable, Iterator, Sequence

from vav_envs.drawing.charts import Axis, Chart, Series
from vav_envs.drawing.compose import Symbol
from vav_envs.drawing.palette import BLUE, INK, MUTED, ORANGE, PAPER, RIGHT, WRONG, Colour, mix
from vav_envs.errors import InputError
from vav_eval.across.box import spelled
from vav_eval.across.findings import Findings
from vav_eval.across.ranges import Sweep
from vav_eval.across.verify_one import Visit
from vav_eval.rules import parse_rules

Point = tuple[float, float]

_KINDS: tuple[tuple[str, Symbol, Colour, int, Callable[[Visit], bool]], ...] = (
    ("looks to pass", "dot", BLUE, 11, lambda v: v.verdict == "inconclusive" and v.lead >= 0),
    ("looks to fail", "ring", ORANGE, 12, lambda v: v.verdict != "fail" and v.looks_failing),
    ("passes", "right", RIGHT, 15, lambda v: v.verdict == "pass"),
    ("fails", "wrong", WRONG, 15, lambda v: v.verdict == "fail"),
)
_PASSING = mix(RIGHT, PAPER, 0.78)
_MOST_POINTS = 1_000


def sweep_charts(survey: Findings) -> Iterator[Chart]:
    """One for each parameter and requirement."""
    for sweep in survey.sweeps:
        along = survey.along(name := sweep.parameter.name)
        for label, bar in {k: b for v in along for k, (_, b) in _measured(v).items()}.items():
            points = {
                v: (v.parameters[name], _measured(v)[label][0])
                for v in along
                if label in _measured(v)
            }
            yield _sweep_chart(sweep, label, bar, points)


def box_map(survey: Findings) -> Chart | None:
    """Of the two parameters that predict failure best. The others vary too."""
    ranks = {factor.name: -factor.correlation for factor in survey.predictors}
    best = sorted(survey.sweeps, key=lambda sweep: ranks.get(sweep.parameter.name, 0))[:2]
    if len(best) < 2:
        return None
    across, up = (sweep.parameter for sweep in best)
    visits = [*survey.visits[:_MOST_POINTS], *survey.probes]
    points = {v: (v.parameters[across.name], v.parameters[up.name]) for v in visits}
    # The lines stand for the many looks along them.
    points = {
        visit: (x, y)
        for visit, (x, y) in points.items()
        if visit.verdict != "inconclusive"
        or visit in survey.visits
        or (x != across.default and y != up.default)
    }
    lines = [
        [(x, up.default) for x in best[0].passes or ()],
        [(across.default, y) for y in best[1].passes or ()],
    ]
    series = [
        Series("line", line, mix(RIGHT, PAPER, 0.4), "shown to pass", 6) for line in lines if line
    ]
    x, y = (Axis.around((p.low, p.high, p.default), whole=p.whole) for p in (across, up))
    return Chart(x, y, [*series, *_marks(points)], up.name, across.name)


def _sweep_chart(sweep: Sweep, label: str, bar: float | None, points: dict[Visit, Point]) -> Chart:
    own, bars = sweep.parameter, [] if bar is None else [bar]
    x = Axis.around((own.low, own.high), whole=own.whole)
    series = [Series.band(*sweep.passes, _PASSING, "shown to pass")] if sweep.passes else []
    series += [Series("dashed", [(x.low, y), (x.high, y)], INK, "the bar") for y in bars]
    if own.low <= own.default <= own.high:
        series.append(Series.upright("line", own.default, MUTED, "the default"))
    y = Axis.around([*bars, *(value for _, value in points.values())], 0.08)
    return Chart(x, y, [*series, *_marks(points)], label, own.name)


def _marks(points: dict[Visit, Point]) -> Iterator[Series]:
    for label, symbol, colour, size, fits in _KINDS:
        if own := [visit for visit in points if fits(visit)]:
            notes: Sequence[str] = [spelled(visit.parameters) for visit in own]
            yield Series(symbol, [points[visit] for visit in own], colour, label, size, notes)


def _measured(visit: Visit) -> dict[str, tuple[float, float | None]]:
    """For each requirement, what was found and its bar."""
    if visit.glance:
        return {g.label: (float(g.values.mean()), g.threshold) for g in visit.glance.gauges}
    return {text: (value, _threshold(text)) for text, value in visit.exactly}


def _threshold(requirement: str) -> float | None:
    try:
        return parse_rules(requirement)[0].threshold
    except InputError:
        return None
