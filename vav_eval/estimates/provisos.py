"""Where no range of scores is known: the weakest assumption under which a verdict holds.

No number of episodes bounds a mean without a bound on the scores. The true bound lies somewhere
below the lowest score seen. If the betting test passes with every floor from there down to L, then
it has passed with the true one, provided only that this is not below L.
"""

import math
from collections.abc import Callable

import numpy as np

from vav_envs.arrays import Floats
from vav_eval.estimates.bounds import lower_bound, reaches
from vav_eval.estimates.ranges import Range

SPANS = 3
"""A verdict allows for scores that lie so many times the span of those seen beyond them."""
_DEPTHS = (0, 1 / 32, 1 / 16, 1 / 8, 0.18, 0.25, 0.35, 0.5, 0.7)
"""Floors to try, as shares of the way down. A lower floor does not always give a lower bound."""
_STRIDE, _FINE_STRIDE = 1.3, 1.02

_Bound = Callable[[Floats, float, float], float]
_Test = Callable[[Floats, float, float, float], bool]
"""Those of ``bounds``, or their like for another statistic than the mean."""


def far_out(seen: Floats, span: float) -> Range:
    """In round numbers."""
    margin = SPANS * span
    low, high = float(seen.min()) - margin, float(seen.max()) + margin
    return Range(-_rounded_up(-low, margin) + 0.0, _rounded_up(high, margin))


def bound_for_any_floor(
    samples: Floats,
    lowest: float,
    alpha: float,
    lower_bound: _Bound = lower_bound,
    reaches: _Test = reaches,
) -> float:
    """A bound below their mean, wherever from ``lowest`` up their true floor is."""
    bound, seen = lower_bound(samples, lowest, alpha), float(samples.min())
    for floor in (seen - depth * (seen - lowest) for depth in _DEPTHS):
        if not reaches(samples, floor, bound, alpha):
            bound = lower_bound(samples, floor, alpha)
    return bound


def lowest_floor(
    samples: Floats, target: float, floor: float, alpha: float, reaches: _Test = reaches
) -> float:
    """How far a floor with which their mean reaches the target can be lowered, in round numbers."""
    depth = target - floor
    for stride in (_STRIDE, _FINE_STRIDE) if depth > 0 else ():
        while reaches(samples, target - depth * stride, target, alpha):
            depth *= stride
    return min(floor, _rounded_up(target - depth, depth))


def _rounded_up(value: float, size: float) -> float:
    """To the second digit of ``size``."""
    if not size > 0:
        return value
    digits = 1 - math.floor(math.log10(size))
    return round(float(np.ceil(value * 10.0**digits)) / 10.0**digits, digits) + 0.0
