"""Graphs that are held as sparse rows."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from vav_envs.arrays import Bools, Floats, Ints


def fewest_steps(graph: sparse.csr_array, sources: Bools, directed: bool = True) -> Floats:
    """From the nearest source to each state, and infinite where there is no way."""
    if sources.all() or not sources.any():
        return np.where(sources, 0.0, np.inf)
    # A matrix narrows its indices to 32 bits, the only kind that SciPy takes here before 1.15.
    narrow = sparse.csr_matrix((graph.data, graph.indices, graph.indptr), graph.shape)
    starts = np.flatnonzero(sources)
    return csgraph.dijkstra(narrow, directed, starts, unweighted=True, min_only=True)


def runs(offsets: Ints, rows: Ints) -> Ints:
    """The numbers from ``offsets[row]`` up to the next offset, for each row in turn."""
    lasts = offsets[rows + 1]
    counts = lasts - offsets[rows]
    return np.arange(counts.sum()) + (lasts - counts.cumsum()).repeat(counts)


def rows_of(matrix: sparse.csr_array, rows: Ints) -> sparse.csr_array:
    """``matrix[rows]``, which takes a third of the time where all rows are equally long."""
    count, columns = matrix.shape
    width, odd = divmod(matrix.nnz, count or 1)
    if odd or not width or (np.diff(matrix.indptr) != width).any():
        return matrix[rows]
    data, indices = (
        a.reshape(-1, width).take(rows, 0).ravel() for a in (matrix.data, matrix.indices)
    )
    offsets = np.arange(0, len(data) + 1, width, dtype=indices.dtype)
    return sparse.csr_array((data, indices, offsets), (len(rows), columns))
