"""A model with an objective: what any policy (S, A) is worth there, at any γ."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from vav_envs.arrays import Bools, Floats, Ints
from vav_envs.tabular.chains import Chain
from vav_envs.tabular.choices import ActionValues, allowed_actions, mean_from, step_rewards
from vav_envs.tabular.limited import earliest_times
from vav_envs.tabular.model import TabularModel
from vav_envs.tabular.shortest_path import backwards, met_only_at
from vav_envs.tabular.solver import TOLERANCE, UNDERFLOW, Solution, solve, within_masks
from vav_envs.tabular.totals import mean_sums

_NEARLY_ONE = 1 - 1e-7
"""Stands in for γ = 1 where a policy never ends, and only a ranking of actions is wanted."""

_VISITS_HELD = 4_000_000


class Worth(NamedTuple):
    value: float
    size: float
    """The same sum with every term made positive."""

    def lead_over(self, other: "Worth") -> float:
        """How much more this is worth: zero for a tie or less, NaN if the other has no total."""
        return float(lead(np.array(self), np.array(other)))


def lead(first: Floats, second: Floats) -> Floats:
    """``Worth.lead_over`` for arrays (..., 2) of values and sizes."""
    with np.errstate(invalid="ignore"):
        gaps = first[..., 0] - second[..., 0]
        # The second's size counts for less, or a policy could hide a loss in a long detour.
        sizes = np.nan_to_num(first[..., 1] + second[..., 1] / 1000, posinf=0)
    tied = (gaps <= TOLERANCE * sizes + UNDERFLOW) | (first[..., 0] == -np.inf)
    return np.where(tied, 0.0, gaps)


@dataclass(frozen=True, eq=False)
class Problem:
    model: TabularModel
    weights: Floats
    gamma: float

    @property
    def limit(self) -> int | None:
        """The time limit counts only at γ = 1."""
        return self.model.time_limit if self.gamma == 1 else None

    @cached_property
    def rewards(self) -> Floats:
        return step_rewards(self.model, self.weights)

    @cached_property
    def allowed(self) -> Bools:
        return allowed_actions(self.model)

    @cached_property
    def live(self) -> Bools:
        """(S,) the states that allowed actions can reach in time."""
        return self._earliest < (self.limit or np.inf)

    @cached_property
    def views(self) -> Ints:
        """(S,) numbers from 0, shared by the states in which one action must serve.

        States that look alike, but that allow no action in common, are told apart by their masks.
        """
        if self.model.views is None:
            return np.arange(self.model.n_states)
        views = np.unique(self.model.views, return_inverse=True)[1]
        if self.model.action_masks is None:
            return views
        clash = ~np.any(_in_all(views, self.allowed | ~self.live[:, None]), axis=1)
        if clash.any():
            keys = np.column_stack([views, self.allowed & clash[views, None]])
            views = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
        return views

    def in_all(self, actions: Bools) -> Bools:
        """(S, A) → (V, A): those that are marked in every live state of a view."""
        return _in_all(self.views, actions | ~self.live[:, None])

    def by_view(self, amounts: Floats, states: Ints | None = None) -> Floats:
        """(S,) → (V,), or (S, m) → (V, m): sums. The amounts may be of some ``states`` only."""
        return (self._members if states is None else self._members[:, states]) @ amounts

    def discounted(self, gamma: float, actions: Bools) -> Solution | ActionValues:
        """The best with some ``actions`` (S, A) at a γ below 1, for a policy that sees all."""
        if not self._met_once:
            return solve(self.model, self.weights, gamma, allowed=actions)
        kept = within_masks(self.model, actions)
        assert kept is not None
        return backwards(self.model, self.rewards.copy(), kept, self._earliest, gamma)

    def worth(self, policy: Floats) -> Worth:
        """From the start."""
        sums = mean_sums(self.model, policy, self._paid(policy), self.gamma, self.limit)
        return Worth(*sums.tolist())

    def start_worth(self, values: Floats) -> Worth:
        return Worth(*(mean_from(self.model.start, column) for column in values.T))

    def values(self, policy: Floats) -> Floats:
        """(S, 2) values and sizes, with each state entered at the earliest time that it can be."""
        chain, paid = Chain.of(self.model, policy), self._paid(policy)
        if self.limit is None:
            return chain.totals(paid, self.gamma)
        kept, values = np.zeros_like(paid), np.zeros_like(paid)
        latest = int(self._earliest[self.live].max())
        for time in range(self.limit - 1, -1, -1):
            before, values = values, paid + chain.moves @ values
            if np.array_equal(before, values):
                return np.where((self._earliest <= time)[:, None], values, kept)
            if time <= latest:
                due = self._earliest == time
                kept[due] = values[due]
        return kept

    def met(self, policy: Floats) -> Bools:
        """(S,) the states that a policy's own play can reach in time."""
        return self._met_along(Chain.of(self.model, policy))

    def visits(self, policy: Floats) -> Floats:
        """(S,) the mean discounted visits: very many to a state that is never left behind."""
        chain = Chain.of(self.model, policy)
        if self.limit is not None:
            return chain.visits(self.model.start, 1.0, self.limit)[0]
        return chain.all_visits(self.model.start, min(self.gamma, _NEARLY_ONE))

    def summed_q(self, walker: Floats, follower: Floats) -> tuple[Ints, Floats, Floats]:
        """The N states that the walker meets, the follower's Q-values and sizes there (N, A, 2)
        summed over the walker's visits, and those visits (N,).

        The walker's shortfall is the sum of what its actions lose by these.
        """
        dynamics, chain = self.model.dynamics, Chain.of(self.model, follower)
        paid, walk = self._paid(follower), Chain.of(self.model, walker)
        met = np.flatnonzero(self._met_along(walk))
        if self.limit is None:
            gamma = self.gamma
            if gamma == 1 and (np.maximum(walk.loops, chain.loops)[self.live] >= 0).any():
                gamma = _NEARLY_ONE
            visits = walk.all_visits(self.model.start, gamma)[met]
            q = self.rewards[met] + gamma * dynamics.next_values(chain.totals(paid, gamma), met)
            return met, visits[:, None, None] * q, visits
        # A large world holds its visits by stretches of time, each valued as at its middle.
        count = min(self.limit, 1000, max(1, _VISITS_HELD // self.model.n_states))
        edges = np.linspace(0, self.limit, count + 1).astype(int).tolist()
        held, mass, onward = np.zeros((count, len(paid))), self.model.start, walk.moves.T.tocsr()
        for stretch in range(count):
            for _ in range(edges[stretch], edges[stretch + 1]):
                held[stretch] += mass
                mass = onward @ mass
        summed, values, left = np.zeros_like(self.rewards), np.zeros_like(paid), 0
        for stretch in range(count - 1, -1, -1):
            while left < self.limit - 1 - (edges[stretch] + edges[stretch + 1] - 1) // 2:
                values, left = paid + chain.moves @ values, left + 1
            if held[stretch].any():
                summed += held[stretch, :, None, None] * (
                    self.rewards + dynamics.next_values(values)
                )
        return met, summed[met], held.sum(axis=0)[met]

    def feature_totals(self, policy: Floats) -> Floats:
        """(k,) the mean return from each feature."""
        per_step = self.model.features_under(policy) * self.weights
        return mean_sums(self.model, policy, per_step, self.gamma, self.limit)

    @cached_property
    def _members(self) -> sparse.csc_array:
        count = len(self.views)
        return sparse.csc_array((np.ones(count), self.views, np.arange(count + 1)))

    @cached_property
    def _earliest(self) -> Floats:
        return earliest_times(self.model)

    @cached_property
    def _met_once(self) -> bool:
        return met_only_at(self.model, self._earliest)

    def _met_along(self, chain: Chain) -> Bools:
        return chain.steps_from(self.model.start > 0) < (self.limit or np.inf)

    def _paid(self, policy: Floats) -> Floats:
        return np.einsum("sa,sam->sm", policy, self.rewards)


def _in_all(views: Ints, actions: Bools) -> Bools:
    return np.column_stack([np.bincount(views, ~column) == 0 for column in actions.T])
