"""What a number that is given as the reference stands for: a discounted return, or a score."""

from typing import Literal

import numpy as np

from vav_envs.tabular.totals import best_total
from vav_eval.episodes.player import Player
from vav_eval.estimates.evidence import guess_range
from vav_eval.estimates.ranges import Range, known_range, score_range
from vav_eval.estimates.references import random_play
from vav_eval.world import World
from vav_eval.world.settings import Settings

Scale = Literal["return", "score"]

_TO_GUESS = 20


def possible_means(world: World, gamma: float) -> Range | None:
    """The worst and the best that any agent can earn, where that is known."""
    model, weights = world.model, world.weights
    if model is None:
        return score_range(world) if gamma == 1 else known_range(world, gamma)
    return Range(-best_total(model, -weights, gamma), best_total(model, weights, gamma))


def scales_of(number: float, player: Player, settings: Settings) -> list[Scale]:
    """Where γ was only assumed it may be either, unless no agent could earn it on one scale."""
    world = player.world
    if world.objective.gamma_origin != "assumed":
        return ["return"]
    as_return, as_score = possible_means(world, world.gamma), possible_means(world, 1.0)
    if world.model is None:
        played = player.first(
            min(settings.max_episodes or _TO_GUESS, _TO_GUESS if not as_return else 1)
        )
        returns = np.array([episode.features for episode in played]) @ world.weights
        stated = settings.return_range and Range(*settings.return_range)
        if stated and len(stated.excludes(returns)):
            return ["score"]
        if stated and len(stated.excludes(np.array([episode.score for episode in played]))):
            return ["return"]
        if any(episode.cut for episode in played) and not as_score:
            return ["return"]
        if as_return is None:
            # A score is never ruled out by a guess: that could pass an agent that earns too little.
            others = [world.weights @ e.features for e in random_play(world, settings).episodes]
            as_return = guess_range(np.append(returns, others))
    ranges: dict[Scale, Range | None] = {"return": as_return, "score": as_score}
    possible = [scale for scale, known in ranges.items() if known is None or number in known]
    return possible or list(ranges)
