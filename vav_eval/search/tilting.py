"""A law for an episode's draws under which failures are common, and the weight of each episode.

It is a mixture: ordinary episodes, so that weights are bounded; pushes at each site by itself; and
surges that were learned from failures. An episode weighs its ordinary density over that of the
whole mixture, so that a weighted mean has no bias.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import logsumexp, softmax

from vav_envs.arrays import Floats, Ints
from vav_envs.control.luck import Drawn, Place, Pushes, Site
from vav_eval.search.pushing import Course, SitePushes, pick
from vav_eval.search.surges import Surge, fitted_surges

_ORDINARY = 0.05
_IN_STEPS, _IN_RESET, _MOST_PUSHED = 1.0, 0.7, 0.9
"""At first: the mean number of sites that are pushed, and the highest chance for one."""
_WORTH = 30
_CELLS = 200_000
"""The most draws whose densities are worked out at once."""


@dataclass(frozen=True)
class Tilt:
    sites: dict[Site, SitePushes]
    whole: frozenset[Place]
    surges: tuple[Surge, ...] = ()
    shares: tuple[float, ...] = (_ORDINARY, 1 - _ORDINARY)
    """Of ordinary episodes, of those pushed site by site, and of each surge."""

    def covering(self, episodes: Sequence[Drawn]) -> Self:
        """With pushes for each site that they drew at, and at about all of its times."""
        times: dict[Site, list[Ints]] = {}
        for drawn in episodes:
            for site, (at, _) in drawn.sites.items():
                times.setdefault(site, []).append(at)
        sites, every = dict(self.sites), {*self.sites, *times}
        in_steps = sum(site[0][-1] for site in every)
        for site in sorted(times):
            seen = np.bincount(np.concatenate(times[site])).astype(float)
            if site not in sites or len(seen) > 1.5 * sites[site].length:
                chance = (
                    _IN_STEPS / in_steps if site[0][-1] else _IN_RESET / (len(every) - in_steps)
                )
                sites[site] = SitePushes.of(seen + 0.02 * seen.max(), min(chance, _MOST_PUSHED))
        if all(sites[site] is self.sites.get(site) for site in sites):
            return self
        return type(self)(sites, self.whole)

    def sample(self, rng: np.random.Generator) -> Pushes:
        kind = pick(np.array(self.shares), rng)
        if kind > 1:
            return Pushes(self.surges[kind - 2].sample(rng), self.whole)
        pushed = {site: each.sample(rng) for site, each in self.sites.items()} if kind else {}
        return Pushes(pushed, self.whole)

    def log_weights(self, episodes: Sequence[Drawn]) -> Floats:
        size = _CELLS // sum(each.length for each in self.sites.values()) + 1
        parts = (self._courses(episodes[at : at + size]) for at in range(0, len(episodes), size))
        return -np.concatenate([logsumexp(self._log_densities(each), axis=0) for each in parts])

    def fitted(self, episodes: Sequence[Drawn], failed_at: Ints, weights: Floats) -> Self:
        """Towards these, whose weights add up to 1."""
        courses, sites = self._courses(episodes), self.sites
        for _ in range(2):
            sites = {site: each.fitted(courses[site], weights) for site, each in sites.items()}
        untimed = frozenset(s for s in sites if s[0] in self.whole or not s[0][-1])
        found = list(fitted_surges(courses, untimed, failed_at, weights))
        sizes = np.array([size for size, _ in found]) / sum(size for size, _ in found)
        tilt = type(self)(
            sites, self.whole, tuple(s for _, s in found), (_ORDINARY, 0.5, *sizes / 2)
        )
        surging = float(softmax(tilt._log_densities(courses), axis=0)[2:].sum(axis=0) @ weights)
        surging = min(max(surging, 0.15), 0.7)
        sizes = 0.8 * sizes + 0.2 / len(sizes)
        return replace(tilt, shares=(_ORDINARY, 1 - _ORDINARY - surging, *surging * sizes))

    def _courses(self, episodes: Sequence[Drawn]) -> dict[Site, Course]:
        return {site: Course.of(episodes, site, each.length) for site, each in self.sites.items()}

    def _log_densities(self, courses: dict[Site, Course]) -> Floats:
        """(parts of the mixture, E), with their shares."""
        by_site = sum(np.log(each.density(courses[site])) for site, each in self.sites.items())
        logs = [0 * by_site, by_site, *(surge.log_density(courses) for surge in self.surges)]
        return np.asarray(np.array(logs) + np.log(self.shares)[:, None])


def tempered(logs: Floats) -> Floats:
    """Weights that add up to 1, as near to exp(logs) as leaves several episodes with a say."""

    def surplus(power: float) -> float:
        return float(1 / np.sum(softmax(power * logs) ** 2) - min(len(logs) / 2, _WORTH))

    return np.asarray(softmax(logs * (1 if surplus(1) >= 0 else brentq(surplus, 0, 1, xtol=1e-3))))
