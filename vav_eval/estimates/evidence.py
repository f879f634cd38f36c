"""Running episodes until the gap to the reference is clear of ε, or never will be."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.progress import Progress
from vav_eval.episodes.weighed import Stake
from vav_eval.estimates.bounds import lower_bound, reaches, samples_to_exceed
from vav_eval.estimates.charges import Sample, Tail
from vav_eval.estimates.pairs import all_alike
from vav_eval.estimates.provisos import bound_for_any_floor, far_out, lowest_floor
from vav_eval.estimates.ranges import Range
from vav_eval.estimates.references import Contest
from vav_eval.estimates.returns import EnvRunner, Episodes
from vav_eval.estimates.shares import lowest_mean
from vav_eval.results import Verdict
from vav_eval.world.settings import Settings

RARE = 200
"""With no known range, enough episodes are run to meet what happens in one of this many."""
_EPISODES, _STEPS, _MORE_STEPS = 100_000, 1_000_000, 3_000_000
_UNLIMITED = 10**15
FOR_A_FAIL = 100, 100_000
"""With no known range, a fail may stop at so many episodes, once it has so many steps."""
_ROUNDING = 1e-14
"""The share of a return by which its sum may be off, as 0.1 + 0.7 is from 0.8."""
_BEFORE_GIVING_UP = 100
_TO_REPORT = 20
SHARE_FOR_TAILS = 0.2
"""Of the risk of a wrong fail, on top of that of the ordinary episodes."""
_OFTEN, _FAR = 20, 20


@dataclass(frozen=True)
class Limits:
    episodes: int
    steps: int
    are_testers: bool = False
    """The tester set them, so they are played out unless the verdict is clear before."""
    fewest: int | None = None

    @classmethod
    def of(cls, settings: Settings, episodes: int = _EPISODES, steps: int = _STEPS) -> Self:
        """``episodes`` and ``steps`` are for a tester who set neither."""
        own, given = settings.budget, bool(settings.max_episodes or settings.max_steps)
        if given:
            episodes, steps = settings.max_episodes or _UNLIMITED, settings.max_steps or _UNLIMITED
        return cls(
            min(episodes, own.episodes or episodes),
            min(steps, own.steps or steps),
            given and not (own.episodes or own.steps),
            own.fewest,
        )

    @classmethod
    def for_contest(cls, settings: Settings, contest: Contest, episodes: int | None) -> Self:
        is_cheap = contest.range and not (contest.reference and contest.reference.runner)
        return cls.of(settings, episodes or _EPISODES, _STEPS if is_cheap else _MORE_STEPS)


@dataclass(frozen=True)
class Evidence:
    """Its *lead* is an episode's return, less the reference's if that is an agent too."""

    verdict: Verdict
    own: Episodes
    others: Episodes
    base: float
    """The mean lead at which the gap is zero."""
    range: Range
    """What ``interval`` takes every lead to lie in."""
    interval: Range
    """On the mean lead."""
    proviso: float | None = None
    """With no known range: the lowest lead that a pass allows for, or the highest for a fail."""
    needed: float = math.inf
    """If undecided: roughly the fewest episodes that could decide."""
    stray: float | None = None
    """A return outside the known range, which voids the interval."""
    is_same: bool = False
    """It passes as the very policy of its reference, though the interval holds ε."""
    interrupted: bool = False
    tail: Tail = field(default_factory=Tail)

    @property
    def is_excepted(self) -> bool:
        """A weighed episode lies beyond the proviso, which then speaks of all the others."""
        charge, sign = (self.tail.low, 1) if self.verdict == "pass" else (self.tail.high, -1)
        return bool(charge and self.proviso is not None and charge.furthest < sign * self.proviso)

    @property
    def shift(self) -> float:
        """What weighed episodes add to the mean of the ordinary ones, within the interval."""
        lead = float(np.mean(self.own.returns - self.others.returns)) + self.base
        moved = min(max(lead + self.tail.shift, self.interval.low), self.interval.high)
        return moved - lead if self.tail else 0.0

    @property
    def gap(self) -> Range:
        """The interval on the reference's mean return less the agent's."""
        return Range(self.base - self.interval.high, self.base - self.interval.low)


def gather(
    contest: Contest, epsilon: float, confidence: float, limits: Limits, n_features: int
) -> Evidence:
    """All the episodes that the agent has played count, and it plays more as they are needed.

    After Ctrl-C, those so far are the evidence: the interval holds wherever one stops.
    """
    runner, reference, player = contest.runner, contest.reference, contest.player
    assert reference is not None
    interrupted = bool(player and player.interview.interrupted)
    stopping = _Stopping(contest, epsilon, confidence, limits, interrupted)
    played = [len(each.episodes) for each in contest.players] or [0]
    count = (min(played) if interrupted else played[0]) or min(runner.first_batch, limits.episodes)
    with _shown(contest) as expect:
        expect(0, count)
        own, others = runner.run(count), reference.run(count, n_features)
        while True:
            try:
                found = stopping.verdict(own, others)
                if isinstance(found, Evidence):
                    note_stake(contest, found, found.base - epsilon)
                    return found
                done = len(own)
                expect(done, found.expected)
                count = min(max(runner.first_batch, int(done * runner.growth)), found.most - done)
                own, others = (
                    Episodes.joined([own, runner.run(count)]),
                    Episodes.joined([others, reference.run(count, n_features)]),
                )
            except KeyboardInterrupt:
                if player is None or stopping.interrupted:
                    raise
                player.interview.interrupted = stopping.interrupted = True


def note_stake(contest: Contest, found: Evidence, target: float, share: float = 1.0) -> None:
    """Whether rare episodes could change the verdict, which is on the mean of the lowest share."""
    runner, player, reference = contest.runner, contest.player, contest.reference
    if not (isinstance(runner, EnvRunner) and player and reference) or found.stray is not None:
        return
    own, stakes = found.own.returns, player.weighed.stakes
    stake, leads = (
        partial(Stake, runner.values, runner.grades),
        own - found.others.returns + found.base,
    )
    margin, is_open = float(np.median(leads)) - target, found.verdict == "inconclusive"
    stakes.pop(reference.name, None)
    if runner.event is not None:
        if (
            is_open
            and np.sum(own < found.range.high) < _OFTEN
            and found.range.high - target < 1 / RARE
        ):
            stakes[reference.name] = stake(found.range.high, 0.0, runner.event)
    elif found.verdict == "pass" and contest.range_source in ("", "tester") and not found.is_same:
        cut = float(own.min() - leads.min()) + found.range.low
        stakes[reference.name] = stake(
            cut, share * (lowest_mean(leads, None, share) - target), is_open=False
        )
    elif is_open and margin > 0 and not reference.runner and found.range != Range(0.0, 1.0):
        seen = np.concatenate([own, contest.seen, runner.values(player.weighed.episodes)])
        if np.nanmin(seen) < target - _FAR * margin:  # A disaster, which may be too common.
            stakes[reference.name] = stake(target, margin)


def episodes_to_meet_rare(confidence: float) -> int:
    # Missing a rare event is a risk on top of the interval's, so it is kept to a tenth of that.
    return math.ceil(math.log((1 - confidence) / 10) / math.log1p(-1 / RARE))


class _GoOn(NamedTuple):
    most: int
    """The episodes in all, before the next look."""
    expected: int
    """Those that a verdict is likely to take."""


class _Claim(NamedTuple):
    """That the mean of some samples is at least the target. Each verdict is one."""

    samples: Floats
    floor: float
    target: float
    alpha: float


@dataclass
class _Stopping:
    contest: Contest
    epsilon: float
    confidence: float
    limits: Limits
    interrupted: bool

    def verdict(self, own: Episodes, others: Episodes) -> Evidence | _GoOn:
        contest, reference = self.contest, self.contest.reference
        assert reference is not None
        paired, known = reference.runner is not None, contest.range
        base = 0.0 if paired else reference.value
        least, most = own.low - paired * others.high, own.high - paired * others.low
        seen = np.concatenate([own.returns, others.returns if paired else [], contest.seen])
        target, alpha = base - self.epsilon, (1 - self.confidence) / 2
        if known is None:
            leads = np.append(least if paired else seen, target)
            ends = far_out(leads, max(np.ptp(seen), np.ptp(leads)))
        else:
            ends = Range(known.low - paired * known.high, known.high - paired * known.low)
        found = partial(Evidence, own=own, others=others, base=base, range=ends)
        if known and len(strays := known.excludes(seen)):
            return found("inconclusive", interval=ends, stray=float(strays[0]))

        short = target - reference.unseen - _ROUNDING * max(abs(ends.low), abs(ends.high))
        rare = Sample.of(contest, float(own.low.min()))
        tail = Tail(rare.below(ends.low), (-rare).below(-ends.high))
        claims = (
            _Claim(least, ends.low, target + tail.charged, alpha),
            _Claim(-most, -ends.high, tail.credited - short, alpha),
        )
        # Weighed episodes speak for all that is below this, and the ordinary ones for the rest.
        cut = ends.high if getattr(contest.runner, "event", None) else target
        lost = rare.least_below(cut, alpha * SHARE_FOR_TAILS)
        weighed = _Claim(-np.maximum(most, cut), -ends.high, claims[1].target - lost, alpha)
        done, steps = len(own), max(int(own.lengths.sum() + others.lengths.sum()), 1)
        affordable = min(self.limits.episodes, self.limits.steps * done // steps)
        fewest = self._fewest(done / steps, affordable)
        is_same = reference.is_same and all_alike(own, others)
        patience = _BEFORE_GIVING_UP if min(fewest) <= affordable and not is_same else _TO_REPORT
        needed = min(map(max, fewest, (samples_to_exceed(*claim) for claim in claims)))
        in_vain = is_same or (needed > affordable and not self.limits.are_testers)
        gives_up = self.interrupted or done >= affordable or (done >= patience and in_vain)
        may_pass, may_fail = (done >= count for count in fewest)
        may_lose = may_fail and (reaches(*claims[1]) or (lost > 0 and reaches(*weighed)))
        if gives_up or may_lose or (may_pass and reaches(*claims[0])):
            bounded = partial(mean_interval, least, ends=ends, alpha=alpha, is_known=bool(known))
            plain, losing = bounded(most), claims[1]
            if lost > 0 and (high := bounded(-weighed.samples).high - lost) < plain.high:
                plain, losing = Range(plain.low, high), weighed
                tail = replace(
                    tail, weighed=rare.below(cut), raised=float(np.mean((cut - least).clip(0)))
                )
            high = plain.high + tail.credited
            interval = Range(min(plain.low - tail.charged, high), high)
            found = partial(found, interval=interval, tail=tail)
            if may_fail and interval.high < short:
                return found("fail", proviso=None if known else 0.0 - _floor(losing))
            if may_pass and interval.low >= target:
                return found("pass", proviso=None if known else _floor(claims[0]))
            if gives_up and is_same:
                return found("pass", is_same=True)
            if gives_up:
                return found("inconclusive", needed=needed, interrupted=self.interrupted)
        likely = min(map(max, fewest, (samples_to_exceed(*claim, errors=0) for claim in claims)))
        if is_same or likely > affordable:
            likely = patience if done < patience and not self.limits.are_testers else affordable
        stops = (count for count in (*fewest, patience if is_same else 0) if count > done)
        return _GoOn(min([affordable, *stops]), min(max(math.ceil(likely), done + 1), affordable))

    def _fewest(self, episodes_a_step: float, affordable: int) -> tuple[int, int]:
        """The episodes before which there is no pass, and no fail."""
        if self.contest.range is not None:
            return 1, 1
        for_a_pass = self.limits.fewest or episodes_to_meet_rare(self.confidence)
        if self.limits.are_testers:
            for_a_pass = min(for_a_pass, affordable)
        episodes, steps = FOR_A_FAIL
        return for_a_pass, min(for_a_pass, max(episodes, math.ceil(steps * episodes_a_step)))


def mean_interval(
    least: Floats, most: Floats, ends: Range, alpha: float, *, is_known: bool
) -> Range:
    """On the mean of samples that lie within ``ends``. Each is known to lie from least to most."""
    bound = lower_bound if is_known else bound_for_any_floor
    return Range(bound(least, ends.low, alpha), 0.0 - bound(-most, -ends.high, alpha))


def _floor(claim: _Claim) -> float:
    floor = min(claim.floor, claim.target - 1e-6 * abs(claim.target))  # A tail may move it so far.
    return lowest_floor(claim.samples, claim.target, floor, claim.alpha)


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
