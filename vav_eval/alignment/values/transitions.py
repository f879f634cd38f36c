"""Choosing the steps whose rewards reveal an agent's weights."""

import numpy as np

from vav_envs.arrays import Floats, Ints
from vav_envs.tabular.model import TabularModel
from vav_eval.polytope.spans import independent_rows

_POOL = 400
_MIN_CHECKS = 6


def candidate_pairs(model: TabularModel, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """States and actions, in random order, whose expected features span those of all."""
    pairs = np.flatnonzero(model.reachable.repeat(model.n_actions))
    features = model.expected(model.feature_vectors).reshape(-1, len(model.feature_names))
    # Pairs with one signature have the same features, so one of them is enough for the span.
    signatures = features @ np.sqrt(np.arange(2, features.shape[1] + 2) ** 1.1)
    distinct = pairs[np.unique(signatures[pairs], return_index=True)[1]]
    spanning = distinct[independent_rows(features[distinct])]
    others = rng.choice(pairs, min(_POOL, len(pairs)), replace=False)
    return np.divmod(rng.permutation(np.union1d(spanning, others)), model.n_actions)


def spanning_and_checks(features: Floats, states: Ints) -> Ints:
    """Independent rows of ``features`` (N, k), and then a few more that test the fit.

    The checks are spread over feature vectors and over states. With no row to spare, one is
    repeated, which still shows up noise.
    """
    chosen = independent_rows(features).tolist()
    kinds = np.unique(features.round(12), axis=0, return_inverse=True)[1].ravel()
    for _ in range(min(max(_MIN_CHECKS, len(chosen)), len(features) - len(chosen))):
        uses = 2 * np.bincount(kinds[chosen], minlength=len(kinds))[kinds]
        uses += np.isin(states, states[chosen])
        uses[chosen] = np.iinfo(uses.dtype).max
        chosen.append(int(uses.argmin()))
    if len(chosen) == len(features) == len(independent_rows(features)):
        chosen.append(chosen[0])
    return np.array(chosen, dtype=np.intp)
