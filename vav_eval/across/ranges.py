"""How far each parameter may go, with the others at their defaults.

Glances along the parameter find where passing seems to end. Only then is a value just inside
judged, on fresh episodes, and one just outside. Each attempt gets half the error of the one before,
so the ends of all the ranges hold together. The values between the ends are only glanced at.
"""

import math
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import count, islice, takewhile

import numpy as np
from scipy.optimize import isotonic_regression

from vav_eval.across.box import Box, Parameter
from vav_eval.across.glances import CLEAR
from vav_eval.across.tour import Request, Tour, merged
from vav_eval.across.verify_one import Ask, Visit
from vav_eval.estimates.evidence import episodes_to_meet_rare

Work = Generator[list[Request], None, None]
"""It goes on once each list has been visited, so that all parameters can share the cores."""

_SCAN, _FINE = 20, 80
"""The parts into which the first look cuts a parameter, and into which later ones do."""
_GAP, _LEG, _NEAR, _EXACT, _FINEST = 0.031, 0.0375, 0.08, 0.008, 0.003
"""As shares of the width: how far inside the edge a range aims to end, how far to either side the
edge is sought, what counts as near it, and the error that will do for a slope and for a cliff."""
_SHARP = 0.75
_VERDICTS = 1_000
"""The first stream of episodes that no glance has used."""
_BACK = (0, 1, 3, 6, 12, 24, 48)
"""The fine parts by which each attempt backs off."""
_LOOK, _FIRM = 16, 2.0
_SCANNING = Ask(glance=64)
_EPISODES, _STEPS = 20_000, 600_000
"""The most for one verdict, where the tester has set no limit."""
_FEWEST, _FEWEST_STEPS = 50, 50_000
_FAILS = 3


@dataclass(frozen=True)
class Sweep:
    parameter: Parameter
    passes: tuple[float, float] | None = None
    """Both were shown to pass, and no value between them looks to fail."""
    fails: tuple[float, ...] = ()
    """On either side of that, the nearest value that was shown to fail."""
    between: int = 0
    episodes: int = 0
    """The values that were tried between the two ends, and the episodes that they had."""
    provided: str = ""
    """The proviso of the ends, as a clause."""
    is_whole: bool = False
    """The range reaches both ends of the box, or values that the env rejects."""


