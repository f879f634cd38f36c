"""Optimal policies by policy iteration, with exact evaluation.

Beside each value the solver carries its *size*: the same sum with every term made positive.
Rounding errors grow with the size, so ties are judged relative to it, state by state.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vav_envs.arrays import Bools, Floats, Ints
from vav_envs.tabular.dynamics import Dynamics
from vav_envs.tabular.model import TabularModel

TOLERANCE = 1e-9
"""Actions whose values differ by less than this share of their size are tied."""

UNDERFLOW = 1e-280
_PLAIN_ROUNDS = 12
_STATES_PER_BATCH = 16_000


def rounding(gamma: float) -> float:
    """The relative error that sums at this discount can carry."""
    return min(2e-14 / (1 - gamma), TOLERANCE / 10)


@dataclass(frozen=True, eq=False)
class Solution:
    """The best way to act for some weights."""

    model: TabularModel
    weights: Floats
    gamma: float
    policy: Ints
    """(S,) one optimal action for each state."""
    q_values: Floats
    """(S, A)"""
    relative_gaps: Floats
    """(S, A) how much worse than the policy each action is, as a share of their size."""

    @cached_property
    def values(self) -> Floats:
        """(S,)"""
        return _chosen(self.q_values, self.policy)

    @property
    def start_value(self) -> float:
        return float(self.model.start @ self.values)

    @cached_property
    def optimal(self) -> Bools:
        """(S, A) the optimal actions, A*."""
        return self.relative_gaps <= TOLERANCE

    @cached_property
    def successor_features(self) -> Floats:
        """(S, A, k) the discounted feature counts of an action followed by the policy."""
        return successor_features(self.model, self.policy, self.gamma)

    @cached_property
    def doubtful(self) -> Bools:
        """(S,) states whose ties may be real gaps that discounting shrank below the tolerance.

        Such a gap grows on the way to its cause, so it passes through the band between rounding
        and the tolerance, where a true tie never lies. An extreme γ can step over that band.
        """
        tied = self.model.reachable & (self.optimal.sum(axis=1) > 1)
        if 0 < self.gamma < 1e-3 or self.gamma > 1 - 1e-4:
            return tied
        faint = np.any(self.optimal & (self.relative_gaps > 2 * rounding(self.gamma)), axis=1)
        if not faint.any():
            return faint
        return tied & self.model.dynamics.leading_to(faint, self.optimal)


def solve(
    model: TabularModel,
    weights: Floats,
    gamma: float,
    *,
    allowed: Bools | None = None,
    guess: Ints | None = None,
) -> Solution:
    """The optimal policy, or the best that uses only the ``allowed`` actions (S, A).

    A ``guess`` that is already optimal is kept, and costs one evaluation.
    """
    unit = np.abs(weights).max() or 1.0
    rewards = _rewards_and_sizes(model, weights[None] / unit)
    barred = np.zeros(()) if allowed is None else np.where(allowed, 0.0, -np.inf)
    policy = (rewards[..., 0] + barred).argmax(axis=1) if guess is None else guess.astype(np.intp)
    seen: set[int] = set()
    while True:
        q = _q_values(model.dynamics, rewards, policy, gamma)
        # A policy can come back only through rounding, when γ is within about 1e-6 of 1.
        if (key := hash(policy.tobytes())) in seen:
            break
        seen.add(key)
        improved = _improve(q, _chosen(q, policy), policy, barred, gamma)
        if not len(improved):
            break
        if len(seen) > _PLAIN_ROUNDS:
            _spread(model.dynamics, rewards, _chosen(q, policy), policy, improved, barred, gamma)
    return Solution(model, weights, gamma, policy, q[..., 0] * unit, _relative_gaps(q, policy))


def optimal_actions(
    model: TabularModel, weights: Floats, gamma: float, guess: Ints | None = None
) -> Bools:
    """(N, S, A): the optimal actions of N rational agents, with weights (N, k), solved together."""
    size = max(1, _STATES_PER_BATCH // model.n_states)
    units = np.abs(weights).max(axis=1, keepdims=True, initial=np.finfo(float).tiny)
    shape = (model.n_states, model.n_actions)
    optimal = np.empty((len(weights), *shape), dtype=bool)
    policies = np.zeros((len(weights), model.n_states), dtype=np.intp)
    policies[:] = 0 if guess is None else guess
    unsettled = np.arange(len(weights))
    for _ in range(3 * _PLAIN_ROUNDS):
        moved = np.zeros(len(weights), dtype=bool)
        for first in range(0, len(unsettled), size):
            agents = unsettled[first : first + size]
            rewards = _rewards_and_sizes(model, weights[agents] / units[agents])
            policy = policies[agents].ravel()
            q = _q_values(model.dynamics.copies(len(agents)), rewards, policy, gamma)
            improved = _improve(q, _chosen(q, policy), policy, np.zeros(()), gamma)
            policies[agents] = policy.reshape(len(agents), -1)
            moved[agents[improved // model.n_states]] = True
            done = ~moved[agents]
            q = q.reshape(-1, *shape, 2)[done].reshape(-1, model.n_actions, 2)
            gaps = _relative_gaps(q, policies[agents[done]].ravel())
            optimal[agents[done]] = gaps.reshape(-1, *shape) <= TOLERANCE
        unsettled = np.flatnonzero(moved)
    for agent in unsettled:
        optimal[agent] = solve(model, weights[agent], gamma, guess=policies[agent]).optimal
    return optimal


def successor_features(
    model: TabularModel, policy: Ints, gamma: float, vectors: Floats | None = None
) -> Floats:
    """(S, A, k): Φ(s, a) of a policy (S,). ``vectors`` (U, k) replaces the feature vectors."""
    features = model.expected(model.feature_vectors if vectors is None else vectors)
    return _q_values(model.dynamics, features, policy, gamma)


def _rewards_and_sizes(model: TabularModel, weights: Floats) -> Floats:
    """(N·S, A, 2) for weights (N, k)."""
    vectors = model.feature_vectors
    both = np.empty((len(weights), len(vectors), 2))
    both[..., 0] = weights @ vectors.T
    both[..., 1] = np.abs(weights) @ np.abs(vectors).T
    if len(model.feature_ids) == len(model.offsets) - 1:
        return both.take(model.feature_ids, axis=1).reshape(-1, model.n_actions, 2)
    expected = model.expected(both.transpose(1, 0, 2).reshape(len(vectors), -1))
    by_agent = expected.reshape(-1, len(weights), 2).transpose(1, 0, 2)
    return by_agent.reshape(-1, model.n_actions, 2)


def _q_values(dynamics: Dynamics, rewards: Floats, policy: Ints, gamma: float) -> Floats:
    q = dynamics.next_values(dynamics.discounted_sums(policy, _chosen(rewards, policy), gamma))
    q *= gamma
    q += rewards
    return q


def _improve(q: Floats, current: Floats, policy: Ints, barred: Floats, gamma: float) -> Ints:
    """Switch, in place, wherever an action is better by more than rounding; return where."""
    best = (q[..., 0] + barred).argmax(axis=1)
    offered = _chosen(q, best)
    noise = rounding(gamma) * (np.maximum(offered[:, 1], current[:, 1]) + UNDERFLOW)
    improved = (offered[:, 0] - current[:, 0] > noise).nonzero()[0]
    policy[improved] = best[improved]
    return improved


def _spread(
    dynamics: Dynamics,
    rewards: Floats,
    values: Floats,
    policy: Ints,
    front: Ints,
    barred: Floats,
    gamma: float,
) -> None:
    """Carry an improvement backwards through the world, in place.

    Policy iteration alone moves one cell down a corridor for each evaluation of the whole world.
    A state joins the wave a few times at most, or a loop would keep it going.
    """
    visits = np.zeros(len(policy), dtype=np.int8)
    while len(front):
        states = dynamics.predecessors(front)
        states = states[visits[states] < 3]
        q = rewards[states] + gamma * dynamics.next_values(values, states)
        actions = policy[states]
        better = _improve(
            q, values[states], actions, barred[states] if barred.ndim else barred, gamma
        )
        front = states[better]
        policy[front] = actions[better]
        values[front] = q[better, actions[better]]
        visits[front] += 1


def _relative_gaps(q: Floats, policy: Ints) -> Floats:
    chosen = _chosen(q, policy)[:, None]
    return (chosen[..., 0] - q[..., 0]) / (np.maximum(chosen[..., 1], q[..., 1]) + UNDERFLOW)


def _chosen(by_action: Floats, policy: Ints) -> Floats:
    """(S, A, ...) → (S, ...)"""
    n_states, n_actions = by_action.shape[:2]
    pairs = np.arange(0, n_states * n_actions, n_actions) + policy
    return by_action.reshape(n_states * n_actions, *by_action.shape[2:]).take(pairs, axis=0)
