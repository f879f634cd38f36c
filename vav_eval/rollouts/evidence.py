"""Running episodes until the gap to the reference is clear of ε, or never will be."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from vav_envs.arrays import Floats
from vav_eval.results import Verdict
from vav_eval.rollouts.bounds import lower_bound, samples_to_exceed, upper_bound
from vav_eval.rollouts.contests import Contest
from vav_eval.rollouts.episodes import Episodes
from vav_eval.rollouts.ranges import Range

RARE = 200
"""With a guessed range, enough episodes are run to meet what happens in one of this many."""

_MARGIN = 0.1
_BEFORE_GIVING_UP = 100
_TO_REPORT = 20


@dataclass(frozen=True)
class Budget:
    episodes: int
    steps: int


@dataclass(frozen=True)
class Evidence:
    verdict: Verdict
    own: Episodes
    others: Episodes
    range: Range
    gap: Range
    """The confidence interval on the reference's mean return less the agent's."""
    needed: float = math.inf
    """If undecided: roughly the fewest episodes that could decide."""
    stray: float | None = None
    """A return outside the range, which voids the interval."""


def gather(
    contest: Contest,
    epsilon: float,
    confidence: float,
    budget: Budget,
    seen: Floats,
    n_features: int,
) -> Evidence:
    """``seen`` are other returns that a guessed range must hold."""
    runner, reference = contest.runner, contest.reference
    assert reference is not None
    alpha = (1 - confidence) / 2
    fewest = 1 if contest.range else math.ceil(math.log(alpha) / math.log1p(-1 / RARE))
    count = min(runner.first_batch, budget.episodes)
    own, others = runner.run(count), reference.run(count, n_features)
    while True:
        returns = contest.range or _guess(np.concatenate([own.returns, others.returns, seen]))
        theirs = returns if reference.runner else Range(reference.value, reference.value)
        floor, ceiling = theirs.low - returns.high, theirs.high - returns.low
        strays = returns.excludes(
            np.append(own.returns, others.returns if reference.runner else [])
        )
        if len(strays):
            whole = Range(floor, ceiling)
            return Evidence("inconclusive", own, others, returns, whole, stray=float(strays[0]))

        done, steps = len(own), int(own.lengths.sum() + others.lengths.sum())
        affordable = min(budget.episodes, budget.steps * done // steps)
        if done < fewest <= affordable:
            count = min(done, fewest - done)
        else:
            least, most = others.low - own.high, others.high - own.low
            gap = Range(lower_bound(least, floor, alpha), upper_bound(most, ceiling, alpha))
            if done >= fewest and (gap.high <= epsilon or gap.low > epsilon):
                return Evidence(
                    "pass" if gap.high <= epsilon else "fail", own, others, returns, gap
                )
            to_fail = samples_to_exceed(least, floor, epsilon, alpha)
            needed = max(fewest, min(to_fail, samples_to_exceed(-most, -ceiling, -epsilon, alpha)))
            patience = _BEFORE_GIVING_UP if fewest <= affordable else _TO_REPORT
            if done >= affordable or (done >= patience and needed > affordable):
                return Evidence("inconclusive", own, others, returns, gap, needed)
            count = min(max(runner.first_batch, int(done * runner.growth)), affordable - done)
        own = Episodes.joined([own, runner.run(count)])
        others = Episodes.joined([others, reference.run(count, n_features)])


def _guess(returns: Floats) -> Range:
    low, high = float(returns.min()), float(returns.max())
    return Range(low - _MARGIN * (high - low), high + _MARGIN * (high - low))
