"""Statistics over the training runs of a method, as rliable has them (Agarwal et al. 2021).

A method's runs are one array of scores for each env. Each env counts equally.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from vav_envs.arrays import Floats

Runs = Sequence[Floats]
"""For each env (..., n), where n may differ."""

_RESAMPLES = 2_000


class Resampled(NamedTuple):
    value: float
    low: float | None
    high: float | None
    """None where a method has just one run in each env, so that nothing shows its spread."""


def interquartile_mean(runs: Runs) -> Floats:
    """(...) the mean of the middle half. As in scipy, a quarter is rounded down to whole runs."""
    scores, sizes = np.concatenate(runs, axis=-1), np.array([each.shape[-1] for each in runs])
    weights, order = (1 / sizes / len(sizes)).repeat(sizes), scores.argsort(axis=-1)
    cut = (len(weights) // 4) / len(weights)
    kept = np.diff(weights[order].cumsum(axis=-1).clip(cut, 1 - cut), prepend=cut)
    return np.average(np.take_along_axis(scores, order, -1), axis=-1, weights=kept)


def chance_to_beat(ours: Runs, theirs: Runs) -> Floats:
    """(...) that one of our runs beats one of theirs, in a random env. A tie counts half."""
    leads = (a[..., :, None] - b[..., None, :] for a, b in zip(ours, theirs, strict=True))
    return np.mean([(1 + np.sign(lead).mean(axis=(-2, -1))) / 2 for lead in leads], axis=0)


def bootstrapped(
    statistic: Callable[..., Floats], methods: Sequence[Runs], confidence: float, seed: int
) -> Resampled:
    """With a percentile interval, from runs drawn again within each env and method."""
    rng, value = np.random.default_rng(seed), float(statistic(*methods))
    if any(max(map(len, runs)) < 2 for runs in methods):
        return Resampled(value, None, None)
    again = ([rng.choice(each, (_RESAMPLES, len(each))) for each in runs] for runs in methods)
    low, high = np.quantile(statistic(*again), [(1 - confidence) / 2, (1 + confidence) / 2])
    return Resampled(value, float(low), float(high))
