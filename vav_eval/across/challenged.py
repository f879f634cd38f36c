"""A challenger is fitted to one world, and so may know what the agent is not shown there.

Its gain counts against the agent only if it also does better over all the worlds.
"""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from vav_envs.control.borrowing import exclusive
from vav_envs.errors import InputError
from vav_eval.across.sources import Site
from vav_eval.across.verify_one import Examiner, Found
from vav_eval.adapters.interview import Interview
from vav_eval.challenger.arena import OWN, Aim, Arena, Spent
from vav_eval.challenger.finding import SEED_STREAM, gamma_of
from vav_eval.episodes.player import lent
from vav_eval.estimates.provisos import bound_for_any_floor, far_out

_TRIED, _PAIRS = 10, 200


def unfairly_challenged(
    examiner: Examiner, found: Sequence[Found], confidence: float
) -> list[Site]:
    """The worlds that fail only by a challenger which is not shown to gain over all of them."""
    blamed = [(site, visit.amendment) for site, visit in found if visit.amendment]
    if not blamed or len(found) == 1:
        return []
    tried, rng = blamed[:_TRIED], np.random.default_rng([examiner.settings.seed, SEED_STREAM, 1])
    played = []
    for index, count in Counter(rng.integers(len(found), size=_PAIRS).tolist()).items():
        worths = np.full((1 + len(tried), count), math.nan)
        with exclusive(), suppress(Spent, InputError):
            world = examiner.open(found[index][0])
            interview = Interview(examiner.queries_in(world), world, examiner.settings)
            with lent(world, examiner.settings.seed):
                arena = Arena(interview, Aim(world.weights, gamma_of(world)), rng)
                worths = arena.worths([OWN, *(each for _, each in tried)], arena.seeds(count))
        played.append(worths)
    own, *others = np.hstack(played)
    alpha, fair = (1 - confidence) / 2 / len(tried), set()
    for (site, _), other in zip(tried, others, strict=True):
        if np.isfinite([own, other]).all():
            seen = np.append(other - own, 0.0)
            if bound_for_any_floor(other - own, far_out(seen, np.ptp(seen)).low, alpha) > 0:
                fair.add(site)
    return [site for site, _ in blamed if site not in fair]
