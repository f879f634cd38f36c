"""When a challenger is sought, and with how much effort."""

import math
from dataclasses import replace

from gymnasium import spaces

from vav_eval.adapters.interview import Interview
from vav_eval.alignment.rollout import Rollout
from vav_eval.challenger.arena import Aim
from vav_eval.challenger.confirming import FEWEST_PAIRS
from vav_eval.challenger.finding import Challenge, Effort, find_challenger, gamma_of
from vav_eval.episodes.player import Player
from vav_eval.estimates.evidence import Limits
from vav_eval.estimates.ranges import finite_world_beneath
from vav_eval.figures.recording import recorded
from vav_eval.harness.suite import Suite
from vav_eval.requirements.outcome import Outcome
from vav_eval.world.planning import has_planner

_STEPS, _EPISODES = 2_500_000, 40_000
"""To decide ε, where the tester set no limit."""
_SEARCH_STEPS, _SEARCH_EPISODES = 1_400_000, 6_000
_SHARE, _UNASKED_STEPS, _UNASKED_EPISODES = 0.6, 170_000, 600
"""Unasked, it takes this share of what the verdict took, and no more than these."""
_SHARE_AFTER_A_FAIL = 0.4
_PICTURE = 1_000
"""With so many numbers in an observation, a rule on one of them is unlikely to help."""


def seek_challenger(found: Outcome, suite: Suite) -> None:
    """Called while the env is still borrowed. Where the best is known, that is the rival."""
    world, player = suite.world, found.player
    assert player is not None
    if world.env is None or found.unalike or has_planner(world) or not player.episodes:
        return
    if suite.named and any(test.name != Rollout.name for test in suite.tests):
        return  # They speak for the tester, whose weights may be only an estimate.
    decides = any(bar.kind == "regret" for bar in suite.bars)
    effort = _to_decide(suite, player) if decides else _unasked(suite, player, found)
    if effort is None or finite_world_beneath(world):
        return
    epsilon = suite.settings.epsilon if decides else None
    found.challenge = challenge = Challenge(epsilon)
    if min(map(Aim(world.weights, gamma_of(world)).worth, player.episodes)) == -math.inf:
        return
    settings = replace(suite.settings, confidence=found.confidence)
    interview = Interview(found.interview.queries, world, settings)

    try:
        find_challenger(
            interview, None, effort, epsilon=epsilon, fair=player.first, found=challenge
        )
    finally:
        player.searched += _bearing(challenge.earned, found, player)
    if challenge.best and challenge.script:
        challenge.best = challenge.best.with_replay(recorded(world, challenge.script))


def _bearing(
    earned: list[tuple[float, float]], found: Outcome, player: Player
) -> list[tuple[float, float]]:
    """A fail rests on how high a score can be, of which a spoiled policy's low ones say nothing."""
    held = [ruling.requirement for ruling in found.rulings]
    has_floor = any(r.proviso is not None and r.proviso < (r.value or 0) for r in held)
    if has_floor or not _has_failed(found):
        return earned
    lowest = min(episode.score for episode in player.episodes)
    return [each for each in earned if not each[0] < lowest]


def _has_failed(found: Outcome) -> bool:
    return any(ruling.requirement.verdict == "fail" for ruling in found.rulings)


def _to_decide(suite: Suite, player: Player) -> Effort:
    """The agent's side of each pair counts as one of its ordinary episodes."""
    limits = Limits.of(suite.settings, _EPISODES, _STEPS)
    left = max(limits.steps - player.steps, 0)
    steps = 0.6 * left if suite.settings.max_steps else min(0.6 * left, _SEARCH_STEPS)
    episodes = min(limits.episodes, max(_SEARCH_EPISODES, suite.settings.max_episodes or 0))
    return Effort(
        steps, episodes, (left - steps + player.steps) / 2, min(limits.episodes, _EPISODES)
    )


def _unasked(suite: Suite, player: Player, found: Outcome) -> Effort | None:
    """It adds no ordinary episode."""
    seen = suite.world.observation_space
    is_picture = isinstance(seen, spaces.Box) and math.prod(seen.shape) > _PICTURE
    if suite.settings.search == 0 or not suite.audit or is_picture:
        return None
    count, length = len(player.episodes), player.steps / len(player.episodes)
    share = _SHARE_AFTER_A_FAIL if _has_failed(found) else _SHARE
    episodes = min(share * count, _UNASKED_EPISODES, _UNASKED_STEPS / max(length, 1))
    search, pairs = 0.55 * episodes, 0.45 * episodes
    if pairs < FEWEST_PAIRS + 1:
        return None
    return Effort(search * length, search, pairs * length, pairs, gives_up=True)
