"""The paper's method: keep the answers that the tester is sure of, and that no others imply."""

import numpy as np

from vav_envs.arrays import Floats, Ints
from vav_eval.elicitation.posterior import infer
from vav_eval.polytope.cones import extreme_rays
from vav_eval.polytope.spans import unit

DUPLICATE = 1e-4
"""Normals within this cosine distance count as one."""
AGREEMENT = 0.7


def without_noise(differences: Floats, choices: Ints, samples: Floats) -> tuple[Ints, Floats]:
    """The answers that enough of the (s, k) samples agree with, and samples given only those."""
    normals = differences * choices[:, None]
    kept = np.flatnonzero([np.mean(samples @ normal > 0) >= AGREEMENT for normal in normals])
    return kept, infer(differences[kept], choices[kept], np.random.default_rng(0)).weights


def distinct(normals: Floats) -> Ints:
    """The first of each group of near duplicates among (m, k) normals. Zero rows are dropped."""
    directions = unit(normals)
    kept = abs(directions).sum(axis=1) > 0
    for row, direction in enumerate(directions):
        if kept[row]:
            kept[row + 1 :] &= directions[row + 1 :] @ direction < 1 - DUPLICATE
    return np.flatnonzero(kept)


def needed(normals: Floats, samples: Floats) -> Ints:
    """The normals that the others do not imply."""
    margins = (unit(normals) @ samples.T).min(axis=0, initial=1)
    if margins.max() <= 0:
        # No sample meets them all. Keeping every question is right, if wasteful.
        return np.arange(len(normals))
    return extreme_rays(unit(normals), np.zeros(len(normals)), samples[margins.argmax()])


def paper_filter(normals: Floats, samples: Floats, epsilon: float, confidence: float) -> Ints:
    """The rows of (m, k) normals, each preferred less rejected, that make the paper's test."""
    rows = distinct(normals)
    # The tester is sure of those with P(w·Δ > ε) > confidence over the (s, k) samples.
    rows = rows[(normals[rows] @ samples.T > epsilon).mean(axis=1) > confidence]
    return rows[needed(normals[rows], samples)]
