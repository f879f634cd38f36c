"""What every report gives, whatever the bar: the score, its parts, and the chances of events."""

import math
from dataclasses import replace

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.tabular.totals import feature_totals, mean_total
from vav_eval.episodes.player import Player
from vav_eval.estimates.evidence import Limits, mean_interval
from vav_eval.estimates.provisos import far_out
from vav_eval.estimates.ranges import Range, score_range
from vav_eval.estimates.references import seen_beside
from vav_eval.requirements.outcome import Outcome
from vav_eval.requirements.rules import Exact, Ruling
from vav_eval.world import World
from vav_eval.world.settings import Settings

_EPISODES, _STEPS = 20, 20_000
_WITHOUT_A_RANGE = 30
"""Fewer episodes give an interval that is wider than their scores."""


def play_to_measure(player: Player, settings: Settings, *, in_full: bool) -> None:
    """A few episodes. ``in_full`` is as many as the tester allows, if they set a limit."""
    limits, before = Limits.of(settings, _EPISODES, _STEPS), len(player.episodes)
    if not (in_full and limits.are_testers):
        limits = Limits(min(limits.episodes, _EPISODES), min(limits.steps, _STEPS))

    def is_cut() -> bool:
        return len(player.episodes) > before and player.episodes[-1].cut

    player.play_until(is_cut, limits.episodes, limits.steps, all_at_once=True)


def measure(
    found: Outcome, player: Player, exact: dict[str | None, Exact | None], settings: Settings
) -> None:
    """``settings`` holds the tester's range only if it is one of scores."""
    world, given = player.world, player.interview.settings
    played, earned = player.episodes, None
    if (score := exact.get(None)) and found.audit:
        found.score = score.value
        if not math.isnan(score.value):
            found.score_interval = score.value, score.value
            earned = _exact_parts(world, found.audit.policy, score.value)
    elif played and not any(episode.cut for episode in played):
        scores = np.array([episode.score for episode in played])
        found.score, found.score_episodes = float(scores.mean()), len(played)
        if not (found.unalike or player.interview.errors):
            _bound(found, player, scores, settings)
        earned = world.weights * np.mean([episode.totals for episode in played], axis=0)
    if earned is not None:
        found.parts = world.by_feature(earned)
    for name in given.events if played else ():
        if all(name not in rule.names for rule in given.rules):
            share, known = np.mean([name in each.events for each in played]), exact.get(name)
            found.chances[name] = (known.value, 0) if known else (float(share), len(played))
    limit = world.model and world.model.time_limit
    if found.audit and limit and 1e-3 < world.gamma**limit < 1:
        policy = found.audit.policy
        found.limited_return = mean_total(world.finite, policy, world.weights, world.gamma)


def _with_value(ruling: Ruling, score: float) -> Ruling:
    """Rules on the score differ in which weighed episodes they heed, but there is one score."""
    estimate = ruling.estimate
    if not (estimate and ruling.rule.is_of_score and score in estimate.interval):
        return ruling
    requirement = replace(ruling.requirement, value=score)
    return replace(ruling, requirement=requirement, estimate=replace(estimate, value=score))


def _exact_parts(world: World, policy: Floats, score: float) -> Floats:
    model = world.finite
    if len(world.weights) == 1:
        return np.array([score])
    return feature_totals(model, policy, world.weights, 1, model.time_limit)


def _bound(found: Outcome, player: Player, scores: Floats, settings: Settings) -> None:
    """The interval holds however the number of episodes was chosen. A requirement may have it."""
    stated = settings.return_range and Range(*settings.return_range)
    known = stated or score_range(player.world)
    estimates = [each for each in found.score_estimates if each.episodes == len(scores)]
    estimates.sort(key=lambda each: (not each.tail.weighed, not each.tail))
    held = [(each.interval, each.range) for each in estimates]
    if estimates and estimates[0].tail:
        found.score, found.rare_part = estimates[0].value, estimates[0].value - found.score
        found.rulings = [_with_value(ruling, found.score) for ruling in found.rulings]
    if not held and (known or len(scores) >= _WITHOUT_A_RANGE):
        rare = [each.score for each in player.weighed.episodes if not each.cut]
        seen = np.r_[scores, rare, seen_beside(player, settings, 1.0, at_random=known is None)]
        ends, alpha = known or far_out(seen, np.ptp(seen)), (1 - settings.confidence) / 2
        if (known or ends.low < ends.high) and not len(ends.excludes(seen)):
            held = [(mean_interval(scores, scores, ends, alpha, is_known=bool(known)), ends)]
    for interval, ends in held[:1]:
        found.score_interval = interval.low, interval.high
        found.score_range = None if known else (ends.low, ends.high)
