"""Bounding one policy's lead over another, from pairs of episodes that began alike."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from vav_envs.arrays import Floats
from vav_eval.estimates.bounds import samples_to_exceed
from vav_eval.estimates.evidence import FOR_A_FAIL, episodes_to_meet_rare, mean_interval
from vav_eval.estimates.provisos import bound_for_any_floor, far_out, lowest_floor
from vav_eval.estimates.ranges import Range

FEWEST_PAIRS = 16
_GROWTH = 1.4


@dataclass(frozen=True, eq=False)
class Lead:
    leads: Floats
    """(N,) one for each pair."""
    interval: Range
    """On their true mean."""
    assumed: Range | None
    """With no known range: what the interval takes every lead to lie in."""
    exceeds: bool = False
    """It is shown to be above ε, as surely as a verdict asks."""
    proviso: float | None = None
    """The lowest lead that this allows for."""
    needed: float = math.inf
    """Otherwise: roughly the pairs that could show it."""


@dataclass(frozen=True)
class Terms:
    epsilon: float | None
    """None where no verdict rests on it."""
    confidence: float
    known: Range | None = None
    """Of either side's worth."""
    worst: float = 0.0
    """A lead that other policies like it were seen to have. A verdict allows for that too."""


def confirm(pairs: Callable[[int], Floats], most: int, length: float, terms: Terms) -> Lead | None:
    """``pairs`` gives the leads of the first so many, or of fewer once it can play no more.

    It stops when the lead is above ε, or else when more pairs would add little. The bounds hold
    wherever one stops. None if there are too few pairs, or one had no worth.
    """
    episodes, steps = FOR_A_FAIL
    fewest = min(episodes_to_meet_rare(terms.confidence), max(episodes, steps / length), most)
    fewest, count = 0 if terms.known else math.ceil(fewest), min(2 * FEWEST_PAIRS, most)
    while True:
        leads = pairs(count)
        if len(leads) < FEWEST_PAIRS or not np.isfinite(leads).all():
            return None
        is_last = len(leads) < count or count == most
        lead = _bounded(leads, terms, 0 if is_last else fewest)
        floor, alpha = _ends(leads, terms).low, (1 - terms.confidence) / 2
        is_vague = lead.interval.low <= leads.mean() / 2 and leads.mean() > 0
        can_sharpen = is_vague and samples_to_exceed(leads, floor, 0.0, alpha, 1) <= most
        if is_last or lead.exceeds or not (lead.needed <= most or can_sharpen):
            return lead
        count = min(most, math.ceil(count * _GROWTH), fewest if count < fewest else most)


def _ends(leads: Floats, terms: Terms) -> Range:
    if known := terms.known:
        return Range(known.low - known.high, known.high - known.low)
    seen = np.append(leads, 0.0)
    return far_out(seen, np.ptp(seen))


def _bounded(leads: Floats, terms: Terms, fewest: int) -> Lead:
    ends, alpha, epsilon = _ends(leads, terms), (1 - terms.confidence) / 2, terms.epsilon
    interval = mean_interval(leads, leads, ends, alpha, is_known=terms.known is not None)
    assumed = None if terms.known else ends
    if epsilon is None or not leads.any():
        return Lead(leads, interval, assumed)
    floor = min(ends.low, terms.worst)
    if interval.low > epsilon and terms.known:
        return Lead(leads, interval, None, True)
    is_clear = interval.low > epsilon and len(leads) >= fewest
    if is_clear and bound_for_any_floor(leads, floor, alpha) > epsilon:
        return Lead(leads, interval, assumed, True, lowest_floor(leads, epsilon, floor, alpha))
    needed = max(fewest, samples_to_exceed(leads, floor, epsilon, alpha, 1.5))
    return Lead(leads, interval, assumed, needed=needed)
