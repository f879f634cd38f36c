"""Choosing few sets that together hold every element."""

import numpy as np

from vav_envs.arrays import Bools


def greedy_cover(holds: Bools) -> list[int]:
    """Rows of ``holds`` (sets, elements), each the one that adds most when it is chosen."""
    gains = holds.sum(axis=1)
    left = np.ones(holds.shape[1], dtype=bool)
    chosen = []
    while gains.any():
        chosen.append(int(gains.argmax()))
        taken = left & holds[chosen[-1]]
        gains -= holds[:, taken].sum(axis=1)
        left &= ~taken
    return chosen


def without_spare(chosen: list[int], holds: Bools) -> list[int]:
    """Drop the sets that later choices made needless."""
    counts = holds[chosen].sum(axis=0)
    kept = []
    for row in reversed(chosen):
        if (counts[holds[row]] > 1).all():
            counts -= holds[row]
        else:
            kept.append(row)
    return kept[::-1]
