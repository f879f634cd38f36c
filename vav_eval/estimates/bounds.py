"""Confidence bounds on a mean that hold at every sample size at once, so that one may stop early.

To reject "the mean of x ≥ 0 is at most m", bet a share f of one's wealth on each sample, which
multiplies it by 1 − f + f·x/m. If the claim is true this is a supermartingale, and so is an
average over several f. By Ville's inequality it then ever reaches 1/α with probability at most α.
Nothing is assumed of the distribution but the floor, which is what allows for rare disasters.
"""

import math

import numpy as np
from scipy.optimize import brentq

from vav_envs.arrays import Floats, Ints

# Bold bets win when returns hardly vary, which is common, and timid ones when they are noisy.
_SHARES = np.array([0.999, 0.75, *0.5 ** np.arange(1, 11)])
_LOG_STAKES = np.log([0.5, *[0.5 / (len(_SHARES) - 1)] * (len(_SHARES) - 1)])


def lower_bound(samples: Floats, floor: float, alpha: float) -> float:
    """A bound below the mean of samples that cannot be below ``floor``."""
    heights, counts = np.unique(np.maximum(samples - floor, 0.0), return_counts=True)
    mean = float(heights @ counts) / len(samples)
    if mean == 0:
        return floor

    def evidence(share_of_mean: float) -> float:
        return _evidence(heights / (mean * share_of_mean), counts, alpha)

    if evidence(1e-12) <= 0:
        return floor
    return floor + mean * brentq(evidence, 1e-12, 1.0, xtol=1e-13)


def upper_bound(samples: Floats, ceiling: float, alpha: float) -> float:
    """A bound above the mean of samples that cannot be above ``ceiling``."""
    return -lower_bound(-samples, -ceiling, alpha) + 0.0


def reaches(samples: Floats, floor: float, target: float, alpha: float) -> bool:
    """Whether the lower bound is at least ``target``, without searching for it."""
    if target <= floor:
        return True
    return wins(np.maximum(samples - floor, 0.0) / (target - floor), alpha)


def wins(ratios: Floats, alpha: float) -> bool:
    """Whether these values of x/m reject the claim. Each may have its own m, set beforehand."""
    return _evidence(*np.unique(ratios, return_counts=True), alpha) >= 0


def samples_to_exceed(
    samples: Floats, floor: float, target: float, alpha: float, errors: float = 3
) -> float:
    """Roughly the samples in all with which the lower bound would rise above ``target``, if the
    true mean were so many standard ``errors`` above theirs."""
    if target <= floor:
        return 0.0 if (samples > floor).any() else math.inf
    luck = errors * samples.std() / math.sqrt(len(samples))
    heights, counts = np.unique(np.maximum(samples + luck - floor, 0.0), return_counts=True)
    growth = _log_gains(heights / (target - floor)) @ counts / len(samples)
    winning = growth > 0
    return float(
        (-(math.log(alpha) + _LOG_STAKES[winning]) / growth[winning]).min(initial=math.inf)
    )


def _evidence(ratios: Floats, counts: Ints, alpha: float) -> float:
    """The log of the wealth as a share of 1/α, after these values of x/m."""
    return float(np.logaddexp.reduce(_log_gains(ratios) @ counts + _LOG_STAKES)) + math.log(alpha)


def _log_gains(ratios: Floats) -> Floats:
    """(N,) → (F, N)"""
    return np.log1p(_SHARES[:, None] * (ratios - 1))
