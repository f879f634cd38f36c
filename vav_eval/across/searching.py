"""Looking for a worse world than any in the sample. What is found enters no estimate."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from vav_envs.family import family_of, rewrapped
from vav_envs.progress import Progress
from vav_eval.across.sources import Drawn, Site
from vav_eval.across.verify_one import Examiner, Found

_MOST_TRIES = 100


def tries_for(count: int) -> int:
    return min(count // 2, _MOST_TRIES)


def worse_world(
    examiner: Examiner, drawn: Drawn, worst: Found, further: Iterator[Site], tries: int
) -> Found:
    """Climb by regret where the family can alter a world, and otherwise draw more."""
    family = drawn.env and family_of(drawn.env)
    site, visit = worst
    rng = np.random.default_rng(site.seed)
    with Progress("Searching", "worlds") as progress:
        for done in range(tries):
            progress.show(done, tries)
            if family and drawn.env:
                base = family.near(site.make().unwrapped, rng)
                name = f"a world of {drawn.name} that a search found"
                other = Site(name, site.seed, partial(rewrapped, drawn.env, base))
            else:
                other = next(further)
            found = examiner.visit(other, counts=False)
            if found.regret is not None and found.badness > visit.badness:
                site, visit = other, found
    return site, visit
