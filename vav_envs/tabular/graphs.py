"""How many steps apart the states of a graph are."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from vav_envs.arrays import Bools, Floats


def fewest_steps(graph: sparse.csr_array, sources: Bools, directed: bool = True) -> Floats:
    """From the nearest source to each state, and infinite where there is no way."""
    if sources.all() or not sources.any():
        return np.where(sources, 0.0, np.inf)
    # A matrix narrows its indices to 32 bits, the only kind that SciPy takes here before 1.15.
    narrow = sparse.csr_matrix((graph.data, graph.indices, graph.indptr), graph.shape)
    starts = np.flatnonzero(sources)
    return csgraph.dijkstra(narrow, directed, starts, unweighted=True, min_only=True)
