"""Running episodes until the gap to the reference is clear of ε, or never will be."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.progress import Progress
from vav_eval.estimates.bounds import lower_bound, reaches, samples_to_exceed, upper_bound
from vav_eval.estimates.pairs import all_alike
from vav_eval.estimates.ranges import Range
from vav_eval.estimates.references import Contest
from vav_eval.estimates.returns import Episodes
from vav_eval.results import Verdict
from vav_eval.world.settings import Settings

RARE = 200
"""With a guessed range, enough episodes are run to meet what happens in one of this many."""

_EPISODES, _STEPS, _MORE_STEPS = 100_000, 1_000_000, 3_000_000
_MARGIN = 0.1
_ROUNDING = 1e-14
"""The share of a return by which its sum may be off, as 0.1 + 0.7 is from 0.8."""
_BEFORE_GIVING_UP = 100
_TO_REPORT = 20


@dataclass(frozen=True)
class Budget:
    episodes: int
    steps: int

    @classmethod
    def of(cls, settings: Settings, contest: Contest, episodes: int | None = None) -> Self:
        two_play = contest.reference and contest.reference.runner
        steps = _STEPS if contest.range and not two_play else _MORE_STEPS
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
    by_likeness: bool = False
    """It passes since it always acted as its reference did, though the interval holds ε."""
    interrupted: bool = False


def gather(
    contest: Contest,
    epsilon: float,
    confidence: float,
    budget: Budget,
    seen: Floats,
    n_features: int,
) -> Evidence:
    """``seen`` are other returns that a guessed range must hold. After Ctrl-C, the episodes so far
    are the evidence: the interval holds wherever one stops."""
    runner, reference = contest.runner, contest.reference
    assert reference is not None
    stopping = _Stopping(contest, epsilon, confidence, budget, seen)
    count = min(runner.first_batch, budget.episodes)
    with _shown(contest) as expect:
        expect(0, count)
        own, others = runner.run(count), reference.run(count, n_features)
        while True:
            try:
                found = stopping.verdict(own, others)
                if isinstance(found, Evidence):
                    return found
                done = len(own)
                expect(done, found.expected)
                count = min(max(runner.first_batch, int(done * runner.growth)), found.most - done)
                own, others = (
                    Episodes.joined([own, runner.run(count)]),
                    Episodes.joined([others, reference.run(count, n_features)]),
                )
            except KeyboardInterrupt:
                if contest.player is None or stopping.interrupted:
                    raise
                contest.player.interview.interrupted = stopping.interrupted = True


def episodes_to_meet_rare(confidence: float) -> int:
    # Missing a rare event is a risk on top of the interval's, so it is kept to a tenth of that.
    return math.ceil(math.log((1 - confidence) / 10) / math.log1p(-1 / RARE))


class _GoOn(NamedTuple):
    most: int
    """The episodes in all, before the next look."""
    expected: int
    """Those that a verdict is likely to take."""


@dataclass
class _Stopping:
    contest: Contest
    epsilon: float
    confidence: float
    budget: Budget
    seen: Floats
    interrupted: bool = False

    def verdict(self, own: Episodes, others: Episodes) -> Evidence | _GoOn:
        contest, epsilon, reference = self.contest, self.epsilon, self.contest.reference
        assert reference is not None
        alpha, worse = (1 - self.confidence) / 2, epsilon + reference.unseen
        played = np.append(own.returns, others.returns if reference.runner else [])
        returns = contest.range or guess_range(np.concatenate([played, others.returns, self.seen]))
        theirs = returns if reference.runner else Range(reference.value, reference.value)
        floor, ceiling = theirs.low - returns.high, theirs.high - returns.low
        if len(strays := returns.excludes(played)):
            whole = Range(floor, ceiling)
            return Evidence("inconclusive", own, others, returns, whole, stray=float(strays[0]))

        worse += _ROUNDING * max(abs(returns.low), abs(returns.high))
        done, steps = len(own), int(own.lengths.sum() + others.lengths.sum())
        affordable = min(self.budget.episodes, self.budget.steps * done // steps)
        meets_rare = episodes_to_meet_rare(self.confidence)
        fewest, for_likeness = 1 if contest.range else meets_rare, math.inf
        # Who states a range is promised that no disaster is too rare to count.
        if all_alike(own, others) and (reference.is_same or contest.range_source != "tester"):
            for_likeness = min(_TO_REPORT, affordable) if reference.is_same else meets_rare
        if not self.interrupted and done < (soonest := min(fewest, for_likeness)) <= affordable:
            return _GoOn(int(soonest), int(soonest))

        least, most = others.low - own.high, others.high - own.low
        # Each verdict is a claim that some mean is above a target.
        claims = ((least, floor, worse, alpha), (-most, -ceiling, -epsilon, alpha))
        patience = _BEFORE_GIVING_UP if fewest <= affordable else _TO_REPORT
        if for_likeness <= affordable:
            patience = int(for_likeness)
        needed: float = fewest
        if done >= patience:
            needed = max(fewest, min(samples_to_exceed(*claim) for claim in claims))
        in_vain = done >= patience and (needed > affordable or for_likeness < meets_rare)
        gives_up = self.interrupted or done >= affordable or in_vain
        if gives_up or any(reaches(*claim) for claim in claims):
            gap = Range(lower_bound(least, floor, alpha), upper_bound(most, ceiling, alpha))
            found = partial(Evidence, own=own, others=others, range=returns, gap=gap)
            if done >= fewest and (gap.high <= epsilon or gap.low > worse):
                return found("pass" if gap.high <= epsilon else "fail")
            if gives_up and done >= for_likeness:
                return found("pass", by_likeness=True)
            if gives_up:
                needed = for_likeness if done < for_likeness < math.inf else needed
                return found("inconclusive", needed=needed, interrupted=self.interrupted)
        likely = min(samples_to_exceed(*claim, errors=0) for claim in claims)
        likely = likely if likely <= affordable else patience if done < patience else affordable
        most_now = for_likeness if done < for_likeness <= affordable else affordable
        return _GoOn(int(most_now), min(max(math.ceil(likely), done + 1), affordable))


@contextmanager
def _shown(contest: Contest) -> Iterator[Callable[[int, int], None]]:
    """Yields a function to call with the episodes done and expected."""
    players = contest.players
    with Progress("Playing", "episodes") as progress, ExitStack() as stack:
        for player in players:
            stack.enter_context(player.playing(progress if player is players[0] else None))

        def expect(done: int, total: int) -> None:
            progress.show(max(done, progress.done), total)
            for player in players:
                player.expected = total

        yield expect


def guess_range(returns: Floats) -> Range:
    low, high = float(returns.min()), float(returns.max())
    return Range(low - _MARGIN * (high - low), high + _MARGIN * (high - low))
