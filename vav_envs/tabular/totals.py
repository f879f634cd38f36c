"""What whole episodes add up to, from the start and under the model's time limit."""

import math
from hashlib import sha256
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from vav_envs.arrays import Bools, Floats, Ints
from vav_envs.tabular.chains import Chain, outcome_chances
from vav_envs.tabular.choices import cancels, mean_from, vector_rewards
from vav_envs.tabular.dynamics import Dynamics, Policy
from vav_envs.tabular.model import TabularModel
from vav_envs.tabular.shortest_path import UnboundedError, shortest_path_values
from vav_envs.tabular.solver import Solution, solve, solve_limited

_RANGE_WORK = 50_000_000
"""How many outcomes are looked at for a tight range, before a loose one will do."""

_LAST_COUNTS: WeakKeyDictionary[TabularModel, tuple[object, Floats]] = WeakKeyDictionary()
"""A report asks for several totals of one policy, and they all rest on the same counts."""


def mean_total(model: TabularModel, policy: Policy, weights: Floats, gamma: float = 1.0) -> float:
    """The mean total. With no limit and γ = 1 it may be infinite, or NaN if it never settles."""
    return float(total_and_size(model, policy, weights, gamma, model.time_limit)[0])


def without_rounding(
    total: float,
    bar: float,
    model: TabularModel,
    policy: Policy,
    weights: Floats,
    gamma: float = 1.0,
) -> float:
    """``bar``, if the policy's mean total misses it only as 0.1 + 0.2 - 0.3 misses 0."""
    sizes = np.abs(model.feature_vectors) @ np.abs(weights)
    if not 0 < abs(total - bar) < 1e-9 * sizes.max():
        return total
    paid = _mean_sums(model, policy, sizes[:, None], gamma, model.time_limit)
    return bar if abs(total - bar) <= 1e-14 * paid[0] < np.inf else total


def total_and_size(
    model: TabularModel, policy: Policy, weights: Floats, gamma: float, limit: int | None
) -> Floats:
    """(2,) over an episode of at most ``limit`` steps."""
    return _mean_sums(model, policy, vector_rewards(model, weights), gamma, limit)


def feature_totals(
    model: TabularModel, policy: Policy, weights: Floats, gamma: float, limit: int | None
) -> Floats:
    """(k,) the part of the mean total that comes from each feature."""
    return _mean_sums(model, policy, model.feature_vectors * weights, gamma, limit)


def _mean_sums(
    model: TabularModel, policy: Policy, by_vector: Floats, gamma: float, limit: int | None
) -> Floats:
    """(m,) the mean sums of what each feature vector brings (U, m)."""
    chain = Chain.of(model, policy)
    if limit is None and not model.dynamics.is_vast:
        met = np.flatnonzero(chain.reachable_from(model.start > 0))
        both = model.expected(np.hstack([by_vector, np.abs(by_vector)]), met, chain.policy)
        paid, sizes = np.hsplit(both, 2)
        sums = chain.within(met).totals(np.where(cancels(paid, sizes), 0.0, paid), gamma)
        return np.array([mean_from(model.start[met], column) for column in sums.T])
    key = gamma, limit, sha256(np.ascontiguousarray(chain.policy).data).digest()
    if (last := _LAST_COUNTS.get(model)) is None or last[0] != key:
        counts = model.counted(chain.policy, chain.visits(model.start, gamma, limit))
        last = _LAST_COUNTS[model] = key, counts
    return last[1] @ by_vector


def chance_of(
    model: TabularModel, policy: Floats, happens: Bools, at_limit: Bools | None = None
) -> float:
    """The chance that an outcome marked in ``happens`` (T,) comes at least once.

    On the step that reaches the time limit, ``at_limit`` marks in its place. The chance is 0 or 1
    only where that is exactly so.
    """
    outcomes = model.offsets, model.next_states, model.probabilities, model.terminated | happens
    chain = Chain(Dynamics.of(*outcomes, model.n_actions), model.compact(policy))
    times = chain.dynamics.steps_from(model.start > 0, chain.policy)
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
        visits, mass = chain.walk(start, 1.0, limit - 1 if possible and avoidable else 0)
        chance = visits @ hits + mass @ in_a_step(last)
    if not (possible and avoidable):
        return float(possible)
    return float(np.clip(chance, math.ulp(0), math.nextafter(1, 0)))


def best_solution(
    model: TabularModel, weights: Floats, gamma: float, guess: Ints | None = None
) -> Solution:
    """For a policy that sees everything. The time limit counts only at γ = 1."""
    if gamma < 1:
        return solve(model, weights, gamma, guess=guess)
    if model.time_limit is not None:
        return solve_limited(model, weights, model.time_limit)
    return shortest_path_values(model, weights)


def best_total(model: TabularModel, weights: Floats, gamma: float) -> float:
    """The mean of the ``best_solution`` from the start. It may be infinite."""
    try:
        return best_solution(model, weights, gamma).start_value
    except UnboundedError:
        return math.inf


def total_range(model: TabularModel, weights: Floats) -> tuple[float, float]:
    """Bounds on the undiscounted total of any one episode. They may be infinite."""
    rewards = (model.feature_vectors @ weights)[model.feature_ids]
    return -_highest(model, -rewards) + 0.0, _highest(model, rewards)


def highest_return(model: TabularModel, rewards: Floats, gamma: float) -> float:
    """At γ < 1, no episode from any state gets more of ``rewards`` (T,), even if it is cut."""
    largest = max(float(rewards[model.reachable_outcomes].max()), 0.0)
    bounds = np.full(model.n_states, largest / (1 - gamma))
    # They come from above, so every round gives a valid bound.
    for _ in range(min(200, _RANGE_WORK // 10 // len(rewards))):
        before, bounds = bounds, _luckiest(model, rewards, gamma * bounds).clip(min=0)
        if (before - bounds).max() <= 1e-3 * largest:
            break
    return float(bounds[model.states].max())


def _luckiest(model: TabularModel, rewards: Floats, later: Floats) -> Floats:
    """(S,) one round of value iteration in which chance also does its utmost."""
    totals = rewards + np.where(model.terminated, 0.0, later[model.next_states])
    return np.maximum.reduceat(totals, model.offsets[: -1 : model.n_actions]) * model.reachable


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
    limit, possible = model.time_limit, model.reachable_outcomes
    if limit is None and _has_gaining_cycle(model, rewards):
        return math.inf
    rounds = min(limit or 2 * len(model.states) + 2, _RANGE_WORK // len(rewards) + 2)
    best = np.zeros(model.n_states)
    for step in range(1, rounds + 1):
        before, best = best, _luckiest(model, rewards, best)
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
