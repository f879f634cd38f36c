"""Optimal policies by policy iteration, with every evaluation accurate to rounding.

Beside each value the solver carries its *size*: the same sum with every term made positive.
Rounding errors grow with the size, so ties are judged relative to it, state by state.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import repeat

import numpy as np

from vav_envs.arrays import Bools, Floats, Ints
from vav_envs.tabular.chains import Chain
from vav_envs.tabular.choices import mean_from, step_rewards, within_masks
from vav_envs.tabular.counts import FeatureCounts, mean_counts
from vav_envs.tabular.dynamics import ALL, Dynamics, States, blocks, chosen, narrow
from vav_envs.tabular.head_start import head_start
from vav_envs.tabular.model import TabularModel
from vav_envs.tabular.sweeps import UNDERFLOW as UNDERFLOW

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
    sums: Floats
    """(S, 2) the policy's values and their sizes, in multiples of ``unit``."""
    held: Floats | None = None
    """(S, A, 2) the same for each action. Without it they are worked out from ``sums``, a few
    states at a time, since in a large world they would take more memory than all the rest."""
    unit: float = 1.0

    def q(self, states: States = ALL) -> Floats:
        """(states, A, 2) like ``held``. Those of an action that the masks forbid mean nothing."""
        if self.held is not None:
            return self.held[states]
        rewards = step_rewards(self.model, self.weights / self.unit, states)
        return self.model.dynamics.back_up(rewards, self.sums, self.gamma, states)

    @cached_property
    def values(self) -> Floats:
        """(S,)"""
        return self.sums[:, 0] * self.unit

    @property
    def sizes(self) -> Floats:
        """(S,) of the values."""
        return self.sums[:, 1] * self.unit

    @cached_property
    def q_values(self) -> Floats:
        """(S, A)"""
        return np.concatenate([self.q(b)[..., 0] * self.unit for b in blocks(len(self.policy))])

    @property
    def start_value(self) -> float:
        return mean_from(self.model.start, self.values)

    def gaps(self) -> Iterator[Floats]:
        """The ``relative_gaps`` of each of the ``blocks`` in turn."""
        masks = within_masks(self.model)
        for block in blocks(len(self.policy)):
            yield relative_gaps(self.q(block), self.policy[block], _part(masks, block))

    @cached_property
    def optimal(self) -> Bools:
        """(S, A) the optimal actions, A*."""
        return np.concatenate([gaps <= TOLERANCE for gaps in self.gaps()])

    def losses(self, states: Ints, actions: Ints) -> Floats:
        """(N,) what each action loses. A forbidden one may look better, but it gains nothing."""
        if self.held is not None:
            q = self.held[states, actions, 0]
        else:
            parts = [chosen(self.q(states[b]), actions[b])[:, 0] for b in blocks(len(states))]
            q = np.concatenate(parts)
        with np.errstate(invalid="ignore"):
            return np.fmax(self.sums[states, 0] - q, 0) * self.unit

    @cached_property
    def counts(self) -> FeatureCounts:
        return FeatureCounts.of(self.model, self.policy, self.gamma)

    @cached_property
    def start_counts(self) -> Floats:
        """(k,) the mean of the counts from the start."""
        return mean_counts(self.model, self.policy, self.gamma)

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
        if self.gamma == 1:
            return np.zeros(len(self.policy), dtype=bool)
        if 0 < self.gamma < 1e-3 or self.gamma > 1 - 1e-4:
            faint = np.ones(len(self.policy), dtype=bool)
        else:
            band = ((gaps <= TOLERANCE) & (gaps > 2 * rounding(self.gamma)) for gaps in self.gaps())
            faint = np.concatenate([np.einsum("sa->s", inside) for inside in band])
            if not faint.any():
                return faint
            faint = self.model.dynamics.leading_to(faint, self.optimal)
        return faint & self.model.reachable & (self.optimal.sum(axis=1) > 1)


def relative_gaps(q: Floats, policy: Ints, masks: Bools | None) -> Floats:
    """(N, A) how much worse than the policy's each action is, as a share of their size.

    It is infinite for an action that the masks forbid, and zero where both lose without end.
    """
    own = chosen(q, policy)[:, None]
    with np.errstate(invalid="ignore"):
        gaps = (own[..., 0] - q[..., 0]) / (np.maximum(own[..., 1], q[..., 1]) + UNDERFLOW)
    gaps[np.isnan(gaps)] = 0
    return gaps if masks is None else np.where(masks, gaps, np.inf)


def backward_pass(
    dynamics: Dynamics, steps: Iterable[tuple[slice, Floats]], gamma: float, allowed: Bools | None
) -> Iterator[tuple[Floats, Ints, Floats]]:
    """Backward induction over ``steps``, the last first: some states, and their rewards (n, A, m).

    Yields their Q-values, their best actions by the first column, and the values (S, m) so far,
    which it writes over.
    """
    values = None
    for states, rewards in steps:
        values = np.zeros((dynamics.n_states, rewards.shape[2])) if values is None else values
        q = dynamics.back_up(rewards, values, gamma, states)
        best = _best(q, _part(allowed, states))
        values[states] = chosen(q, best)
        yield q, best, values


