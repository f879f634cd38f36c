"""After a glance at every world of a sample: judging those that can change the verdict.

A world's bounds hold whenever its episodes stop, and one that is left undecided counts as whichever
is less convenient. So it harms no verdict to choose by the glances where to play on.
"""

import math
from dataclasses import replace

from vav_eval.across.findings import Terms
from vav_eval.across.share import Tally
from vav_eval.across.sources import Site
from vav_eval.across.tour import Request, Tour
from vav_eval.across.verify_one import Ask
from vav_eval.estimates.evidence import episodes_to_meet_rare

GLANCE = Ask(glance=32, describes=True)

_WRONG_PASSES = 0.1
_FEWEST, _AT_ONCE = 20, 4
_FIRST_STEPS = 250_000


def pass_error_rate(count: int, share: float, confidence: float) -> float:
    """What a wrong pass of one world is allowed, as far as the sample has worlds to spare.

    If a tenth of failing worlds may slip through, the bound on their share rises only by a ninth,
    and each world needs under half the episodes.
    """
    least = Tally(count, 0, 0).interval(confidence)[1]
    return min(_WRONG_PASSES, max(0.0, 0.99 * (1 - least / share)))


def settle(tour: Tour, terms: Terms) -> None:
    """First with a limit on each world's steps, so that one near the bar holds up no other."""
    count, judged = len(tour.sites), 0
    blank = Tally(count, 0, 0, terms.error_rate, terms.pass_error_rate)

    def verdict(failed: int, undecided: int) -> str:
        if terms.everywhere and failed:
            return "fail"
        tally = replace(blank, failed=failed, undecided=undecided)
        return tally.verdict(terms.share, terms.confidence)

    left = {site for site, visit in tour.found if visit.is_glanced}
    for steps in (_FIRST_STEPS, None):
        due = sorted(tour.sites, key=lambda site: (tour[site].lead, tour[site].badness[1] * -1))
        due, capped = [site for site in due if site in left], set[Site]()
        while due:
            failed = sum(visit.verdict == "fail" for _, visit in tour.found)
            undecided = [site for site, visit in tour.found if visit.verdict == "inconclusive"]
            hopeful = {*due, *(site for site in capped if not tour[site].looks_failing)}
            failing = sum(tour[site].looks_failing for site in due)
            if verdict(failed, len(undecided)) != "inconclusive":
                return
            if verdict(failed + failing, 0) == "fail":
                size = next(n for n in range(1, failing + 1) if verdict(failed + n, 0) == "fail")
            elif verdict(failed, len(set(undecided) - hopeful)) == "pass":
                size = max(_AT_ONCE, judged // 2)
            else:
                break
            batch, due, judged = due[:size], due[size:], judged + size
            tour.visit(request(tour, site, terms, steps) for site in batch)
            open_ = (site for site in batch if tour[site].verdict == "inconclusive")
            capped |= {site for site in open_ if steps and _was_cut_short(tour, site)}
            left = left - set(batch) | capped


def request(tour: Tour, site: Site, terms: Terms, steps: int | None = _FIRST_STEPS) -> Request:
    """The worlds share the episodes that it takes to meet a rare disaster."""
    visit, fewest = tour[site], episodes_to_meet_rare(terms.confidence) / len(tour.sites)
    seen = visit.ask.glance if visit.ask.stream == 0 else 0
    ask = Ask(fewest=max(_FEWEST, math.ceil(fewest), seen), steps=steps)
    if visit.looks_failing or terms.pass_error_rate <= terms.error_rate:
        return site, ask
    return site, replace(ask, confidence=1 - 2 * terms.pass_error_rate, only_passes=True)


def _was_cut_short(tour: Tour, site: Site) -> bool:
    visit, own = tour[site], tour.examiner.settings
    return bool(visit.glance) and not (visit.error or own.max_episodes or own.max_steps)
