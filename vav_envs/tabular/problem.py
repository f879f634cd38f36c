"""A model with an objective: what any policy is worth there, at any γ."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from vav_envs.arrays import Bools, Floats, Ints
from vav_envs.tabular.chains import Chain
from vav_envs.tabular.choices import (
    allowed_actions,
    as_chances,
    mean_from,
    step_rewards,
    within_masks,
)
from vav_envs.tabular.dynamics import ALL, Policy, States
from vav_envs.tabular.model import TabularModel
from vav_envs.tabular.solver import TOLERANCE, UNDERFLOW
from vav_envs.tabular.totals import feature_totals, total_and_size

_NEARLY_ONE = 1 - 1e-7
"""Stands in for γ = 1 where a policy never ends, and only a ranking of actions is wanted."""

_VISITS_HELD = 4_000_000
_PART = 8192


class Worth(NamedTuple):
    value: float
    size: float
    """The same sum with every term made positive."""

    def lead_over(self, other: "Worth") -> float:
        """How much more this is worth: zero for a tie or less, NaN if the other has no total."""
        return float(lead(np.array(self), np.array(other)))


class Advantages(NamedTuple):
    """By view, summed over the visits of one policy. Its shortfall is what its actions lose."""

    gains: Floats
    """(V, A) of taking an action once in place of another policy's, which then goes on."""
    ties: Floats
    """(V, 1) the gains that count as none."""
    visits: Floats
    """(V,)"""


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
    def allowed(self) -> Bools:
        """(S, A)"""
        return allowed_actions(self.model)

    @cached_property
    def earliest(self) -> Floats:
        """(S,) the fewest allowed steps from a start to each state."""
        return self.model.dynamics.steps_from(self.model.start > 0, self._masks)

    @cached_property
    def live(self) -> Bools:
        """(S,) the states that allowed actions can reach in time."""
        if self.limit is not None:
            return self.earliest < self.limit
        return self.model.reachable if self._masks is None else self.met(self._masks)

    @cached_property
    def views(self) -> Ints:
        """(S,) numbers from 0, shared by the states in which one action must serve.

        States that look alike, but that allow no action in common, are told apart by their masks.
        """
        if self.model.views is None:
            return np.arange(self.model.n_states)
        views, kinds = self.model.views, np.unique(self.model.views)
        if kinds[0] != 0 or kinds[-1] >= len(kinds):
            views = kinds.searchsorted(views)
        if self._masks is None:
            return views
        barred = [np.bincount(views, ~column & self.live) > 0 for column in self._masks.T]
        if (clash := np.all(barred, axis=0)).any():
            keys = np.column_stack([views, self.allowed & clash[views, None]])
            views = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
        return views

    @cached_property
    def possible(self) -> Bools:
        """(V, A) the actions that are allowed throughout a view."""
        if self._masks is None:
            return np.broadcast_to(True, (self._n_views, self.model.n_actions))
        return self.in_all(self._masks)

    def in_all(self, actions: Bools) -> Bools:
        """(S, A) → (V, A): those that are marked in every live state of a view."""
        return self.by_view(lambda states: ~actions[states], np.flatnonzero(self.live)) == 0

    def by_view(self, amounts: Callable[[Ints], Any], states: Ints) -> Floats:
        """(V, ...) the sums of ``amounts``, which gives (N, ...) for N of the ``states``."""
        sums: Any = 0.0
        # Each part costs V as well, so parts are no smaller than that.
        for part in np.array_split(states, 1 + len(states) // max(self._n_views, _PART)):
            entries = np.ones(len(part)), self.views[part], np.arange(len(part) + 1)
            members, own = sparse.csc_array(entries, (self._n_views, len(part))), amounts(part)
            sums += (members @ own.reshape(len(part), -1)).reshape(-1, *own.shape[1:])
        return sums

    def worth(self, policy: Policy) -> Worth:
        """From the start."""
        sums = total_and_size(self.model, policy, self.weights, self.gamma, self.limit)
        return Worth(*sums.tolist())

    def start_worth(self, values: Floats) -> Worth:
        return Worth(*(mean_from(self.model.start, column) for column in values.T))

    def values(self, policy: Policy) -> Floats:
        """(S, 2) values and sizes, with each state entered at the earliest time that it can be."""
        chain = Chain.of(self.model, policy)
        paid = self._paid(chain)
        if self.limit is None:
            return chain.totals(paid, self.gamma)
        kept, values = np.zeros_like(paid), np.zeros_like(paid)
        latest = int(self.earliest[self.live].max())
        for time in range(self.limit - 1, -1, -1):
            before, values = values, paid + chain.moves @ values
            if np.array_equal(before, values):
                return np.where((self.earliest <= time)[:, None], values, kept)
            if time <= latest:
                due = self.earliest == time
                kept[due] = values[due]
        return kept

    def met(self, policy: Policy) -> Bools:
        """(S,) the states that a policy's own play can reach in time."""
        dynamics, starts = self.model.dynamics, self.model.start > 0
        if self.limit is None:
            return dynamics.reachable_from(starts, policy)
        return dynamics.steps_from(starts, policy) < self.limit

    def visits(self, policy: Policy) -> Floats:
        """(S,) the mean discounted visits: very many to a state that is never left behind."""
        gamma = min(self.gamma, _NEARLY_ONE) if self.limit is None else 1.0
        return Chain.of(self.model, policy).visits(self.model.start, gamma, self.limit)

    def advantages(self, walker: Policy, follower: Policy, met: Ints) -> Advantages:
        """Over the ``follower``, in the ``walker``'s visits to the states that it has ``met``."""
        walk, chain = Chain.of(self.model, walker), Chain.of(self.model, follower)
        visits, summed_q = (self._unlimited if self.limit is None else self._limited)(walk, chain)

        def over_the_follower(states: Ints) -> Floats:
            q, chances = summed_q(states), as_chances(chain.policy[states], self.model.n_actions)
            q[..., 0] -= np.einsum("sa,sa->s", chances, q[..., 0])[:, None]
            return q

        gains, sizes = np.moveaxis(self.by_view(over_the_follower, met), -1, 0)
        ties = TOLERANCE * sizes.max(axis=1, keepdims=True)
        return Advantages(gains, ties, self.by_view(visits.take, met))

    def feature_totals(self, policy: Policy) -> Floats:
        """(k,) the mean return from each feature."""
        return feature_totals(self.model, policy, self.weights, self.gamma, self.limit)

    def _unlimited(self, walk: Chain, chain: Chain) -> tuple[Floats, Callable[[Ints], Floats]]:
        """The walk's visits (S,), and the chain's Q-values (N, A, 2) summed over those visits."""
        gamma = self.gamma
        if gamma == 1 and any((each.loops >= 0)[self.live].any() for each in (walk, chain)):
            gamma = _NEARLY_ONE
        values = chain.totals(self._paid(chain), gamma)
        visits = walk.visits(self.model.start, gamma)
        return visits, lambda states: visits[states, None, None] * self._q(values, gamma, states)

    def _limited(self, walk: Chain, chain: Chain) -> tuple[Floats, Callable[[Ints], Floats]]:
        """A large world holds its visits by stretches of time, each valued as at its middle."""
        limit, paid = self.limit or 0, self._paid(chain)
        count = min(limit, 1000, max(1, _VISITS_HELD // self.model.n_states))
        edges = np.linspace(0, limit, count + 1).astype(int).tolist()
        held, mass, onward = np.zeros((count, len(paid))), self.model.start, walk.moves.T
        for stretch in range(count):
            for _ in range(edges[stretch], edges[stretch + 1]):
                held[stretch] += mass
                mass = onward @ mass
        visits, values, left = held.sum(axis=0), np.zeros_like(paid), 0
        summed = visits[:, None, None] * step_rewards(self.model, self.weights)
        for stretch in range(count - 1, -1, -1):
            while left < limit - 1 - (edges[stretch] + edges[stretch + 1] - 1) // 2:
                values, left = paid + chain.moves @ values, left + 1
            if held[stretch].any():
                summed += held[stretch, :, None, None] * self.model.dynamics.next_values(values)
        return visits, lambda states: summed[states]

    def _q(self, values: Floats, gamma: float, states: States) -> Floats:
        rewards = step_rewards(self.model, self.weights, states)
        return self.model.dynamics.back_up(rewards, values, gamma, states)

    def _paid(self, chain: Chain) -> Floats:
        return step_rewards(self.model, self.weights, ALL, chain.policy)

    @cached_property
    def _masks(self) -> Bools | None:
        return within_masks(self.model)

    @cached_property
    def _n_views(self) -> int:
        return int(self.views.max()) + 1
