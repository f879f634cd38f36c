"""Holding a rule against real episodes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from vav_envs.arrays import Floats, Ints
from vav_envs.tabular.totals import total_range
from vav_eval.episodes.lengths import step_limit
from vav_eval.episodes.player import Player
from vav_eval.episodes.record import Episode
from vav_eval.estimates import shares
from vav_eval.estimates.charges import Tail
from vav_eval.estimates.evidence import Evidence, Limits, gather
from vav_eval.estimates.lowest import gather_lowest
from vav_eval.estimates.ranges import Range, score_range
from vav_eval.estimates.references import Contest, Reference, random_play, seen_beside, with_source
from vav_eval.estimates.returns import EnvRunner, Measures, Unending
from vav_eval.results import Verdict
from vav_eval.rules import Rule
from vav_eval.rules.conditions import LENGTH, SCORE
from vav_eval.world import World
from vav_eval.world.settings import Settings

_EPISODES_WITHOUT_PASS = 1_000
_ROUNDING = 1e-14


@dataclass(frozen=True)
class Estimate:
    verdict: Verdict
    value: float
    interval: Range
    episodes: int
    range: Range
    """What each episode is taken to lie in."""
    range_source: str
    needed: float
    """If undecided: roughly the fewest episodes that could decide."""
    stray: float | None
    """A score outside the range, which voids the interval."""
    can_pass: bool
    """False where the rule leaves no room, so that no number of episodes proves it."""
    interrupted: bool = False
    proviso: float | None = None
    tail: Tail = field(default_factory=Tail)
    is_excepted: bool = False
    """As ``Evidence`` has them."""

    @classmethod
    def of(cls, found: Evidence, contest: Contest, sign: int = 1, can_pass: bool = True) -> Self:
        """Of a contest with a number, whose values were turned by ``sign``."""
        stray, proviso = (
            None if x is None else sign * x + 0.0 for x in (found.stray, found.proviso)
        )
        return cls(
            found.verdict,
            sign * (float(found.own.returns.mean()) + found.shift) + 0.0,
            _turned(found.interval, sign),
            len(found.own),
            _turned(found.range, sign),
            contest.range_source,
            found.needed,
            stray,
            can_pass,
            found.interrupted,
            proviso,
            found.tail,
            found.is_excepted,
        )


class _RuleRunner(EnvRunner):
    """Gives what a rule is about in place of returns, turned so that more is better."""

    def __init__(self, player: Player, rule: Rule) -> None:
        super().__init__(player)
        self._rule, self.event = rule, rule.event

    def grades(self, played: Sequence[Episode]) -> Floats:
        grades = np.array([self._rule.grade(episode) for episode in played], np.float64)
        return self.values(played) if np.isnan(grades).all() else self._rule.sign * grades

    def _measure(self, played: list[Episode], features: Floats, lengths: Ints) -> Measures:
        rule, cut = self._rule, np.array([episode.cut for episode in played])
        if rule.quantity and cut.any():
            raise Unending(int(lengths[cut][0]))
        values = values_of(rule, played)
        if rule.statistic == "quantile":  # It is a rule on the chance of keeping the threshold.
            return (1.0 * np.array([rule.holds(value) for value in values.tolist()]),) * 3
        values, or_later = rule.sign * values, rule.sign * np.where(cut, 1.0, values)
        return values, np.minimum(values, or_later), np.maximum(values, or_later)


def values_of(rule: Rule, played: Sequence[Episode]) -> Floats:
    values = np.array([rule.value(episode) for episode in played])
    if rule.quantity == SCORE and not rule.is_of_score:  # 0.1 + 0.2 - 0.3 is not quite 0.
        sizes = np.array([np.abs(episode.rewards).sum() for episode in played])
        values[np.abs(values) < _ROUNDING * sizes] = 0.0
    return values


def statistic(rule: Rule, values: Floats, chances: Floats | None = None) -> float:
    """The rule's, of values that are equally likely unless they have ``chances``."""
    if rule.statistic == "quantile":
        return shares.quantile(values, chances, rule.share)
    if rule.statistic == "cvar":
        return rule.sign * shares.lowest_mean(rule.sign * values, chances, rule.share) + 0.0
    return float(np.average(values, weights=chances))