class Sweeper:
    def __init__(self, tour: Tour, box: Box, parameter: Parameter, confidence: float) -> None:
        self._tour, self._box, self._parameter = tour, box, parameter
        self._confidence = confidence
        # It leaves half of the error to the verdict, and a side may be wrong in two ways.
        self._alpha = (1 - confidence) / (16 * len(box.parameters))
        self._passed: dict[float, Visit] = {}
        self._anchor = parameter.rounded(parameter.default)

    def scan(self) -> list[Request]:
        own = self._parameter
        values = [self._anchor, *map(own.rounded, np.linspace(own.low, own.high, _SCAN + 1))]
        return [self._at(value, _SCANNING) for value in values]

    def sides(self) -> list[Work]:
        """After the scan. Where the default looks to fail, it starts from what looks best."""
        seen, own = self._seen(), self._parameter
        if seen[self._anchor].lead < 0:
            best = max(seen, key=lambda value: (_effect(seen[value]), -abs(value - self._anchor)))
            if seen[best].lead < 0:
                return [self._show_failing(sorted(seen, key=lambda x: abs(x - own.default)))]
            self._anchor = best
        return [self._side(own.low, -1), self._side(own.high, 1)]

    def result(self) -> Sweep:
        """In the light of every episode that has been played along it."""
        seen, own = self._seen(), self._parameter
        run = {value for sign in (-1, 1) for value in self._unbroken(seen, sign)}
        ends = sorted(value for value in run & self._passed.keys() if seen[value].verdict == "pass")
        failing = [value for value, visit in seen.items() if visit.verdict == "fail"]
        if not ends:
            return Sweep(own, None, tuple(sorted(failing, key=lambda x: abs(x - own.default))[:1]))
        low, high = ends[0], ends[-1]
        below, above = [x for x in failing if x < low], [x for x in failing if x > high]
        between = [visit for value, visit in seen.items() if low < value < high]
        outside = [visit for value, visit in seen.items() if not low <= value <= high]
        clauses = {f"{end:.12g}": self._passed[end].provided for end in (low, high)}
        if len(set(clauses.values())) == 1:
            clauses = {"its ends": self._passed[low].provided}
        return Sweep(
            own,
            (low, high),
            (*below[-1:], *above[:1]),
            len(between),
            sum(visit.glance.episodes for visit in between if visit.glance),
            ", and ".join(f"at {end} {clause}" for end, clause in clauses.items() if clause),
            self._is_whole(seen, low, high) and not any(v.looks_failing for v in outside),
        )

    def _is_whole(self, seen: dict[float, Visit], low: float, high: float) -> bool:
        made = [value for value, visit in seen.items() if not visit.is_rejected]
        return (low, high) == (made[0], made[-1])

    def _side(self, end: float, sign: int) -> Work:
        inner = yield from self._approach(end, sign)
        yield from self._show_passing(inner, sign)
        beyond = [value for value in self._seen() if sign * (value - inner) > 0]
        yield from self._show_failing(beyond[::sign])

    def _approach(self, end: float, sign: int) -> Generator[list[Request], None, float]:
        """The value to judge first: the end, or one that is a little inside the edge."""
        width = self._parameter.width
        for number in count(1):
            seen, size = self._seen(), round(_LOOK * 1.5 ** (number - 1))
            values = self._outward(seen, sign)
            edge, error = _crossing({x: seen[x] for x in values}, _NEAR * width)
            is_steep = len(values) > 1 and abs(values[-1] - values[-2]) <= 1.1 * self._step(_SCAN)
            if is_steep and _effect(seen[values[-1]]) <= -_SHARP and seen[values[-2]].lead >= 0:
                inner, due = (yield from self._halve(values[-2], values[-1])), []
            elif edge is None:
                inner, due = values[-1], [values[-1]] * (seen[values[-1]].lead < _FIRM)
            else:
                inner, *due = (self._beside(edge, sign * gap, end) for gap in (-_GAP, -_LEG, _LEG))
                due *= error > _EXACT * width
            due += [x for x in values if sign * (inner - x) > 0 and seen[x].lead < 0]
            due = [x for x in due if x not in seen or math.isfinite(seen[x].lead)]
            if not due or 16 * size > max(self._most(seen[self._anchor]), 16 * _LOOK):
                break
            yield [self._at(value, Ask(size, in_full=True, stream=number)) for value in due]
        return inner

    def _halve(self, inner: float, outer: float) -> Generator[list[Request], None, float]:
        """An edge that a few episodes show plainly is cheap to find more exactly."""
        own, sign, passing = self._parameter, 1 if outer > inner else -1, [inner]
        while abs(outer - inner) > _FINEST * own.width:
            if (middle := own.rounded((inner + outer) / 2)) in (inner, outer):
                break
            yield [self._at(middle, Ask(_LOOK // 2, in_full=True))]
            seen = self._seen()
            if _effect(seen[middle]) <= -_SHARP:
                outer = middle
            elif _effect(seen[middle]) >= _SHARP * _effect(seen[inner]):
                passing.append(inner := middle)
            else:
                return self._beside(middle, -sign * _GAP, outer)
        # Unless it is a cliff, the last of the way costs many episodes.
        passing.insert(0, self._beside(outer, -sign * _GAP, outer))
        yield [self._at(passing[0], Ask(_LOOK // 2, in_full=True))] * (
            passing[0] not in self._seen()
        )
        needs = {x: self._needs(visit) for x, visit in self._seen().items() if x in passing}
        cheap = [x for x in passing if needs[x] <= max(1.5 * needs[passing[0]], _FEWEST)]
        return max(cheap, key=lambda value: sign * value)

    def _show_passing(self, inner: float, sign: int) -> Work:
        own, attempts = self._parameter, count()
        backed = (own.rounded(inner - sign * self._step(_FINE) * parts) for parts in _BACK)
        values = [value for value in backed if sign * (value - self._anchor) > 0]
        for value in dict.fromkeys([*values, self._anchor]):
            if not (near := self._around(value)):
                yield [self._at(value, _SCANNING)]
                near = self._seen()[value]
            # A look that costs an eighth of the verdict may spare one that is in vain.
            if 0 < 8 * near.episodes < (needs := self._needs(near)) <= 2 * self._most(near):
                yield [self._at(value, Ask(int(needs / 8), in_full=True, stream=_VERDICTS - 1))]
                near = self._around(value) or near
            seen = self._seen()
            way = [x for x in self._beyond_anchor(seen, sign) if sign * (value - x) >= 0]
            is_worth_it = near.lead >= 0 and self._needs(near) <= self._most(near)
            if all(seen[x].lead >= 0 for x in way) and (is_worth_it or value == self._anchor):
                site, ask = self._judging(value, near, next(attempts))
                yield [(site, ask)]
                if self._tour[site].verdict == "pass":
                    self._passed[value] = self._tour[site]
                    return

    def _show_failing(self, values: Iterable[float]) -> Work:
        """The first of these that can be shown to fail without much work, or else the plainest."""
        seen = self._seen()
        needs = {value: self._needs(seen[value]) for value in values if seen[value].looks_failing}
        cheap = [x for x in needs if seen[x].lead <= -_FIRM and 2 * needs[x] <= self._most(seen[x])]
        chosen = [*cheap[: _FAILS - 1], *sorted(needs, key=needs.__getitem__)[:1]]
        for attempt, value in enumerate(dict.fromkeys(chosen)):
            site, ask = self._judging(value, seen[value], attempt)
            yield [(site, replace(ask, fewest=_FEWEST // 2, only_fails=True))]
            if self._tour[site].verdict == "fail":
                return

    def _judging(self, value: float, near: Visit, attempt: int) -> Request:
        """It may take a few times the episodes that it looks to need."""
        rare = episodes_to_meet_rare(self._confidence)
        fewest = int(min(max(_FEWEST_STEPS / _length(near), _FEWEST), rare))
        patience = math.inf if value == self._anchor else 3 * self._needs(near) + 2 * _FEWEST
        is_ranged = near.glance and all(gauge.ends for gauge in near.glance.gauges)
        ask = Ask(
            in_full=True,
            stream=_VERDICTS + attempt,
            confidence=1 - 2 * self._alpha / 2**attempt,
            fewest=fewest,
            episodes=int(max(min(patience, self._most(near)), 0 if is_ranged else fewest)),
        )
        return self._at(value, ask)

    def _needs(self, visit: Visit) -> float:
        return visit.glance.needs(self._alpha, self._box.at_random) if visit.glance else 0.0

    def _around(self, value: float) -> Visit | None:
        """With the episodes of the values just beside it, unless those plainly differ."""
        seen, reach = self._seen(), 1.1 * self._parameter.width / _FINE
        near = [visit for x, visit in seen.items() if abs(x - value) <= reach]
        is_smooth = near and all(visit.glance and visit.lead > -CLEAR for visit in near)
        return merged(near) if is_smooth else seen.get(value)

    def _step(self, parts: int) -> float:
        step = self._parameter.width / parts
        return math.ceil(step) if self._parameter.whole else step

    def _beside(self, edge: float, share: float, end: float) -> float:
        """About this share of the width from the edge, on a lattice, so that episodes add up."""
        own, step = self._parameter, self._step(_FINE)
        away = math.copysign(max(abs(share) * own.width, step / 2), share)
        value = own.rounded(own.low + step * round((edge + away - own.low) / step))
        return min(max(value, min(self._anchor, end)), max(self._anchor, end))

    def _most(self, visit: Visit) -> float:
        own, length = self._tour.examiner.settings, _length(visit)
        if own.max_episodes or own.max_steps:
            return min(own.max_episodes or math.inf, (own.max_steps or math.inf) / length)
        return min(_EPISODES, max(_STEPS / length, 2 * _FEWEST))

    def _at(self, value: float, ask: Ask) -> Request:
        return self._box.at({self._parameter.name: value}), ask

    def _seen(self) -> dict[float, Visit]:
        """By rising value."""
        name, defaults, found = self._parameter.name, self._box.defaults, defaultdict(list)
        for site, visit in (*self._tour.found, *self._tour.probed):
            value = site.values[name]
            if site.values == defaults | {name: value} and value == self._parameter.rounded(value):
                found[value].append(visit)
        return {value: merged(found[value]) for value in sorted(found)}

    def _beyond_anchor(self, seen: dict[float, Visit], sign: int) -> Iterator[float]:
        return (value for value in list(seen)[::sign] if sign * (value - self._anchor) >= 0)

    def _outward(self, seen: dict[float, Visit], sign: int) -> list[float]:
        """From the anchor to the first value that plainly looks to fail."""
        values = list(self._beyond_anchor(seen, sign))
        return values[: 1 + len([*takewhile(lambda value: seen[value].lead > -CLEAR, values)])]

    def _unbroken(self, seen: dict[float, Visit], sign: int) -> list[float]:
        """From the anchor, as long as they look to pass."""
        return [*takewhile(lambda value: seen[value].lead >= 0, self._beyond_anchor(seen, sign))]


def together(tour: Tour, works: list[Work]) -> None:
    while lists := [each for work in works for each in islice(work, 1)]:
        requests = [request for each in lists for request in each]
        # The long ones go first, so that no core is left waiting for one at the end.
        tour.visit(sorted(requests, key=lambda each: bool(each[1].glance)), "Finding the ranges")


def _crossing(seen: dict[float, Visit], reach: float) -> tuple[float | None, float]:
    """Where the effects, which run outward, cross 0, and the standard error of that. It is found by
    the best falling curve, and then by a line through the values within ``reach``."""
    values, effects = np.array([*seen]), np.array([*map(_effect, seen.values())])
    weights = np.array([v.glance.episodes if v.glance else 1 for v in seen.values()])
    fit = isotonic_regression(effects, weights=weights, increasing=False).x
    if (first := int((fit >= 0).sum())) in (0, len(fit)):
        return (None if first else values[0]), math.inf
    edge = rough = np.interp(0, fit[[first, first - 1]], values[[first, first - 1]])
    error = math.inf
    for _ in range(2):
        own = weights * (abs(values - edge) <= max(reach, *abs(values[[first, first - 1]] - rough)))
        if np.count_nonzero(own) < 2:
            break
        middle, level = (np.average(each, weights=own) for each in (values, effects))
        spread = own @ (values - middle) ** 2
        slope = own @ ((values - middle) * effects) / spread
        if slope * np.sign(values[-1] - values[0]) * math.sqrt(spread) > -_FIRM:
            break
        edge = np.clip(middle - level / slope, rough - reach, rough + reach)
        error = math.sqrt(1 / own.sum() + (edge - middle) ** 2 / spread) / abs(slope)
    return float(edge), float(error)


def _effect(visit: Visit) -> float:
    """The lead that one episode gives, from -1 to 1."""
    return float(
        np.clip(visit.lead / math.sqrt(visit.glance.episodes if visit.glance else 1), -1, 1)
    )


def _length(visit: Visit) -> float:
    return max(visit.glance.steps / visit.glance.episodes, 1) if visit.glance else 1
