"""Holding a rule against real episodes."""

from dataclasses import dataclass

import numpy as np

from vav_envs.arrays import Floats, Ints
from vav_eval.episodes.player import Player
from vav_eval.episodes.record import Episode
from vav_eval.estimates.evidence import Budget, gather
from vav_eval.estimates.ranges import Range, score_range
from vav_eval.estimates.references import Contest, Reference, random_play, with_source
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
    if known is None:
        seen = np.array([e.score for e in random_play(world, settings).episodes if not e.cut])
    target, bounds = sign * rule.threshold, known and _turned(known, sign)
    runner = _RuleRunner(player, rule)
    contest = Contest(runner, Reference(rule.text, target), bounds, source, player)
    can_pass = bounds is None or target != bounds.high or bounds.low == bounds.high
    budget = Budget.of(settings, contest)
    if not can_pass:
        budget = Budget.of(settings, contest, _EPISODES_WITHOUT_PASS)
        runner.first_batch = _until_broken(_RuleRunner(player, rule), target, budget)
        budget = Budget(runner.first_batch, budget.steps)
    found = gather(contest, 0.0, settings.confidence, budget, sign * seen, len(world.weights))
    verdict = found.verdict
    if verdict == "inconclusive" and (unsettled := found.own.low != found.own.high).any():
        raise Unending(int(found.own.lengths[unsettled].max()))
    if rule.strict and verdict == "pass" and found.gap.high >= 0:
        verdict = "inconclusive"
    return Estimate(
        verdict,
        sign * float(found.own.returns.mean()) + 0.0,
        _turned(Range(target - found.gap.high, target - found.gap.low), sign),
        len(found.own),
        _turned(found.range, sign),
        source,
        found.needed,
        None if found.stray is None else sign * found.stray,
        can_pass,
        player.interview.interrupted,
    )


def _until_broken(runner: EnvRunner, target: float, budget: Budget) -> int:
    """The episodes to play where a single one can break the rule, and none can prove it."""
    count = 0

    def is_broken() -> bool:
        nonlocal count
        while count < len(runner.player.episodes):
            count += 1
            broken = runner.run(1).high[0] < target
            if broken or count >= budget.episodes or runner.questions >= budget.steps:
                return True
        return False

    try:
        runner.player.play_until(is_broken, budget.episodes, budget.steps)
    except KeyboardInterrupt:
        runner.player.interview.interrupted = True
    return max(count, 1)


def _turned(bounds: Range, sign: int) -> Range:
    return bounds if sign > 0 else Range(0.0 - bounds.high, 0.0 - bounds.low)
