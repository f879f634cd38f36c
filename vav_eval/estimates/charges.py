"""What weighed episodes add to a bound that rests on ordinary ones.

A bound that takes L for the lowest value is one on the mean of max(value, L). The mean of the value
itself is that less the mean of what lies below L, which weighed episodes estimate. They can bound
it from below, and never from above, since the pushes may miss a way to fail.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from vav_envs.arrays import Floats
from vav_eval.episodes.record import Plan
from vav_eval.estimates.bounds import lower_bound
from vav_eval.estimates.references import Contest
from vav_eval.estimates.returns import EnvRunner

_ERRORS = 3
_PAIRED = 200
"""A reference plays from the draws of at most so many of the agent's disasters."""


@dataclass(frozen=True)
class Charge:
    """Of the episodes whose value is beyond some cut."""

    cut: float
    furthest: float
    chance: float
    cost: float
    """By how much they are beyond it, as a mean over all episodes."""
    error: float
    """The standard error of that."""
    allowed: float
    """What a verdict allows for."""
    episodes: int


@dataclass(frozen=True)
class Tail:
    """What weighed episodes showed of one estimate."""

    low: Charge | None = None
    high: Charge | None = None
    """Of those beyond the range that the ordinary episodes' bounds rest on. ``high`` is negated."""
    weighed: Charge | None = None
    """Where they bound the mean more tightly: of all those below a cut."""
    raised: float = 0.0
    """Then: what the ordinary ones lost below that cut."""

    def __bool__(self) -> bool:
        return bool(self.low or self.high or self.weighed)

    @property
    def is_beyond(self) -> bool:
        """Some lie outside the range, which then speaks of all the others."""
        return bool(self.low or self.high)

    @property
    def charged(self) -> float:
        return self.low.allowed if self.low else 0.0

    @property
    def credited(self) -> float:
        return self.high.allowed if self.high else 0.0

    @property
    def shift(self) -> float:
        """From the mean of the ordinary episodes to the estimate."""
        lost = self.weighed or self.low
        return self.raised - (lost.cost if lost else 0) + (self.high.cost if self.high else 0)


@dataclass(frozen=True)
class Sample:
    values: Floats
    weights: Floats
    fresh: int

    @classmethod
    def of(cls, contest: Contest, worst: float) -> Self:
        """``worst`` is the agent's lowest ordinary value."""
        runner, other = contest.runner, contest.reference and contest.reference.runner
        if not (
            isinstance(runner, EnvRunner) and contest.player and contest.player.weighed.episodes
        ):
            return cls(np.zeros(0), np.zeros(0), 0)
        weighed = contest.player.weighed
        values, weights = runner.values(weighed.episodes), np.array(weighed.weights)
        if isinstance(other, EnvRunner):
            bad, theirs = np.flatnonzero(values < worst), np.full(len(values), np.nan)
            every = len(bad) // _PAIRED + 1  # Each stands for so many.
            for index in bad[::every].tolist():
                if (key := (id(other.player), index)) not in weighed.beside:
                    plan = Plan(weighed.episodes[index].start, other.player.longest)
                    weighed.beside[key] = other.player.engine.one(plan)
                theirs[index] = other.values([weighed.beside[key]])[0]
            values, weights = values - theirs, weights * every
        return cls(values, weights, weighed.fresh)

    def __neg__(self) -> "Sample":
        return Sample(-self.values, self.weights, self.fresh)

    def below(self, cut: float) -> Charge | None:
        gaps = np.nan_to_num(cut - self.values).clip(0)
        if not gaps.any():
            return None
        costs, counted = gaps * self.weights, slice(-self.fresh, None)
        cost, count = float(costs[counted].mean()), len(costs[counted])
        error = float(costs[counted].std()) / math.sqrt(count)
        chance = float(np.mean((gaps > 0)[counted] * self.weights[counted]))
        allowed = max(cost + _ERRORS * error, float(costs.mean()))
        return Charge(cut, float(np.nanmin(self.values)), chance, cost, error, allowed, count)

    def least_below(self, cut: float, alpha: float) -> float:
        """A bound below the cost of what lies below the cut."""
        costs = np.nan_to_num(cut - self.values).clip(0) * self.weights
        return lower_bound(costs[-self.fresh :], 0.0, alpha) if self.fresh else 0.0
