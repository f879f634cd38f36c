"""Running episodes until the mean of their lowest share is clear of a bar, or never will be."""

import math
from functools import partial

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.progress import Progress
from vav_eval.estimates import shares
from vav_eval.estimates.charges import Sample, Tail
from vav_eval.estimates.evidence import (
    SHARE_FOR_TAILS,
    Evidence,
    Limits,
    episodes_to_meet_rare,
    note_stake,
)
from vav_eval.estimates.provisos import bound_for_any_floor, far_out, lowest_floor
from vav_eval.estimates.ranges import Range
from vav_eval.estimates.references import Contest
from vav_eval.estimates.returns import Episodes

_BEFORE_GIVING_UP = 100
_ROUNDING = 1e-12


def gather_lowest(contest: Contest, share: float, confidence: float, limits: Limits) -> Evidence:
    """As ``gather`` does for a mean, against a reference that is a number."""
    runner, player = contest.runner, contest.player
    assert player is not None
    interview = player.interview
    with Progress("Playing", "episodes") as progress, player.playing(progress):
        own = runner.run(len(player.episodes) or min(runner.first_batch, limits.episodes))
        while True:
            done = len(own)
            most = min(limits.episodes, limits.steps * done // max(int(own.lengths.sum()), 1))
            terms = share, confidence, done if interview.interrupted else most, limits.are_testers
            found = _verdict(contest, own, *terms)
            if isinstance(found, Evidence):
                note_stake(contest, found, found.base, share)
                return found
            count = min(max(runner.first_batch, int(done * runner.growth)), most - done)
            player.expected = min(max(found, done + count), most)
            try:
                own = Episodes.joined([own, runner.run(count)])
            except KeyboardInterrupt:
                interview.interrupted = True


def _verdict(
    contest: Contest, own: Episodes, share: float, confidence: float, most: int, in_full: bool
) -> Evidence | int:
    """Or else the fewest episodes that a verdict is likely to take."""
    assert contest.reference is not None
    assert contest.player is not None
    samples, target, known = own.returns, contest.reference.value, contest.range
    seen, alpha, done = np.append(samples, contest.seen), (1 - confidence) / 2, len(own)
    ends = known or far_out(np.append(seen, target), np.ptp(np.append(seen, target)))
    found = partial(Evidence, own=own, others=own, base=target, range=ends)
    if known and len(strays := known.excludes(seen)):
        return found("inconclusive", interval=ends, stray=float(strays[0]))
    reach = partial(shares.lowest_reach, share=share)
    lower = partial(shares.lowest_lower_bound, share=share)
    # What lies below the floor is all within the lowest share, and is left to weighed episodes.
    rare = Sample.of(contest, ends.low)
    tail, lost = Tail(rare.below(ends.low)), rare.least_below(ends.low, alpha * SHARE_FOR_TAILS)
    short = target + lost / share - _ROUNDING * max(abs(ends.low), abs(ends.high))
    target += tail.charged / share
    above = known.high if known else math.inf, short, alpha, share

    interrupted = contest.player.interview.interrupted
    fewest = 1 if known else episodes_to_meet_rare(confidence)
    fewest = min(fewest, most) if in_full and not interrupted else fewest
    value = shares.lowest_mean(samples, None, share)
    needed = _needed(samples, value, target, ends.low, share, alpha)
    needed = max(needed, fewest * (value >= short))
    gives_up = done >= most or (
        done >= _BEFORE_GIVING_UP / share**0.5 and needed > most and not in_full
    )
    passes = done >= fewest and value >= target and reach(samples, ends.low, target, alpha)
    fails = value < short and shares.lowest_miss(samples, *above)
    if not (passes or fails or gives_up):
        return math.ceil(min(needed, most))
    low = lower(samples, ends.low, alpha) if known else None
    low = bound_for_any_floor(samples, ends.low, alpha, lower, reach) if low is None else low
    high = shares.lowest_upper_bound(samples, above[0], alpha, share)
    found = partial(
        found, interval=Range(low - tail.charged / share, high - lost / share), tail=tail
    )
    if passes and low >= target:
        floor = None if known else lowest_floor(samples, target, ends.low, alpha, reach)
        return found("pass", proviso=floor)
    if fails:
        return found("fail")
    return found("inconclusive", needed=needed, interrupted=interrupted) if gives_up else done


def _needed(
    samples: Floats, value: float, target: float, floor: float, share: float, alpha: float
) -> float:
    """Roughly the fewest that could decide, were the truth three standard errors more decisive."""
    edge = shares.quantile(samples, None, share)
    spread = float(np.maximum(edge - samples, 0.0).std()) / share
    gap = abs(value - target) + 3 * spread / math.sqrt(len(samples))
    if gap == 0:
        return math.inf
    to_rule_out_floor = (max(edge, target) - floor) / (share * gap) if value > target else 0.0
    return math.log(2 / alpha) * max(2 * (spread / gap) ** 2, to_rule_out_floor)
