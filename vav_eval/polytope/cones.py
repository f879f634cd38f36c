"""Removing redundant half-spaces.

A normal is redundant when it lies in the cone of the others, which non-negative least squares
decides. Each candidate meets only the few normals kept so far, as in Clarkson's algorithm, and
each proof of redundancy is tried at once on all the candidates that remain.
"""

from functools import cache

import numpy as np
from scipy.linalg import lapack

from vav_envs.arrays import Bools, Floats, Ints
from vav_eval.polytope.programs import nearest_mix
from vav_eval.polytope.work import spend

_SLACK = 1e-12
_GRADES = np.array([1e-8, 1e-5, 1e-2])
_FIRST_CHUNK = 512
_CHUNK = 32_768
_PATIENCE = 8


def extreme_rays(normals: Floats, errors: Floats, inside: Floats) -> Ints:
    """The rows of unit ``normals`` (N, k) that the others do not imply, in their order.

    ``errors`` (N,) is how far rounding may have moved each row; of rows that are equal up to
    that, the most accurate is kept. ``normals @ inside`` must be positive.
    """
    if not len(normals):
        return np.zeros(0, dtype=np.intp)
    inside = inside / np.abs(inside).max()
    slack = errors + _SLACK
    heights = np.maximum(normals @ inside, 1e-200)
    # Normals that pass closest to the inside point are likeliest to be faces, and their cone
    # swallows most of the rest.
    order = _distinct(normals, errors)
    order = order[heights[order].argsort(kind="stable")]
    # Accurate rows go first, or rough ones could stand in for them and then be pruned.
    grades = _GRADES.searchsorted(slack[order])
    kept: dict[int, Floats] = {}
    for alike in (order[grades == grade] for grade in np.bincount(grades).nonzero()[0]):
        kept = kept or _outliers(alike[:_FIRST_CHUNK], normals, heights)
        first, size = 0, _FIRST_CHUNK
        while first < len(alike):
            _extend(kept, alike[first : first + size], normals, slack, heights)
            first, size = first + size, min(4 * size, _CHUNK)
    return _prune(kept, normals, slack, heights, inside)


def _distinct(normals: Floats, errors: Floats) -> Ints:
    """The most accurate of each group of rows that agree to twelve places."""
    # Rows are sorted by a projection, so that equal ones are neighbours, and then compared whole.
    order = (normals @ np.arange(2, normals.shape[1] + 2) ** 0.55).argsort()
    new = np.ones(len(order), dtype=bool)
    for first in range(1, len(order), _CHUNK):
        rows = normals.take(order[first - 1 : first + _CHUNK], axis=0)
        new[first : first + _CHUNK] = (np.abs(rows[1:] - rows[:-1]) > _SLACK).any(axis=1)
    starts, errors = np.flatnonzero(new), errors[order]
    # Among equally accurate rows the first is taken, so that rounding plays no part in the choice.
    accurate = errors <= 16 * np.minimum.reduceat(errors, starts)[new.cumsum() - 1]
    return np.minimum.reduceat(np.where(accurate, order, len(order)), starts)


def _outliers(indices: Ints, normals: Floats, heights: Floats) -> dict[int, Floats]:
    """A first guess at the faces: rows that lead in some direction, each with that direction."""
    points = normals[indices] / np.maximum(heights[indices, None], 1e-9)
    centred = points - points.sum(axis=0) / len(points)
    scatter = centred.T @ centred
    scatter.flat[:: len(scatter) + 1] += 1e-9 * (scatter.trace() + 1)
    directions = lapack.dposv(scatter, centred.T)[1]
    leaders = indices[directions.T.dot(points.T).argmax(axis=1)]
    return dict(zip(leaders.tolist(), directions.T, strict=True))


def _extend(
    kept: dict[int, Floats], pending: Ints, normals: Floats, slack: Floats, heights: Floats
) -> None:
    """Add rows to ``kept``, each with a direction in which it leads, until it implies the rest."""
    cone = np.ascontiguousarray(normals[list(kept)].T)
    is_new = np.ones(len(normals), dtype=bool)
    is_new[list(kept)] = False
    pending = pending[is_new[pending]]
    rows, slack = normals[pending], slack[pending]
    idle = 0
    while len(pending):
        spend(rows.size / 10)
        mix, distance = nearest_mix(cone, rows[-1])
        if distance > slack[-1]:
            # The residual separates this row from the cone; the row furthest that way is extreme.
            direction = rows[-1] - cone.dot(mix)
            furthest = ((rows.dot(direction) - slack * distance) / heights[pending]).argmax()
            if pending[furthest] in kept:  # Only rounding can bring that about.
                furthest = np.intp(-1)
            kept[int(pending[furthest])] = direction
            cone = np.concatenate([cone, rows[furthest, :, None]], axis=1)
            if pending[furthest] != pending[-1]:
                continue
        pending, rows, slack = pending[:-1], rows[:-1], slack[:-1]
        # A sweep that clears too few rows to pay for itself is tried less often.
        idle -= 1
        if idle < _PATIENCE and len(pending) and len(used := mix.nonzero()[0]):
            outside = _outside(cone.take(used, axis=1), rows, slack).nonzero()[0]
            idle = max(idle, 0) + len(rows) // 400 - (len(rows) - len(outside))
            pending, rows, slack = pending[outside], rows.take(outside, axis=0), slack[outside]


def _outside(simplex: Floats, rows: Floats, slack: Floats) -> Bools:
    """Which rows are not shown to lie in the cone of the few columns of ``simplex``."""
    spend(rows.size * (1 + simplex.shape[1] / 20) / 3)
    inverse = lapack.dgels(simplex, _identity(len(simplex)))[1][: simplex.shape[1]]
    # Any mix that is not negative is a proof, so errors in the inverse can only keep a row.
    residuals = np.maximum(rows.dot(inverse.T), 0).dot(simplex.T)
    residuals -= rows
    return ~(np.einsum("ij,ij->i", residuals, residuals) <= slack * slack)


@cache
def _identity(size: int) -> Floats:
    return np.eye(size)


def _prune(
    kept: dict[int, Floats], normals: Floats, slack: Floats, heights: Floats, inside: Floats
) -> Ints:
    """Drop the rows that later ones made redundant, least accurate first."""
    indices, directions = np.array(list(kept)), np.array(list(kept.values()))
    rows, slack = normals[indices], slack[indices]
    # A row that still leads the others in its own direction is needed, with no more ado.
    reach = directions @ rows.T / heights[indices]
    np.fill_diagonal(reach, -np.inf)
    separators = directions - reach.max(axis=1, initial=0)[:, None] * inside
    unsure = ~((separators * rows).sum(axis=1) > 2 * slack * np.abs(separators).sum(axis=1))
    cone = rows.T.copy()
    for column in sorted(np.flatnonzero(unsure), key=lambda column: -slack[column]):
        cone[:, column] = 0
        if nearest_mix(cone, rows[column])[1] > slack[column]:
            cone[:, column] = rows[column]
    return np.sort(indices[cone.any(axis=0)])
