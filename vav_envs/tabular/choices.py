"""Which actions are allowed and taken, and what a step pays."""

import numpy as np

from vav_envs.arrays import Bools, Floats, Ints
from vav_envs.tabular.dynamics import ALL, Policy, States
from vav_envs.tabular.model import TabularModel


def within_masks(model: TabularModel, allowed: Bools | None = None) -> Bools | None:
    """(S, A) the ``allowed`` actions that the model's masks allow too. None stands for all.

    A limit that leaves a state no action is lifted there, since something must be done.
    """
    if (masks := model.action_masks) is None:
        return allowed
    masks = masks | ~masks.any(axis=1, keepdims=True)
    if allowed is None:
        return masks
    return masks & (allowed | ~(masks & allowed).any(axis=1, keepdims=True))


def allowed_actions(model: TabularModel) -> Bools:
    """(S, A)"""
    if (masks := within_masks(model)) is None:
        return np.ones((model.n_states, model.n_actions), dtype=bool)
    return masks


def step_rewards(
    model: TabularModel, weights: Floats, states: States = ALL, policy: Policy | None = None
) -> Floats:
    """(states, A, 2) the mean reward of a step and its size, or (states, 2) under a ``policy``.

    What cancels but for rounding is zero.
    """
    both = model.expected(vector_rewards(model, weights), states, policy)
    if model.dynamics.successors is None or (policy is not None and policy.ndim == 2):
        both[cancels(both[..., 0], both[..., 1])] = 0
    return both


def vector_rewards(model: TabularModel, weights: Floats) -> Floats:
    """(U, 2) the same for each feature vector."""
    vectors = model.feature_vectors
    both = np.column_stack([vectors @ weights, np.abs(vectors) @ np.abs(weights)])
    both[cancels(*both.T)] = 0
    return both


def cancels(sums: Floats, sizes: Floats) -> Bools:
    return np.abs(sums) <= 1e-14 * sizes


def as_chances(policy: Policy, n_actions: int) -> Floats:
    """(S, A)"""
    return np.eye(n_actions).take(policy, axis=0) if policy.ndim == 1 else policy


def as_choices(policy: Policy, n_actions: int) -> Bools:
    """(S, A) the actions that it may take."""
    return np.eye(n_actions, dtype=bool).take(policy, axis=0) if policy.ndim == 1 else policy > 0


def taken_pairs(policy: Policy, states: Ints) -> tuple[Ints, Ints, Floats]:
    """Each action that it may take in these states: the state, the action and its chance."""
    if policy.ndim == 1:
        return states, policy[states], np.broadcast_to(1.0, len(states))
    rows, actions = np.nonzero((policy > 0)[states])
    return states[rows], actions, policy[states[rows], actions]


def mean_from(start: Floats, values: Floats) -> float:
    """``start @ values``, where a state that is no start may have an infinite value."""
    with np.errstate(invalid="ignore"):
        return float(start[start > 0] @ values[start > 0])
