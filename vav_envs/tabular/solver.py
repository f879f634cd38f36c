"""Optimal policies by policy iteration, with every evaluation accurate to rounding.

Beside each value the solver carries its *size*: the same sum with every term made positive.
Rounding errors grow with the size, so ties are judged relative to it, state by state.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from vav_envs.arrays import Bools, Floats, Ints
from vav_envs.tabular.counts import FeatureCounts
from vav_envs.tabular.dynamics import ALL, Dynamics, blocks, chosen
from vav_envs.tabular.head_start import head_start
from vav_envs.tabular.model import TabularModel
from vav_envs.tabular.sweeps import UNDERFLOW as UNDERFLOW
from vav_envs.tabular.sweeps import Sweeps

TOLERANCE = 1e-9
"""Actions whose values differ by less than this share of their size are tied."""

MAX_GAMMA_WITH_TIES = 0.999999
"""A gap within the tolerance can be lost at every step: here, a thousandth of the value in all."""

_PLAIN_ROUNDS = 12
_BACKUPS = 40
_STATES_PER_BATCH, _OUTCOMES_PER_BATCH = 16_000, 400_000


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
    """(S, A) how much worse than the policy each action is, as a share of their size.

    It is infinite for an action that the masks forbid, whose Q-value means nothing.
    """
    sizes: Floats
    """(S,) of the values."""

    @cached_property
    def values(self) -> Floats:
        """(S,)"""
        return chosen(self.q_values, self.policy)

    @property
    def start_value(self) -> float:
        return float(self.model.start @ self.values)

    @cached_property
    def optimal(self) -> Bools:
        """(S, A) the optimal actions, A*."""
        return self.relative_gaps <= TOLERANCE

    @cached_property
    def counts(self) -> FeatureCounts:
        return FeatureCounts.of(self.model, self.policy, self.gamma)

    @cached_property
    def start_counts(self) -> Floats:
        """(k,) the mean of the counts from the start."""
        model = self.model
        if not model.dynamics.sweeps_pay(self.gamma):
            return model.start @ self.counts.values
        per_step = model.features_under(np.eye(model.n_actions)[self.policy])
        return model.dynamics.mean_sums(self.policy, per_step, self.gamma, model.start)

    @cached_property
    def successor_features(self) -> Floats:
        """(S, A, k) the discounted feature counts of an action followed by the policy."""
        return self.counts.by_action()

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


def solve(
    model: TabularModel,
    weights: Floats,
    gamma: float,
    *,
    allowed: Bools | None = None,
    guess: Ints | None = None,
) -> Solution:
    """The optimal policy, or the best that uses only the ``allowed`` actions (S, A).

    It keeps to the masks. A ``guess`` that is already optimal is kept, and costs one evaluation.
    """
    rewards = _rewards_and_sizes(model, weights[None] / _unit(weights))
    masks, allowed = within_masks(model), within_masks(model, allowed)
    policy = _best(rewards, allowed) if guess is None else _kept_to(allowed, guess)
    q = np.empty_like(rewards)
    seen: set[int] = set()
    dynamics, near = model.dynamics, None
    warm_up = partial(head_start, dynamics, rewards, gamma, allowed, rounding(gamma) / 4, policy)
    if dynamics.sweeps_pay(gamma):
        if guess is not None:
            near = _evaluate(dynamics, rewards, policy, gamma, q, np.zeros(len(policy)))
            if not _improve_all(q, policy, allowed, gamma).any():
                return _solution(model, weights, gamma, policy, q, masks)
        near = warm_up(None if guess is None else chosen(q, policy)[:, 0])
    while True:
        near = _evaluate(dynamics, rewards, policy, gamma, q, near)
        # A policy can come back only through rounding, when γ is within about 1e-6 of 1.
        if (key := hash(policy.tobytes())) in seen:
            break
        seen.add(key)
        improved = _improve_all(q, policy, allowed, gamma)
        if not improved.any():
            break
        if dynamics.is_large_and_random and (near is None or len(seen) > 2):
            # Here an exact evaluation costs a hundred steps of value iteration, or more.
            for _ in range(_BACKUPS):
                _back_up(dynamics, rewards, chosen(q, policy), gamma, q)
                improved |= _improve_all(q, policy, allowed, gamma)
        if len(seen) > _PLAIN_ROUNDS:
            front = np.flatnonzero(improved)
            _spread(dynamics, rewards, chosen(q, policy), policy, front, allowed, gamma)
    return _solution(model, weights, gamma, policy, q, masks)


def _solution(
    model: TabularModel, weights: Floats, gamma: float, policy: Ints, q: Floats, masks: Bools | None
) -> Solution:
    unit, gaps = _unit(weights), _relative_gaps(q, policy, masks)
    sizes = chosen(q, policy)[:, 1] * unit
    return Solution(model, weights, gamma, policy, q[..., 0] * unit, gaps, sizes)


def _unit(weights: Floats) -> float:
    return np.abs(weights).max() or 1.0


def optimal_actions(
    model: TabularModel, weights: Floats, gamma: float, guess: Ints | None = None
) -> Bools:
    """(N, S, A): the optimal actions of N rational agents, with weights (N, k), solved together."""
    size = min(_STATES_PER_BATCH // model.n_states, _OUTCOMES_PER_BATCH // len(model.next_states))
    size = max(1, size)
    units = np.abs(weights).max(axis=1, keepdims=True, initial=np.finfo(float).tiny)
    shape = (model.n_states, model.n_actions)
    optimal = np.empty((len(weights), *shape), dtype=bool)
    policies = np.zeros((len(weights), model.n_states), dtype=np.intp)
    masks = within_masks(model)
    policies[:] = _kept_to(masks, np.zeros(model.n_states, np.intp) if guess is None else guess)
    unsettled = np.arange(len(weights))
    for _ in range(0 if model.dynamics.sweeps_pay(gamma) else 3 * _PLAIN_ROUNDS):
        moved = np.zeros(len(weights), dtype=bool)
        for first in range(0, len(unsettled), size):
            agents = unsettled[first : first + size]
            rewards = _rewards_and_sizes(model, weights[agents] / units[agents])
            policy = policies[agents].ravel()
            q = np.empty_like(rewards)
            _evaluate(model.dynamics.copies(len(agents)), rewards, policy, gamma, q)
            allowed = None if masks is None else np.tile(masks, (len(agents), 1))
            improved = _improve_all(q, policy, allowed, gamma)
            policies[agents] = policy.reshape(len(agents), -1)
            moved[agents] = improved.reshape(len(agents), -1).any(axis=1)
            done = ~moved[agents]
            q = q.reshape(-1, *shape, 2)[done].reshape(-1, model.n_actions, 2)
            gaps = _relative_gaps(
                q, policies[agents[done]].ravel(), None if allowed is None else allowed[: len(q)]
            )
            optimal[agents[done]] = gaps.reshape(-1, *shape) <= TOLERANCE
        unsettled = np.flatnonzero(moved)
    for agent in unsettled:
        optimal[agent] = solve(model, weights[agent], gamma, guess=policies[agent]).optimal
    return optimal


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


def _evaluate(
    dynamics: Dynamics,
    rewards: Floats,
    policy: Ints,
    gamma: float,
    q: Floats,
    near: Floats | None = None,
) -> Floats | None:
    """Write the policy's Q-values and their sizes into ``q`` (S, A, 2).

    Sweeps are tried from values (S,) that are ``near``. Where they succeed, theirs are returned.
    """
    paid, swept = chosen(rewards, policy), None
    if near is not None:
        sweeps = Sweeps.of(dynamics.order, dynamics.chain(policy), gamma)
        swept = sweeps.values_and_sizes(paid, near)
    values = dynamics.direct_sums(policy, paid, gamma) if swept is None else swept
    _back_up(dynamics, rewards, values, gamma, q)
    return None if swept is None else swept[:, 0]


def _back_up(dynamics: Dynamics, rewards: Floats, values: Floats, gamma: float, q: Floats) -> None:
    values = gamma * values
    # Cutting a sparse matrix into blocks costs more than it saves.
    for block in blocks(len(values)) if dynamics.lotteries is None else [ALL]:
        np.add(rewards[block], dynamics.next_values(values, block), out=q[block])


def _kept_to(allowed: Bools | None, guess: Ints) -> Ints:
    """A copy of the guess, with an allowed action wherever its own is not."""
    policy = guess.astype(np.intp)
    if allowed is None:
        return policy
    return np.where(allowed[np.arange(len(policy)), policy], policy, allowed.argmax(axis=1))


def _best(q: Floats, allowed: Bools | None) -> Ints:
    return (q[..., 0] if allowed is None else np.where(allowed, q[..., 0], -np.inf)).argmax(axis=1)


def _improve_all(q: Floats, policy: Ints, allowed: Bools | None, gamma: float) -> Bools:
    improved = np.empty(len(policy), dtype=bool)
    for block in blocks(len(policy)):
        own, limited = q[block], None if allowed is None else allowed[block]
        improved[block] = _improve(own, chosen(own, policy[block]), policy[block], limited, gamma)
    return improved


def _improve(
    q: Floats, current: Floats, policy: Ints, allowed: Bools | None, gamma: float
) -> Bools:
    """Switch, in place, wherever an action is better by more than rounding; return where."""
    best = _best(q, allowed)
    offered = chosen(q, best)
    noise = rounding(gamma) * (np.maximum(offered[:, 1], current[:, 1]) + UNDERFLOW)
    improved = offered[:, 0] - current[:, 0] > noise
    np.copyto(policy, best, where=improved)
    return improved


def _spread(
    dynamics: Dynamics,
    rewards: Floats,
    values: Floats,
    policy: Ints,
    front: Ints,
    allowed: Bools | None,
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
        limited = None if allowed is None else allowed[states]
        better = _improve(q, values[states], actions, limited, gamma)
        front = states[better]
        policy[front] = actions[better]
        values[front] = q[better, actions[better]]
        visits[front] += 1


def _relative_gaps(q: Floats, policy: Ints, masks: Bools | None) -> Floats:
    own = chosen(q, policy)[:, None]
    gaps = (own[..., 0] - q[..., 0]) / (np.maximum(own[..., 1], q[..., 1]) + UNDERFLOW)
    return gaps if masks is None else np.where(masks, gaps, np.inf)
