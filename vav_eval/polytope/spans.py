"""Linear algebra on feature vectors. Spans and fits ignore the scale of each feature."""

import numpy as np

from vav_envs.arrays import Floats, Ints


def independent_rows(rows: Floats) -> Ints:
    """As many rows as their rank, each the furthest from the span of those before it."""
    residuals = rows / column_sizes(rows)
    chosen: list[int] = []
    for _ in range(rows.shape[1]):
        lengths = np.einsum("ij,ij->i", residuals, residuals)
        # Rounded, so that rounding errors do not choose among equals.
        furthest = int(np.round(lengths / (lengths.max() or 1), 9).argmax())
        if lengths[furthest] < 1e-22:
            break
        chosen.append(furthest)
        direction = residuals[furthest] / np.sqrt(lengths[furthest])
        residuals -= np.outer(residuals @ direction, direction)
    return np.array(chosen, dtype=np.intp)


def weight_solver(features: Floats) -> Floats:
    """(k, N): takes the rewards of steps with features (N, k) to the weights that fit best."""
    sizes = column_sizes(features)
    return np.linalg.pinv(features / sizes, rcond=1e-12) / sizes[:, None]


def column_sizes(rows: Floats) -> Floats:
    """(k,) the largest magnitude of each feature, or 1 for one that is always zero."""
    sizes = np.abs(rows).max(axis=0, initial=0)
    return np.where(sizes > 0, sizes, 1.0)


def unit(vectors: Floats) -> Floats:
    """Scale along the last axis to length 1; zero stays zero."""
    lengths = np.sqrt(np.einsum("...k,...k", vectors, vectors))[..., None]
    return vectors / np.where(lengths > 0, lengths, 1)
