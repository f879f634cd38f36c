"""Looking for a worse world than any in the sample. What is found enters no estimate."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from vav_envs.family import family_of
from vav_envs.progress import Progress
from vav_eval.across.settling import GLANCE
from vav_eval.across.sources import Drawn, Site
from vav_eval.across.tour import Tour
from vav_eval.across.verify_one import Examiner, Found

_MOST_TRIES = 100
_ROUNDS, _PARENTS = 5, 3


def tries_for(count: int) -> int:
    return min(count // 2, _MOST_TRIES)


def worse_world(
    examiner: Examiner, drawn: Drawn, worst: Found, further: Iterator[Site], tries: int
) -> Found:
    """Climb by regret where the family can alter a world, and otherwise draw more."""
    site, visit = worst
    rng = np.random.default_rng(site.seed)
    with Progress("Searching", "worlds") as progress:
        for done in range(tries):
            progress.show(done, tries)
            other = drawn.near(site, rng) if drawn.env and family_of(drawn.env) else next(further)
            found = examiner.visit(other, counts=False)
            if found.regret is not None and found.badness > visit.badness:
                site, visit = other, found
    return site, visit


def climb(tour: Tour, drawn: Drawn, tries: int) -> Found | None:
    """Where episodes decide: glance at worlds near those that look worst. It returns the worst of
    all, if that is one of these."""
    rng, tried = np.random.default_rng([tour.sites[0].seed, 1]), list[Site]()

    def worst() -> list[Found]:
        seen = [(s, v) for s, v in (*tour.found, *tour.probed) if v.glance and not v.error]
        return sorted(seen, key=lambda each: -each[1].badness[1])[:_PARENTS]

    for part in np.array_split(np.arange(tries), _ROUNDS) if worst() else ():
        parents = worst()
        near = [drawn.near(parents[n % len(parents)][0], rng) for n in part.tolist()]
        # Where an env keeps its seed, only the name tells two apart.
        named = [replace(s, name=f"{s.name} ({n + 1})") for n, s in zip(part, near, strict=True)]
        tried += (sites := named if drawn.env else near)
        tour.visit(((site, replace(GLANCE, describes=False)) for site in sites), "Searching")
    return next((each for each in worst()[:1] if each[0] in tried), None)
