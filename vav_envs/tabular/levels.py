"""Features for a world that has none, made from the rewards that it can pay."""

import numpy as np

from vav_envs.arrays import Floats

MAX_REWARD_LEVELS = 32
ONLY_REWARD = ("reward",)


def reward_levels(rewards: Floats) -> tuple[tuple[str, ...], Floats]:
    """Names and weights: a feature for each distinct reward, or the reward itself if many."""
    levels = np.unique(rewards) + 0.0
    if len(levels) > MAX_REWARD_LEVELS:
        return ONLY_REWARD, np.ones(1)
    short = tuple(f"reward {level:.6g}" for level in levels)
    exact = tuple(f"reward {level:.17g}" for level in levels)
    return short if len(set(short)) == len(short) else exact, levels
