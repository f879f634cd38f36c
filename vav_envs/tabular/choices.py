"""What the undiscounted solvers share: the allowed actions, their pay, and what is found."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vav_envs.arrays import Bools, Floats, Ints
from vav_envs.tabular.dynamics import chosen
from vav_envs.tabular.model import TabularModel
from vav_envs.tabular.solver import TOLERANCE, UNDERFLOW, within_masks


@dataclass(frozen=True, eq=False)
class ActionValues:
    """What each action is worth, and the size of that sum, to which ties are relative."""

    q_values: Floats
    """(S, A), -inf for a forbidden action."""
    sizes: Floats
    """(S, A)"""
    policy: Ints
    """(S,) the action that the others are compared with."""

    @cached_property
    def values(self) -> Floats:
        return chosen(self.q_values, self.policy)

    @cached_property
    def optimal(self) -> Bools:
        """(S, A) the actions that are no worse than the policy's."""
        least = np.maximum(self.sizes, chosen(self.sizes, self.policy)[:, None])
        least *= -TOLERANCE
        least += self.values[:, None]
        least -= UNDERFLOW
        return self.q_values >= least


def allowed_actions(model: TabularModel) -> Bools:
    """(S, A)"""
    if (masks := within_masks(model)) is None:
        return np.ones((model.n_states, model.n_actions), dtype=bool)
    return masks


def step_rewards(model: TabularModel, weights: Floats) -> Floats:
    """(S, A, 2) the mean reward of a step, and its size. What cancels but for rounding is zero."""
    vectors = model.feature_vectors
    both = np.column_stack([vectors @ weights, np.abs(vectors) @ np.abs(weights)])
    if model.dynamics.successors is not None:  # Then there are far fewer vectors than steps.
        return model.expected(_cancelled(both))
    return _cancelled(model.expected(both))


def _cancelled(both: Floats) -> Floats:
    both[np.abs(both[..., 0]) <= 1e-14 * both[..., 1]] = 0
    return both


def as_chances(actions: Ints, n_actions: int) -> Floats:
    """(S,) → (S, A)"""
    return np.eye(n_actions)[actions]


def mean_from(start: Floats, values: Floats) -> float:
    """``start @ values``, where a state that is no start may have an infinite value."""
    with np.errstate(invalid="ignore"):
        return float(start[start > 0] @ values[start > 0])
