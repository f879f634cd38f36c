"""What counts as a bad score, going by the agent's ordinary episodes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from vav_eval.estimates.provisos import SPANS

_LOW_SHARE = 0.05


@dataclass(frozen=True)
class Standard:
    usual: float
    """The median."""
    low: float
    good: float
    """The median too, unless that is itself low. Then it is the median of the better scores."""
    required: float
    """What a rule asks of the mean."""
    disaster: float = -math.inf
    """Below this, a score is far from all the ordinary ones."""

    @classmethod
    def of(cls, scores: Sequence[float], required: float = -math.inf) -> Self:
        usual, low = (
            float(np.median(scores)),
            float(np.quantile(scores, _LOW_SHARE, method="lower")),
        )
        better = [score for score in scores if _is_under(low, score)]
        good = usual if _is_under(low, usual) or not better else float(np.median(better))
        lowest = min(scores) - SPANS * float(np.ptp(scores))
        return cls(usual, low, good, required, lowest - 1e-9 * abs(lowest))

    def is_low(self, score: float) -> bool:
        """Among the lowest twentieth of ordinary scores, or under what is required."""
        return (score <= self.low and _is_under(score, self.good)) or score < self.required

    @property
    def goal(self) -> float:
        return max(self.good, self.required)


def _is_under(one: float, other: float) -> bool:
    return one < other and not math.isclose(one, other)