def solve_in_stages(
    model: TabularModel,
    weights: Floats,
    gamma: float,
    allowed: Bools | None = None,
    guess: Ints | None = None,
) -> Solution:
    """``solve`` at any γ, for a world that has stages."""
    stages, unit = model.dynamics.stages[::-1], _unit(weights)
    allowed = within_masks(model, allowed)
    policy = np.empty(model.n_states, np.intp) if guess is None else _kept_to(allowed, guess)
    steps = ((stage, step_rewards(model, weights / unit, stage)) for stage in stages)
    passing = backward_pass(model.dynamics, steps, gamma, allowed)
    for stage in stages:
        q, best, values = next(passing)
        if guess is None:
            policy[stage] = best
        else:
            _improve(q, chosen(q, policy[stage]), policy[stage], _part(allowed, stage), gamma)
    return Solution(model, weights, gamma, narrow(policy), values, unit=unit)


def solve_limited(model: TabularModel, weights: Floats, limit: int) -> Solution:
    """At γ = 1 under a time limit, for a policy that sees the clock.

    A state's value depends on the time. Only that at the earliest time at which it can be entered
    is kept, so nothing of the size states × steps is held. Out of reach, all is worth nothing.
    """
    rewards, masks = step_rewards(model, weights), within_masks(model)
    steps_left = limit - model.dynamics.steps_from(model.start > 0, masks)
    order = np.argsort(steps_left)
    in_order = steps_left[order]
    done = int(np.searchsorted(in_order, 0, side="right"))
    kept, before = np.zeros_like(rewards), np.zeros(model.n_states)
    passing = backward_pass(model.dynamics, repeat((ALL, rewards), limit), 1.0, masks)
    for left, (q, _, values) in enumerate(passing, 1):
        # Once more time changes nothing, the rest of the steps would repeat this one.
        settled = np.array_equal(values[order[done:], 0], before[order[done:]])
        due = len(order) if settled else int(np.searchsorted(in_order, left, side="right"))
        kept[order[done:due]] = q[order[done:due]]
        done, before = due, values[:, 0].copy()
        if settled:
            break
    policy = _best(kept, masks)
    return Solution(model, weights, 1.0, policy, chosen(kept, policy), kept)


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
    if model.dynamics.stages:
        return solve_in_stages(model, weights, gamma, allowed, guess)
    unit, allowed = _unit(weights), within_masks(model, allowed)
    rewards = _rewards_and_sizes(model, weights[None] / unit)
    policy = _best(rewards, allowed) if guess is None else _kept_to(allowed, guess)
    q = np.empty_like(rewards)
    seen: set[int] = set()
    dynamics, near = model.dynamics, None
    warm_up = partial(head_start, dynamics, rewards, gamma, allowed, rounding(gamma) / 4, policy)
    if dynamics.sweeps_pay(gamma):
        if guess is not None:
            near = _evaluate(dynamics, rewards, policy, gamma, q, np.zeros(len(policy)))
            if not _improve_all(q, policy, allowed, gamma).any():
                return Solution(model, weights, gamma, policy, chosen(q, policy), q, unit)
        near = warm_up(None if guess is None else chosen(q, policy)[:, 0])
    while True:
        near = _evaluate(dynamics, rewards, policy, gamma, q, near)
        # A policy can come back only through rounding, when γ is within about 1e-6 of 1.
        if (key := hash(narrow(policy).tobytes())) in seen:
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
    return Solution(model, weights, gamma, policy, chosen(q, policy), q, unit)


def _part(allowed: Bools | None, states: States) -> Bools | None:
    return None if allowed is None else allowed[states]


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
    one_by_one = model.dynamics.is_vast or model.dynamics.sweeps_pay(gamma)
    for _ in range(0 if one_by_one else 3 * _PLAIN_ROUNDS):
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
            gaps = relative_gaps(q, policies[agents[done]].ravel(), _part(allowed, slice(len(q))))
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
    chain, paid, swept = Chain(dynamics, policy), chosen(rewards, policy), None
    if near is not None:
        swept = dynamics.sweeps(policy, gamma).values_and_sizes(paid, near)
    values = chain.directly(paid, gamma) if swept is None else swept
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
        own, limited = q[block], _part(allowed, block)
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
        q = dynamics.back_up(rewards[states], values, gamma, states)
        actions = policy[states]
        better = _improve(q, values[states], actions, _part(allowed, states), gamma)
        front = states[better]
        policy[front] = actions[better]
        values[front] = q[better, actions[better]]
        visits[front] += 1
