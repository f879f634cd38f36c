"""Ways of pushing an episode's draws into their tails, with the exact density of each.

A draw is taken as a standard normal z, so that pushing it by m multiplies the density by
exp(m·z − m²/2). A draw that the episode never makes multiplies it by 1.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.signal import fftconvolve
from scipy.special import ndtri

from vav_envs.arrays import Floats
from vav_envs.control.luck import Drawn, Site

Push = dict[int, float]

_DEPTHS = np.array([-6.0, -5, -4, -3, -2, -1, 1, 2, 3, 4, 5, 6])
_USUAL_DEPTHS = np.array([5, 5, 6, 5, 2, 1, 1, 2, 5, 6, 5, 5]) / 48
_SCATTERED = np.array([-5.5, -4, -2.5, 2.5, 4, 5.5])
_LARGEST_LOG = 300.0
_KEPT = 0.2
"""The share of a site's first pushes that no fit takes away, for ways to fail not yet met."""


@dataclass(frozen=True)
class Course:
    """The draws of one site in E episodes."""

    z: Floats
    """(E, T), and 0 where there was no draw."""
    made: Floats

    @classmethod
    def of(cls, episodes: Sequence[Drawn], site: Site, length: int) -> Self:
        z, made = np.zeros((2, len(episodes), length))
        for row, drawn in enumerate(episodes):
            if site in drawn.sites:
                times, shares = drawn.sites[site]
                within = times < length
                z[row, times[within]], made[row, times[within]] = ndtri(shares[within]), 1
        return cls(z, made)

    def along(self, shape: Floats) -> tuple[Floats, Floats]:
        """(E, T) twice: Σ m·z and Σ m², for pushes m that run back in time from each time."""
        if len(shape) == 1:
            return shape * self.z, shape**2 * self.made
        length = self.z.shape[1]
        pairs = (self.z, shape), (self.made, shape**2)
        sums, squares = (fftconvolve(a, b[None], axes=1)[:, :length] for a, b in pairs)
        return sums, squares


@dataclass(frozen=True)
class _Way:
    """A run of draws that ends at a random time is pushed, or else each draw at some ``rate``."""

    run: int
    rate: float
    shifts: Floats
    chances: Floats
    """Of each shift. Those of all a site's ways add up to the chance that it is pushed."""
    ends: Floats
    """(T,) the chance of each time."""

    def sample(self, shift: float, rng: np.random.Generator) -> Push:
        if self.rate:
            return dict.fromkeys(np.flatnonzero(rng.random(self.run) < self.rate).tolist(), shift)
        end = pick(self.ends, rng)
        return dict.fromkeys(range(max(end + 1 - self.run, 0), end + 1), shift)

    def densities(self, course: Course) -> tuple[Floats, Floats]:
        """(E, shifts) and (E, T): its part of the density, by shift and by time."""
        by_shift, by_end = np.zeros((len(course.z), len(self.shifts))), np.zeros(course.z.shape)
        sums, squares = course.along(np.ones(1 if self.rate else self.run))
        for index, shift in enumerate(self.shifts):
            logs = shift * sums - shift**2 / 2 * squares
            if self.rate:
                logs = np.log1p(self.rate * np.expm1(logs)).sum(axis=1, keepdims=True)
            parts = np.exp(np.minimum(logs, _LARGEST_LOG)) * (self.chances[index] * self.ends)
            by_shift[:, index] = parts.sum(axis=1)
            by_end += parts
        return by_shift, by_end


@dataclass(frozen=True)
class SitePushes:
    """One site is left alone, or is pushed in one of some ways."""

    ways: tuple[_Way, ...]
    first: tuple[_Way, ...]

    @classmethod
    def of(cls, seen: Floats, chance: float) -> Self:
        """``seen`` (T,) is how often it draws at each time, and ``chance`` that it is pushed."""
        ways = list(_first_ways(seen / seen.sum()))
        total = sum(way.chances.sum() for way in ways)
        first = tuple(replace(way, chances=way.chances * chance / total) for way in ways)
        return cls(first, first)

    @property
    def length(self) -> int:
        return len(self.ways[0].ends)

    @property
    def chance(self) -> float:
        return sum(float(way.chances.sum()) for way in self.ways)

    def sample(self, rng: np.random.Generator) -> Push:
        left = rng.random()
        for way in self.ways if left < self.chance else ():
            if (left := left - way.chances.sum()) < 0:
                return way.sample(float(way.shifts[pick(way.chances, rng)]), rng)
        return {}

    def density(self, course: Course) -> Floats:
        pushed = sum(way.densities(course)[0].sum(axis=1) for way in self.ways)
        return np.asarray(1 - self.chance + pushed)

    def fitted(self, course: Course, weights: Floats) -> Self:
        """One step of expectation-maximisation, towards episodes whose weights add up to 1."""
        parts = [way.densities(course) for way in self.ways]
        shares = weights / (1 - self.chance + sum(by_shift.sum(axis=1) for by_shift, _ in parts))
        ways = []
        for way, first, (by_shift, by_end) in zip(self.ways, self.first, parts, strict=True):
            chances, ends = shares @ by_shift, shares @ by_end
            # A time counts only as far as several episodes agree on it.
            trust = (1 - _KEPT) * min(
                1.0, 2 * float(np.sum(ends**2) / (ends.sum() ** 2 + 1e-300)) + 0.3
            )
            ends = (
                trust * ends / ends.sum() + (1 - trust) * first.ends if ends.sum() else first.ends
            )
            chances = (1 - _KEPT) * chances + _KEPT * first.chances
            ways.append(replace(way, chances=chances, ends=ends))
        return replace(self, ways=tuple(ways))


def _first_ways(times: Floats) -> Iterator[_Way]:
    length, count = len(times), float(times.sum() / times.max())
    last = np.eye(1, length, length - 1)[0]
    runs = [3**power for power in range(1, 12) if 3**power < 0.7 * length]
    yield _Way(1, 0, _DEPTHS, 0.4 * _USUAL_DEPTHS, times)
    for run in runs if count > 1.5 else ():
        yield _Way(run, 0, _DEPTHS / run**0.5, 0.2 / len(runs) * _USUAL_DEPTHS, times)
    if count > 1.5:
        yield _Way(length, 0, _DEPTHS / count**0.5, 0.2 * _USUAL_DEPTHS, last)
    # A few for faults that must come together, and many to learn quickly whether any draw matters.
    for pushed in (2.5, count / 8) if count > 32 else (2.5,) if count > 3 else ():
        yield _Way(length, pushed / count, _SCATTERED, np.full(6, 0.1 / 6), last)


def pick(chances: Floats, rng: np.random.Generator) -> int:
    ends = chances.cumsum()
    return min(int(ends.searchsorted(rng.random() * ends[-1], "right")), len(ends) - 1)
