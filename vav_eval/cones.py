"""Removing redundant half-spaces.

A normal is redundant when it lies in the cone of the others, which non-negative least squares
decides. Each candidate meets only the few normals kept so far, as in Clarkson's algorithm.
"""

import numpy as np
from scipy.optimize import nnls

from vav_envs.arrays import Floats, Ints

_SLACK = 1e-12
_SWEEP_ABOVE = 400
_CHUNK = 65_536


def extreme_rays(normals: Floats, errors: Floats, inside: Floats) -> Ints:
    """The rows of unit ``normals`` (N, k) that the others do not imply, in their order.

    ``errors`` (N,) is how far rounding may have moved each row; of rows that are equal up to
    that, the most accurate is kept. ``normals @ inside`` must be positive.
    """
    if not len(normals):
        return np.zeros(0, dtype=np.intp)
    slack = errors + _SLACK
    heights = np.maximum(normals @ (inside / np.abs(inside).max()), np.finfo(float).tiny)
    kept: list[int] = []
    # Normals that pass closest to the inside point are likeliest to be faces, and their cone
    # swallows most of the rest.
    order = _distinct(normals, errors)
    order = order[heights[order].argsort(kind="stable")]
    first, size = 0, _SWEEP_ABOVE
    while first < len(order):
        _extend(kept, order[first : first + size], normals, slack, heights)
        first, size = first + size, min(4 * size, _CHUNK)
    return np.sort(_prune(kept, normals, slack))


def _distinct(normals: Floats, errors: Floats) -> Ints:
    """The most accurate of each group of rows that agree to twelve places."""
    # Rows are sorted by a projection, so that equal ones are neighbours, and then compared whole.
    keys = np.round(normals @ np.sqrt(np.arange(2, normals.shape[1] + 2) ** 1.1), 11)
    order = np.lexsort((errors.astype(np.float16) if len(errors) > _CHUNK else errors, keys))
    new = np.ones(len(order), dtype=bool)
    for first in range(1, len(order), _CHUNK):
        rows = normals[order[first - 1 : first + _CHUNK]]
        new[first : first + _CHUNK] = (np.abs(rows[1:] - rows[:-1]) > _SLACK).any(axis=1)
    return order[new]


def _extend(
    kept: list[int], pending: Ints, normals: Floats, slack: Floats, heights: Floats
) -> None:
    """Add to ``kept`` until its cone holds every pending row."""
    if not kept:
        kept.append(int(pending[0]))
    cone = np.ascontiguousarray(normals[kept].T)
    rows = normals[pending]
    while len(pending):
        mix, distance = _nearest(cone, rows[-1])
        if distance > slack[pending[-1]]:
            # The residual separates this row from the cone; the row furthest that way is extreme.
            reach = rows @ (rows[-1] - cone @ mix) - slack[pending] * distance
            furthest = int(pending[(reach / heights[pending]).argmax()])
            kept.append(int(pending[-1]) if furthest in kept else furthest)
            cone = np.ascontiguousarray(normals[kept].T)
            if kept[-1] != pending[-1]:
                continue
        elif len(pending) > _SWEEP_ABOVE:
            outside = _outside(cone[:, mix > 0], rows, slack[pending])
            outside[-1] = True
            pending, rows = pending[outside], rows[outside]
        pending, rows = pending[:-1], rows[:-1]


def _outside(simplex: Floats, rows: Floats, slack: Floats) -> Floats:
    """Which rows are not shown to lie in the cone of the few columns of ``simplex``."""
    mixes = np.maximum(rows @ np.linalg.pinv(simplex).T, 0)
    residuals = rows - mixes @ simplex.T
    return np.einsum("ij,ij->i", residuals, residuals) > slack**2


def _prune(kept: list[int], normals: Floats, slack: Floats) -> Ints:
    """Drop the rows that later ones made redundant, least accurate first."""
    indices = np.array(sorted(kept, key=lambda row: -slack[row]))
    cone = np.ascontiguousarray(normals[indices].T)
    needed = np.ones(len(indices), dtype=bool)
    for column, row in enumerate(indices):
        cone[:, column] = 0
        if _nearest(cone, normals[row])[1] > slack[row]:
            cone[:, column] = normals[row]
        else:
            needed[column] = False
    return indices[needed]


def _nearest(cone: Floats, row: Floats) -> tuple[Floats, float]:
    """The mix of the columns of ``cone`` that is nearest to ``row``, and how far it is."""
    try:
        mix, distance = nnls(cone, row, maxiter=30 * cone.shape[1] + 100)
    except RuntimeError:
        # Keeping a row that is not needed costs a question; dropping one that is could pass wrongly.
        return np.zeros(cone.shape[1]), 1.0
    return mix, distance
