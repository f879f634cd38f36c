"""The shape that all the draws take in the steps before a failure, learned from failures."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax

from vav_envs.arrays import Floats, Ints
from vav_envs.control.luck import Site
from vav_eval.search.pushing import Course, Push, pick

_MOST, _ROUNDS = 6, 8
_PARTS = 30
"""A shape is level over stretches, which grow back from the failure to this part of an episode."""


@dataclass(frozen=True)
class Surge:
    shapes: Mapping[Site, Floats]
    """The pushes, going back from a random step; or for an untimed site, from its last draw."""
    steps: Floats
    """The chance of each step."""
    untimed: frozenset[Site]
    lengths: Mapping[Site, int]
    """No later draw of a site is pushed."""

    def sample(self, rng: np.random.Generator) -> dict[Site, Push]:
        step, found = pick(self.steps, rng), {}
        for site, shape in self.shapes.items():
            end = len(shape) - 1 if site in self.untimed else step
            pushes = zip(range(end, -1, -1), shape.tolist(), strict=False)
            found[site] = {time: m for time, m in pushes if m and time < self.lengths[site]}
        return found

    def log_density(self, courses: Mapping[Site, Course]) -> Floats:
        logs = np.zeros((len(next(iter(courses.values())).z), len(self.steps)))
        for site, shape in self.shapes.items():
            course = courses[site]
            if site not in self.untimed:  # It may have drawn its last before that step.
                more = ((0, 0), (0, len(self.steps) - course.z.shape[1]))
                course = Course(np.pad(course.z, more), np.pad(course.made, more))
            sums, squares = course.along(shape)
            logs += (sums - squares / 2)[:, -1 if site in self.untimed else 0 :]
        return np.asarray(logsumexp(logs, axis=1, b=self.steps))


def fitted_surges(
    courses: Mapping[Site, Course], untimed: frozenset[Site], failed_at: Ints, weights: Floats
) -> Iterator[tuple[float, Surge]]:
    """Each with its share of the episodes, whose weights add up to 1."""
    length = max([1, *(c.z.shape[1] for site, c in courses.items() if site not in untimed)])
    failed_at = np.minimum(failed_at, length - 1)
    lengths = {site: course.z.shape[1] for site, course in courses.items()}
    edges, sums, counts = {}, list[Floats](), list[Floats]()
    for site, course in courses.items():
        size = lengths[site]
        edges[site] = _stretches(size if site in untimed else length)
        ends = np.full_like(failed_at, size - 1) if site in untimed else failed_at
        at = np.clip(ends[:, None] + 1 - edges[site], 0, size)
        for values, into in ((course.z, sums), (course.made, counts)):
            totals = np.pad(values.cumsum(axis=1), ((0, 0), (1, 0)))
            into.append(-np.diff(np.take_along_axis(totals, at, axis=1)))
    for belongs, levels in _clusters(np.hstack(sums), np.hstack(counts), weights):
        parts = np.split(levels, np.cumsum([len(each) - 1 for each in edges.values()])[:-1])
        shapes = {s: part.repeat(np.diff(edges[s])) for s, part in zip(edges, parts, strict=True)}
        steps = np.bincount(failed_at, belongs, length) / belongs.sum()
        spread = np.sqrt(max(steps @ np.arange(length) ** 2 - (steps @ np.arange(length)) ** 2, 0))
        if spread > 0.1:
            steps = 0.3 * steps + 0.7 * gaussian_filter1d(steps, spread / 2)
        shapes = {site: shape for site, shape in shapes.items() if shape.any()}
        yield float(belongs.sum()), Surge(shapes, steps / steps.sum(), untimed, lengths)


def _stretches(length: int) -> Ints:
    edges = [0]
    while edges[-1] < length:
        width = max(1, min(edges[-1] // 3, round(length / _PARTS)))
        edges.append(min(edges[-1] + width, length))
    return np.array(edges)


def _clusters(sums: Floats, counts: Floats, weights: Floats) -> list[tuple[Floats, Floats]]:
    """(E,) weights and (D,) mean draws, for as many kinds of failure as the episodes bear out."""
    worth = 1 / np.sum(weights**2)
    points = sums / np.sqrt(np.maximum(counts, 1))
    best: tuple[float, list[tuple[Floats, Floats]]] = (-np.inf, [])
    seeds = [int(weights.argmax())]
    for _ in range(min(_MOST, max(int(worth) // 4, 1))):
        belongs = softmax(-cdist(points[seeds], points, "sqeuclidean") / 4, axis=0) * weights
        for _ in range(_ROUNDS):
            made = np.maximum(belongs @ counts, 1e-12)
            means = belongs @ sums / made
            noise = belongs**2 @ counts / made**2
            means *= np.maximum(1 - 1.5 * noise / np.maximum(means**2, 1e-12), 0)
            logs = means @ sums.T - means**2 @ counts.T / 2
            logs += np.log(belongs.sum(axis=1, keepdims=True) + 1e-300)
            belongs = softmax(logs, axis=0) * weights
        merit = worth * weights @ logsumexp(logs, axis=0) - 2 * np.count_nonzero(means)
        if merit <= best[0]:
            break
        best = merit, [pair for pair in zip(belongs, means, strict=True) if pair[0].sum() > 0.01]
        distances = cdist(
            means * np.sqrt(made / belongs.sum(axis=1, keepdims=True).clip(1e-12)), points
        )
        seeds.append(int((weights * distances.min(axis=0) ** 4).argmax()))
    return best[1]
