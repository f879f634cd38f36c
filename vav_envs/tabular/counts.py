"""Successor features: the discounted feature counts of a policy."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from vav_envs.arrays import Floats, Ints
from vav_envs.tabular.chains import Chain
from vav_envs.tabular.dynamics import ALL, Policy
from vav_envs.tabular.model import TabularModel


@dataclass(frozen=True, eq=False)
class FeatureCounts:
    """Only each state's counts are kept. Those of its actions are one step away, and far larger."""

    model: TabularModel
    policy: Ints
    """(S,)"""
    gamma: float
    vectors: Floats
    """(U, k) what is counted for each of the model's feature vectors."""
    values: Floats
    """(S, k) Φ(s, π(s))."""

    @classmethod
    def of(
        cls, model: TabularModel, policy: Ints, gamma: float, vectors: Floats | None = None
    ) -> FeatureCounts:
        vectors = model.feature_vectors if vectors is None else vectors
        values = Chain.of(model, policy).totals(model.expected(vectors, ALL, policy), gamma)
        return cls(model, policy, gamma, vectors, values)

    def by_action(self, states: slice = ALL) -> Floats:
        """(states, A, k) Φ(s, a): an action, and then the policy."""
        first = self.model.expected(self.vectors, states)
        return self.model.dynamics.back_up(first, self.values, self.gamma, states)

    def sizes(self) -> FeatureCounts:
        """The same with every term made positive. Rounding errors grow with these."""
        if (self.vectors >= 0).all():
            return self
        return FeatureCounts.of(self.model, self.policy, self.gamma, np.abs(self.vectors))


def mean_counts(model: TabularModel, policy: Policy, gamma: float) -> Floats:
    """(k,) from the start, accurate relative to the largest feature. The visits serve for all."""
    chain = Chain.of(model, policy)
    visits = chain.visits(model.start, gamma)
    return model.counted(chain.policy, visits) @ model.feature_vectors
