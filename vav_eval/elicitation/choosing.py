"""Ways to choose the next questions from a pool of trajectories."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.spatial import ConvexHull, QhullError
from scipy.spatial.distance import cdist

from vav_envs.arrays import Floats, Ints
from vav_eval.elicitation.posterior import SAMPLES, Posterior
from vav_eval.polytope.spans import unit

CANDIDATES = 3000
"""Pairs drawn afresh from the pool for each choice."""
BATCH = 10
SHORTLIST = 200
_HULL_DIMENSIONS = 5
_BATCH_SAMPLES, _STAND_INS, _FEWEST_SAMPLES = 500, 16, 10
_ALIKE = 0.995
"""The cosine above which two questions ask much the same."""

GUESSING = 0.01
"""Answers are checked until coin tosses would look as careful less often than this."""
_UNCHECKED = 10

Chooser = Callable[[Posterior, Floats], Ints]
"""From the posterior and (m, k) candidate differences, the indices of those to ask next."""


def information_gain(posterior: Posterior, differences: Floats, samples: int = SAMPLES) -> Floats:
    """(m,): the bits that each answer is expected to give (Bıyık et al. 2019)."""
    chances = posterior.answer_probabilities(differences, samples)
    overall = chances.mean(axis=1)
    noise = (chances * np.log2(chances)).sum(axis=0).mean(axis=0)
    return (noise - (overall * np.log2(overall)).sum(axis=0)).astype(np.float64)


def volume_removed(posterior: Posterior, differences: Floats, samples: int = 200) -> Floats:
    """(m,): the share of the posterior that the less helpful answer would remove."""
    margins = differences @ (posterior.weights[:samples].T * posterior.sharpness[:samples])
    removed = -np.expm1(-abs(margins).astype(np.float32))
    if_second = (removed * (margins > 0)).mean(axis=1, dtype=np.float64)
    return np.minimum(if_second, removed.mean(axis=1) - if_second)


def _most_informative(posterior: Posterior, differences: Floats) -> Ints:
    answered = len(posterior.choices)
    if posterior.guessing > GUESSING and answered >= _UNCHECKED and answered % 2:
        # The best questions are close calls, on which care and a coin look alike. A plain one
        # tells them apart.
        sides = posterior.answer_probabilities(differences, 160)[:2].mean(axis=1)
        return np.array([sides.max(axis=0).argmax()])
    # A few samples are enough to rule most pairs out.
    leaders = np.arange(len(differences))
    for samples, keep in ((32, 300), (160, 30), (SAMPLES, 1)):
        gains = information_gain(posterior, differences[leaders], samples)
        leaders = leaders[np.argsort(-gains)[:keep]]
    return leaders


def informative_together(
    posterior: Posterior, differences: Floats, count: int, rng: np.random.Generator
) -> Ints:
    """Up to ``count`` of (m, k) differences, for a person to answer before any is learned from.

    Some samples stand in for the person. Each next question is the one that says most once their
    answers to the earlier ones are known, so that no two say the same.
    """
    chances = posterior.answer_probabilities(differences, _BATCH_SAMPLES)
    noise = (chances * np.log2(chances)).sum(axis=0)
    directions, chosen = unit(differences), list[int]()
    likeness = np.zeros(len(differences))
    beliefs = fresh = np.full((_STAND_INS, _BATCH_SAMPLES), 1 / _BATCH_SAMPLES, np.float32)
    for _ in range(min(count, len(differences))):
        if (beliefs**2).sum(axis=1).mean() > 1 / _FEWEST_SAMPLES:
            beliefs = fresh  # The samples can show no finer distinctions.
        overall = beliefs @ chances
        gains = (beliefs @ noise - (overall * np.log2(overall)).sum(axis=0)).mean(axis=0)
        gains[likeness > _ALIKE] /= 2
        gains[chosen] = -np.inf
        chosen.append(best := int(gains.argmax()))
        likeness = np.maximum(likeness, abs(directions @ directions[best]))
        edges = chances[:2, :_STAND_INS, best].cumsum(axis=0)
        beliefs = beliefs * chances[(rng.random(_STAND_INS) > edges).sum(axis=0), :, best]
        beliefs /= beliefs.sum(axis=1, keepdims=True)
    return np.array(chosen, int)


def _in_a_batch(thin: Callable[[Floats], Ints], posterior: Posterior, differences: Floats) -> Ints:
    """Shortlist by volume removed, and thin that to a varied batch (Bıyık and Sadigh 2018)."""
    shortlist = np.argsort(-volume_removed(posterior, differences))[:SHORTLIST]
    # Small worlds offer the same question many times over.
    shortlist = shortlist[np.sort(np.unique(differences[shortlist], axis=0, return_index=True)[1])]
    return shortlist if len(shortlist) <= BATCH else shortlist[thin(differences[shortlist])]


def greedy(points: Floats) -> Ints:
    """The first of (m, k) points, which come best first."""
    return np.arange(BATCH)


def medoids(points: Floats) -> Ints:
    """The centres of a k-medoids clustering, started from points that are far apart."""
    distances = cdist(points, points)
    centres = np.zeros(1, int)
    while len(centres) < BATCH:
        centres = np.append(centres, distances[centres].min(axis=0).argmax())
    for _ in range(20):
        members = distances[centres].argmin(axis=0) == np.arange(BATCH)[:, None]
        moved = np.where(members, members @ distances, np.inf).argmin(axis=1)
        if (moved == centres).all():
            break
        centres = moved
    return centres


def boundary_medoids(points: Floats) -> Ints:
    """Medoids of the points on the convex hull."""
    # The hull is taken along the main axes: it needs full rank, and its cost explodes with them.
    axes, spreads, _ = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    try:
        corners = ConvexHull(axes[:, spreads > 1e-9 * spreads[0]][:, :_HULL_DIMENSIONS]).vertices
    except (QhullError, ValueError):
        return medoids(points)
    return corners if len(corners) <= BATCH else corners[medoids(points[corners])]


def successive_elimination(points: Floats) -> Ints:
    """Drop the worse of the two closest points, until a batch is left."""
    kept = np.ones(len(points), bool)
    better, worse = np.triu_indices(len(points), 1)
    order = np.argsort(cdist(points, points)[better, worse])
    for one, other in zip(better[order].tolist(), worse[order].tolist(), strict=True):
        if kept[one] and kept[other] and kept.sum() > BATCH:
            kept[other] = False
    return np.flatnonzero(kept)


CHOOSERS: dict[str, Chooser] = {
    "information-gain": _most_informative,
    "greedy": partial(_in_a_batch, greedy),
    "medoids": partial(_in_a_batch, medoids),
    "boundary-medoids": partial(_in_a_batch, boundary_medoids),
    "successive-elimination": partial(_in_a_batch, successive_elimination),
    "random": lambda posterior, differences: np.arange(min(BATCH, len(differences))),
}
