"""What every report gives, whatever the bar: the score, its parts, and the chances of events."""

import math

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.tabular.totals import feature_totals, mean_total
from vav_eval.episodes.player import Player
from vav_eval.estimates.bounds import lower_bound, upper_bound
from vav_eval.estimates.evidence import guess_range
from vav_eval.estimates.ranges import Range, score_range
from vav_eval.harness.stopping import until_interrupted
from vav_eval.requirements.outcome import Outcome
from vav_eval.requirements.rules import Exact
from vav_eval.world import World
from vav_eval.world.settings import Settings

_EPISODES, _STEPS = 20, 20_000
_TO_GUESS_A_RANGE = 10


def measure(
    found: Outcome, player: Player, exact: dict[str | None, Exact | None], settings: Settings
) -> None:
    """``settings`` holds the tester's range only if it is one of scores."""
    world, given = player.world, player.interview.settings
    unruled = [e for e in given.events if all(rule.event != e for rule in given.rules)]
    if not all(exact.get(name) for name in (None, *unruled)):
        episodes = min(given.max_episodes or _EPISODES, _EPISODES)
        steps = min(given.max_steps or _STEPS, _STEPS)
        before = len(player.episodes)
        with until_interrupted(player.interview):
            player.play_until(lambda: any(e.cut for e in player.episodes[before:]), episodes, steps)
    played, earned = player.episodes, None
    if (score := exact.get(None)) and found.audit:
        found.score = score.value
        if not math.isnan(score.value):
            found.score_interval = score.value, score.value
            earned = _exact_parts(world, found.audit.policy, score.value)
    elif played and not any(episode.cut for episode in played):
        scores = np.array([episode.score for episode in played])
        found.score, found.score_episodes = float(scores.mean()), len(played)
        found.score_interval = _interval(scores, found, settings)
        earned = world.weights * np.mean([episode.totals for episode in played], axis=0)
    if earned is not None:
        found.parts = dict(zip(world.feature_names, (earned + 0.0).tolist(), strict=True))
    for name in unruled if played else ():
        share = np.mean([name in episode.events for episode in played])
        known = exact.get(name)
        found.chances[name] = (known.value, 0) if known else (float(share), len(played))
    limit = world.model and world.model.time_limit
    if found.audit and limit and 1e-3 < world.gamma**limit < 1:
        policy = found.audit.policy
        found.limited_return = mean_total(world.finite, policy, world.weights, world.gamma)


def _exact_parts(world: World, policy: Floats, score: float) -> Floats:
    model = world.finite
    if len(world.weights) == 1:
        return np.array([score])
    return feature_totals(model, policy, world.weights, 1, model.time_limit)


def _interval(scores: Floats, found: Outcome, settings: Settings) -> tuple[float, float] | None:
    """It holds however the number of episodes was chosen. None where no range is to be had."""
    ruled = [r.estimate for r in found.rulings if r.estimate and r.rule.event is None]
    stated = settings.return_range and Range(*settings.return_range)
    known = stated or score_range(found.interview.world)
    if known is None:
        known = guess_range(scores)
        for each in ruled:  # A rule's guess also holds random play.
            if len(each.range.excludes(scores)):
                known = guess_range(np.append(scores, [each.range.low, each.range.high]))
            else:
                known = each.range
        if known.low == known.high or len(scores) < _TO_GUESS_A_RANGE:
            return None
    if len(known.excludes(scores)):
        return None
    alpha = (1 - settings.confidence) / 2
    return lower_bound(scores, known.low, alpha), upper_bound(scores, known.high, alpha)
