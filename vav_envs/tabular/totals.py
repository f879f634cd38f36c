"""What whole episodes add up to, from the start and under the model's time limit.

A policy is the probabilities (S, A) of the actions.
"""

import math

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from vav_envs.arrays import Bools, Floats
from vav_envs.tabular.chains import DENSE_STATES, Chain, outcome_chances
from vav_envs.tabular.choices import mean_from, step_rewards
from vav_envs.tabular.limited import limited_values
from vav_envs.tabular.model import TabularModel
from vav_envs.tabular.shortest_path import UnboundedError, shortest_path_values
from vav_envs.tabular.solver import solve

_RANGE_WORK = 50_000_000
"""How many outcomes are looked at for a tight range, before a loose one will do."""


def mean_total(model: TabularModel, policy: Floats, weights: Floats, gamma: float = 1.0) -> float:
    """The mean total. With no limit and γ = 1 it may be infinite, or NaN if it never settles."""
    per_step = (policy * step_rewards(model, weights)[..., 0]).sum(axis=1, keepdims=True)
    return float(mean_sums(model, policy, per_step, gamma, model.time_limit)[0])


def without_rounding(
    total: float,
    bar: float,
    model: TabularModel,
    policy: Floats,
    weights: Floats,
    gamma: float = 1.0,
) -> float:
    """``bar``, if the policy's mean total misses it only as 0.1 + 0.2 - 0.3 misses 0."""
    sizes = np.abs(model.feature_vectors) @ np.abs(weights)
    if not 0 < abs(total - bar) < 1e-9 * sizes.max():
        return total
    per_step = (policy * model.expected(sizes[:, None])[..., 0]).sum(axis=1, keepdims=True)
    paid = mean_sums(model, policy, per_step, gamma, model.time_limit)[0]
    return bar if abs(total - bar) <= 1e-14 * paid < np.inf else total


def mean_sums(
    model: TabularModel, policy: Floats, per_step: Floats, gamma: float, limit: int | None
) -> Floats:
    """(m,) the mean sums of ``per_step`` (S, m) over an episode of at most ``limit`` steps."""
    chain = Chain.of(model, policy)
    if limit is not None and model.n_states <= DENSE_STATES and np.isfinite(per_step).all():
        return chain.visits(model.start, gamma, limit)[0] @ per_step  # Cutting it down costs more.
    met = np.flatnonzero(np.isfinite(chain.steps_from(model.start > 0)))
    chain, start = chain.within(met), model.start[met]
    if limit is not None:
        return chain.visits(start, gamma, limit)[0] @ per_step[met]
    return np.array([mean_from(start, sums) for sums in chain.totals(per_step[met], gamma).T])


def chance_of(
    model: TabularModel, policy: Floats, happens: Bools, at_limit: Bools | None = None
) -> float:
    """The chance that an outcome marked in ``happens`` (T,) comes at least once.

    On the step that reaches the time limit, ``at_limit`` marks in its place. The chance is 0 or 1
    only where that is exactly so.
    """
    chain = Chain.of(model, policy, stops=happens)
    times = chain.steps_from(model.start > 0)
    met = np.flatnonzero(np.isfinite(times))
    chain, start, times = chain.within(met), model.start[met], times[met]
    chances = outcome_chances(model, policy)

    def in_a_step(marked: Bools) -> Floats:
        return np.add.reduceat(chances * marked, model.offsets[: -1 : model.n_actions])[met]

    hits, escapes = in_a_step(happens), in_a_step(model.terminated & ~happens) > 0
    if (limit := model.time_limit) is None:
        possible, avoidable = hits.any(), escapes.any() or (chain.loops >= 0).any()
        chance = start @ chain.totals(hits[:, None])[:, 0] if possible and avoidable else 0.0
    else:
        last = happens if at_limit is None else at_limit
        early, late = times < limit - 1, _held_after(chain, start > 0, limit - 1)
        possible = hits[early].any() or in_a_step(last)[late].any()
        avoidable = escapes[early].any() or in_a_step(~last)[late].any()
        visits, mass = chain.visits(start, 1.0, limit - 1 if possible and avoidable else 0)
        chance = visits @ hits + mass @ in_a_step(last)
    if not (possible and avoidable):
        return float(possible)
    return float(np.clip(chance, math.ulp(0), math.nextafter(1, 0)))


def best_total(model: TabularModel, weights: Floats, gamma: float) -> float:
    """The best mean for a policy that sees everything. The time limit counts only at γ = 1."""
    if gamma < 1:
        return solve(model, weights, gamma).start_value
    if model.time_limit is not None:
        return mean_from(model.start, limited_values(model, weights, model.time_limit).values)
    try:
        return mean_from(model.start, shortest_path_values(model, weights).values)
    except UnboundedError:
        return math.inf


def total_range(model: TabularModel, weights: Floats) -> tuple[float, float]:
    """Bounds on the undiscounted total of any one episode. They may be infinite."""
    rewards = (model.feature_vectors @ weights)[model.feature_ids]
    return -_highest(model, -rewards) + 0.0, _highest(model, rewards)


def _held_after(chain: Chain, held: Bools, steps: int) -> Bools:
    """(n,) the states in which an episode can be after exactly so many steps."""
    onward = chain.moves.T.tocsr()
    marked, marked_at, step = held, 0, 0
    while step < steps and held.any():
        held, step = onward @ held.astype(np.float64) > 0, step + 1
        if np.array_equal(held, marked):  # From here on the sets go round.
            steps = step + (steps - step) % (step - marked_at)
        if step >= 2 * marked_at:
            marked, marked_at = held, step
    return held


def _highest(model: TabularModel, rewards: Floats) -> float:
    """No episode totals more, whatever the actions and the luck. ``rewards`` is (T,)."""
    rows, limit = model.offsets[:: model.n_actions], model.time_limit
    possible = model.reachable_outcomes
    if limit is None and _has_gaining_cycle(model, rewards):
        return math.inf
    rounds = min(limit or 2 * len(model.states) + 2, _RANGE_WORK // len(rewards) + 2)
    best = np.zeros(model.n_states)
    for step in range(1, rounds + 1):
        totals = rewards + np.where(model.terminated, 0.0, best[model.next_states])
        before, best = best, np.maximum.reduceat(totals, rows[:-1]) * model.reachable
        if step == limit or np.array_equal(before, best):
            return float(best[model.start > 0].max())
    ending = model.terminated[possible]
    on_the_way = float(rewards[possible[~ending]].max(initial=0))
    at_the_end = float(rewards[possible[ending]].max(initial=on_the_way))
    return at_the_end + (((limit or math.inf) - 1) * on_the_way if on_the_way else 0.0)


def _has_gaining_cycle(model: TabularModel, rewards: Floats) -> bool:
    """Whether some cycle of outcomes gains and never loses."""
    kept = model.reachable_outcomes
    kept = kept[~model.terminated[kept] & (rewards[kept] >= 0)]
    sources = np.searchsorted(model.offsets[:: model.n_actions], kept, side="right") - 1
    targets = model.next_states[kept]
    graph = sparse.csr_array((np.ones(len(kept)), (sources, targets)), (model.n_states,) * 2)
    _, parts = csgraph.connected_components(graph, connection="strong")
    return bool((rewards[kept][parts[sources] == parts[targets]] > 0).any())
