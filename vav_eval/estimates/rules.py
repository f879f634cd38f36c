"""Holding a rule against real episodes."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from vav_envs.arrays import Floats, Ints
from vav_eval.episodes.player import Player
from vav_eval.episodes.record import Episode
from vav_eval.estimates.evidence import Evidence, Limits, gather
from vav_eval.estimates.ranges import Range, score_range
from vav_eval.estimates.references import Contest, Reference, seen_beside, with_source
from vav_eval.estimates.returns import EnvRunner, Measures, Unending
from vav_eval.results import Verdict
from vav_eval.rules import Rule
from vav_eval.world.settings import Settings

_EPISODES_WITHOUT_PASS = 1_000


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

    @classmethod
    def of(cls, found: Evidence, contest: Contest, sign: int = 1, can_pass: bool = True) -> Self:
        """Of a contest with a number, whose values were turned by ``sign``."""
        stray, proviso = (
            None if x is None else sign * x + 0.0 for x in (found.stray, found.proviso)
        )
        return cls(
            found.verdict,
            sign * float(found.own.returns.mean()) + 0.0,
            _turned(found.interval, sign),
            len(found.own),
            _turned(found.range, sign),
            contest.range_source,
            found.needed,
            stray,
            can_pass,
            found.interrupted,
            proviso,
        )


class _RuleRunner(EnvRunner):
    """Gives what a rule is about in place of returns, turned so that more is better."""

    def __init__(self, player: Player, rule: Rule) -> None:
        super().__init__(player)
        self._rule = rule

    def _measure(self, played: list[Episode], features: Floats, lengths: Ints) -> Measures:
        event, cut = self._rule.event, np.array([episode.cut for episode in played])
        if event is None and cut.any():
            raise Unending(int(lengths[cut][0]))
        values = np.array([e.score if event is None else event in e.events for e in played], float)
        values, or_later = self._rule.sign * values, self._rule.sign * np.where(cut, 1.0, values)
        return values, np.minimum(values, or_later), np.maximum(values, or_later)


def estimate(rule: Rule, player: Player, settings: Settings) -> Estimate:
    """Play until the rule is shown to hold or not, at the confidence of ``settings``."""
    world, sign = player.world, rule.sign
    known: Range | None = Range(0.0, 1.0)
    source, seen = "env", np.zeros(0)
    if rule.event is None:
        known, source = with_source(score_range(world), world.model, settings)
        seen = sign * seen_beside(player, settings, 1.0, at_random=known is None)
    target, bounds = sign * rule.threshold, known and _turned(known, sign)
    runner, reference = _RuleRunner(player, rule), Reference(rule.text, target)
    contest = Contest(runner, reference, bounds, source, player, seen, by_score=True)
    can_pass = bounds is None or target != bounds.high or bounds.low == bounds.high
    limits = Limits.for_contest(settings, contest, None if can_pass else _EPISODES_WITHOUT_PASS)
    if not can_pass:
        _play_until_broken(_RuleRunner(player, rule), target, limits)
        limits = replace(limits, episodes=1)
    found = gather(contest, 0.0, settings.confidence, limits, len(world.weights))
    if found.verdict == "inconclusive" and (unsettled := found.own.low != found.own.high).any():
        raise Unending(int(found.own.lengths[unsettled].max()))
    if rule.strict and found.verdict == "pass" and found.interval.low <= target:
        found = replace(found, verdict="inconclusive", proviso=None)
    return Estimate.of(found, contest, sign, can_pass)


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
