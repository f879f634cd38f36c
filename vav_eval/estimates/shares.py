"""Bounds on a quantile, and on the mean of the lowest share, that hold wherever one stops.

The first are those of a chance: the quantile is at least v if less than the share lies below v.
The second rest on CVaR = max over t of t − E[(t − X)⁺] / share (Rockafellar and Uryasev), whose
maximum is at the quantile.
"""

import math
from bisect import bisect_left
from itertools import pairwise

import numpy as np

from vav_envs.arrays import Floats
from vav_eval.estimates.bounds import lower_bound, reaches, wins
from vav_eval.estimates.ranges import Range

_ROUNDING = 1e-11
_CELLS, _HALVINGS = 48, 36
_GROWTH = 1.25


def quantile(values: Floats, chances: Floats | None, share: float) -> float:
    """The least value that has so large a share at or below it. None stands for equal chances."""
    values, up_to = _ordered(values, chances)
    return float(values[up_to[:-1].searchsorted(share * (1 - _ROUNDING))])


def lowest_mean(values: Floats, chances: Floats | None, share: float) -> float:
    values, up_to = _ordered(values, chances)
    taken = np.diff(up_to.clip(max=share), prepend=0.0)
    edge = values[np.flatnonzero(taken)[-1]]  # So that equal values give just that value.
    return float(edge + taken @ (values - edge) / share)


def _ordered(values: Floats, chances: Floats | None) -> tuple[Floats, Floats]:
    order = values.argsort()
    equal = np.arange(1, len(order) + 1) / len(order)
    return values[order], equal if chances is None else chances[order].cumsum()


def quantile_interval(samples: Floats, share: float, alpha: float) -> Range:
    """Each end is wrong with a chance of at most ``alpha``, and is infinite until it is known."""
    ordered, places = np.append(np.sort(samples), math.inf), np.arange(len(samples))

    def fewest(chance: float) -> int:
        """The hits that would show a chance to be at least this."""
        counts = range(len(samples) + 1)
        return bisect_left(
            counts, True, key=lambda k: reaches(np.where(places < k, 1.0, 0), 0, chance, alpha)
        )

    above = fewest(1 - share)
    low = ordered[len(samples) - above] if above <= len(samples) else -math.inf
    return Range(float(low), float(ordered[fewest(share) - 1]))


def lowest_reach(samples: Floats, floor: float, target: float, alpha: float, share: float) -> bool:
    """Whether the mean of the lowest share is shown to be at least ``target``.

    Were it not, min(X, t) would have a mean below share · target + (1 − share) · t for every t.
    So each sample may have its own t: the quantile of those before it.
    """
    if target <= floor:
        return True
    caps, begin = np.full(len(samples), target), 1
    while begin < len(samples):
        end, place = math.ceil(begin * _GROWTH), int(share * begin)
        caps[begin:end], begin = max(np.partition(samples[:begin], place)[place], target), end
    means = share * (target - floor) + (1 - share) * (caps - floor)
    return wins(np.maximum(np.minimum(samples, caps) - floor, 0.0) / means, alpha)


def lowest_lower_bound(samples: Floats, floor: float, alpha: float, share: float) -> float:
    low, high = floor, lowest_mean(samples, None, share)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        is_shown = lowest_reach(samples, floor, middle, alpha, share)
        low, high = (middle, high) if is_shown else (low, middle)
    return low


def lowest_miss(samples: Floats, ceiling: float, target: float, alpha: float, share: float) -> bool:
    """Whether it is shown to be at most ``target``. With enough samples that needs no ceiling."""
    cells = _cells(samples, ceiling, alpha, share)
    return bool(cells) and all(
        reaches(np.maximum(low - samples, 0.0), 0.0, share * (high - target), alpha / 2)
        for low, high in cells
    )


def lowest_upper_bound(samples: Floats, ceiling: float, alpha: float, share: float) -> float:
    bounds = (
        high - lower_bound(np.maximum(low - samples, 0.0), 0.0, alpha / 2) / share
        for low, high in _cells(samples, ceiling, alpha, share)
    )
    return max(bounds, default=ceiling)


def _cells(
    samples: Floats, ceiling: float, alpha: float, share: float
) -> list[tuple[float, float]]:
    """They cover where the true quantile t may be. If it is lower, the mean below it is too."""
    top = min(quantile_interval(samples, share, alpha / 2).high, ceiling)
    if top == math.inf:
        return []
    mean = lowest_mean(samples, None, share)
    return list(dict.fromkeys(pairwise(np.linspace(mean, max(top, mean), _CELLS + 1).tolist())))