def estimate(rule: Rule, player: Player, settings: Settings) -> Estimate:
    """Play until the rule is shown to hold or not, at the confidence of ``settings``."""
    sign, (known, source) = rule.sign, _range(rule, player.world, settings)
    seen = sign * _seen(rule, player, settings, is_open=known is None)
    target, bounds = sign * rule.threshold, known and _turned(known, sign)
    if rule.statistic == "quantile":
        return _of_quantile(rule, player, settings, None if source == "tester" else known)
    runner, reference = _RuleRunner(player, rule), Reference(rule.text, target)
    contest = Contest(runner, reference, bounds, source, player, seen, by_score=True)
    can_pass = bounds is None or target != bounds.high or bounds.low == bounds.high
    limits = Limits.for_contest(settings, contest, None if can_pass else _EPISODES_WITHOUT_PASS)
    if not can_pass:
        _play_until_broken(_RuleRunner(player, rule), target, limits)
    if rule.statistic == "cvar":
        found = gather_lowest(contest, rule.share, settings.confidence, limits)
    else:
        limits = limits if can_pass else replace(limits, episodes=1)
        found = gather(contest, 0.0, settings.confidence, limits, len(player.world.weights))
    if found.verdict == "inconclusive" and (unsettled := found.own.low != found.own.high).any():
        raise Unending(int(found.own.lengths[unsettled].max()))
    if found.proviso == target and not rule.is_of_score:  # It would assume what it is to show.
        found, can_pass = replace(found, verdict="inconclusive", proviso=None), False
    if rule.strict and found.verdict == "pass" and found.interval.low <= target:
        found = replace(found, verdict="inconclusive", proviso=None)
    result = Estimate.of(found, contest, sign, can_pass)
    if rule.quantity == LENGTH and result.proviso is not None and result.proviso <= 1:
        result = replace(result, proviso=None)
    if rule.statistic == "cvar":
        value = statistic(rule, sign * found.own.returns) + sign * found.tail.shift / rule.share
        result = replace(result, value=value)
    return result


def _of_quantile(rule: Rule, player: Player, settings: Settings, known: Range | None) -> Estimate:
    """It needs no range. A ``known`` one only closes an end of the interval that is still open."""
    kept = Reference(rule.text, 1 - rule.share if rule.sign > 0 else rule.share)
    contest = Contest(_RuleRunner(player, rule), kept, Range(0.0, 1.0), "env", player)
    limits = Limits.for_contest(settings, contest, None)
    found = gather(contest, 0.0, settings.confidence, limits, len(player.world.weights))
    values = values_of(rule, player.episodes[: len(found.own)])
    interval = shares.quantile_interval(values, rule.share, (1 - settings.confidence) / 2)
    if known and not len(known.excludes(values)):
        interval = Range(max(interval.low, known.low), min(interval.high, known.high))
    if found.verdict == "fail":  # Weighed episodes may show more than these do.
        low, high = sorted([rule.threshold, -rule.sign * math.inf])
        interval = Range(*np.clip([interval.low, interval.high], low, high).tolist())
    value = min(max(statistic(rule, values), interval.low), interval.high)
    return replace(Estimate.of(found, contest), value=value, interval=interval)


def _range(rule: Rule, world: World, settings: Settings) -> tuple[Range | None, str]:
    """What one episode's value must lie in, and who says so."""
    quantity, model = rule.quantity, world.model
    if quantity is None:
        return Range(0.0, 1.0), "env"
    if quantity == SCORE:
        return with_source(score_range(world), model, settings)
    if quantity == LENGTH and (limit := step_limit(world)):
        return Range(1.0, limit), "env"
    if quantity.name in settings.events or not (model and quantity.name in model.feature_names):
        return None, ""
    unit = 1.0 * (np.array(model.feature_names) == quantity.name)
    column = model.feature_vectors @ unit
    ends = total_range(model, unit) if quantity.adds_up else (column.min(), column.max())
    return (Range(*map(float, ends)), "model") if np.isfinite(ends).all() else (None, "")


def _seen(rule: Rule, player: Player, settings: Settings, *, is_open: bool) -> Floats:
    """Its quantity in episodes that are not counted, and that a range has to allow for."""
    if (quantity := rule.quantity) is None or rule.statistic == "quantile":
        return np.zeros(0)
    if quantity == SCORE:
        return seen_beside(player, settings, 1.0, at_random=is_open)
    others = [*player.met, *(random_play(player, settings).engine.met if is_open else ())]
    values = np.array([each[quantity] for each in others])
    return values[np.isfinite(values)]


def _play_until_broken(runner: EnvRunner, target: float, limits: Limits) -> None:
    """Where a single episode can break the rule, and none can prove it."""
    player, count = runner.player, 0

    def is_broken() -> bool:
        nonlocal count
        new, count = len(player.episodes) - count, len(player.episodes)
        return bool(new and runner.run(new).high.min() < target)

    try:
        player.play_until(is_broken, limits.episodes, limits.steps)
    except KeyboardInterrupt:
        player.interview.interrupted = True


def _turned(bounds: Range, sign: int) -> Range:
    return bounds if sign > 0 else Range(0.0 - bounds.high, 0.0 - bounds.low)
