"""Running episodes until the gap to the reference is clear of ε, or never will be."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from vav_envs.arrays import Floats
from vav_eval.interview import Settings
from vav_eval.results import Verdict
from vav_eval.rollouts.bounds import lower_bound, reaches, samples_to_exceed, upper_bound
from vav_eval.rollouts.episodes import Episodes
from vav_eval.rollouts.ranges import Range
from vav_eval.rollouts.references import Contest

RARE = 200
"""With a guessed range, enough episodes are run to meet what happens in one of this many."""

_EPISODES, _STEPS, _STEPS_WITHOUT_RANGE = 100_000, 1_000_000, 3_000_000
_MARGIN = 0.1
_BEFORE_GIVING_UP = 100
_TO_REPORT = 20


@dataclass(frozen=True)
class Budget:
    episodes: int
    steps: int

    @classmethod
    def of(cls, settings: Settings, contest: Contest, episodes: int | None = None) -> Self:
        steps = _STEPS if contest.range else _STEPS_WITHOUT_RANGE
        return cls(settings.max_episodes or episodes or _EPISODES, settings.max_steps or steps)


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
    alpha, worse = (1 - confidence) / 2, epsilon + reference.unseen
    # Missing a rare event is a risk on top of the interval's, so it is kept to a tenth of that.
    meets_rare = math.ceil(math.log((1 - confidence) / 10) / math.log1p(-1 / RARE))
    fewest = 1 if contest.range else meets_rare
    count = min(runner.first_batch, budget.episodes)
    own, others = runner.run(count), reference.run(count, n_features)
    while True:
        returns = contest.range or guess_range(np.concatenate([own.returns, others.returns, seen]))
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
            # Each verdict is a claim that some mean is above a target.
            claims = ((least, floor, worse, alpha), (-most, -ceiling, -epsilon, alpha))
            is_patient = done < (_BEFORE_GIVING_UP if fewest <= affordable else _TO_REPORT)
            needed = (
                fewest if is_patient else max(fewest, min(samples_to_exceed(*c) for c in claims))
            )
            gives_up = done >= affordable or (not is_patient and needed > affordable)
            if gives_up or any(reaches(*claim) for claim in claims):
                gap = Range(lower_bound(least, floor, alpha), upper_bound(most, ceiling, alpha))
                if done >= fewest and (gap.high <= epsilon or gap.low > worse):
                    verdict: Verdict = "pass" if gap.high <= epsilon else "fail"
                    return Evidence(verdict, own, others, returns, gap)
                if gives_up:
                    return Evidence("inconclusive", own, others, returns, gap, needed)
            count = min(max(runner.first_batch, int(done * runner.growth)), affordable - done)
        own = Episodes.joined([own, runner.run(count)])
        others = Episodes.joined([others, reference.run(count, n_features)])


def guess_range(returns: Floats) -> Range:
    low, high = float(returns.min()), float(returns.max())
    return Range(low - _MARGIN * (high - low), high + _MARGIN * (high - low))
