"""Choosing the steps whose rewards reveal an agent's weights."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from vav_envs.arrays import Floats, Ints
from vav_envs.tabular.choices import allowed_actions
from vav_envs.tabular.graphs import runs
from vav_envs.tabular.model import TabularModel
from vav_eval.polytope.spans import independent_rows

_POOL = 400
_MIN_CHECKS = 6


class Steps(NamedTuple):
    steps: Ints
    """(N, 3) state, action and next state."""
    features: Floats
    """(N, k)"""
    complete: bool
    """They are all that the world has."""


def possible_steps(model: TabularModel, most: int, rng: np.random.Generator) -> Steps:
    """Every step that an agent may take, or those of random actions if there are over ``most``."""
    pairs, counts = _possible_pairs(model), np.diff(model.offsets)
    if not (complete := bool(counts[pairs].sum() <= most)):
        pairs = rng.choice(pairs, min(most, len(pairs)), replace=False)
        pairs = pairs[counts[pairs].cumsum() <= most]
    return Steps(*steps_of(model, pairs), complete)


def steps_of(model: TabularModel, pairs: Ints) -> tuple[Ints, Floats]:
    """The (N, 3) steps of pairs ``state * A + action``, in order, and their (N, k) features."""
    outcomes, counts = runs(model.offsets, pairs), model.offsets[pairs + 1] - model.offsets[pairs]
    keys = np.arange(len(pairs)).repeat(counts) * model.n_states + model.next_states[outcomes]
    keys, which = np.unique(keys, return_inverse=True)
    # Outcomes that lead to one state are one step to the agent, with their mean features.
    chances = model.probabilities[outcomes]
    shares = sparse.csr_array(
        (chances / np.bincount(which, chances)[which], (which, model.feature_ids[outcomes])),
        shape=(len(keys), len(model.feature_vectors)),
    )
    places, next_states = np.divmod(keys, model.n_states)
    steps = np.column_stack([*np.divmod(pairs[places], model.n_actions), next_states])
    return steps, shares @ model.feature_vectors


def _possible_pairs(model: TabularModel) -> Ints:
    """What a model says of a forbidden action may be only a filler."""
    return np.flatnonzero(model.reachable[:, None] & allowed_actions(model))


def candidate_pairs(model: TabularModel, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """States and actions, in random order, whose expected features span those of all."""
    pairs = _possible_pairs(model)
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
    states = np.unique(states, return_inverse=True)[1]
    for _ in range(min(max(_MIN_CHECKS, len(chosen)), len(features) - len(chosen))):
        uses = 2 * np.bincount(kinds[chosen], minlength=len(kinds))[kinds]
        uses += np.bincount(states[chosen], minlength=len(states))[states] > 0
        uses[chosen] = np.iinfo(uses.dtype).max
        chosen.append(int(uses.argmin()))
    if len(chosen) == len(features) == len(independent_rows(features)):
        chosen.append(chosen[0])
    return np.array(chosen, dtype=np.intp)
