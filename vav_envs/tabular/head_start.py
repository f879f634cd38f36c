"""A nearly optimal policy for a large random world, by modified policy iteration.

Nothing here is trusted: the solver evaluates the policy to its own accuracy, and improves it.
"""

import numpy as np
from scipy import sparse

from vav_envs.arrays import Bools, Floats, Ints
from vav_envs.tabular.dynamics import Dynamics
from vav_envs.tabular.sweeps import CYCLE, UNDERFLOW, Sweeps

_FORCING = 0.01
"""A policy is evaluated until its residual is this share of the gain that led to it."""


def head_start(
    dynamics: Dynamics,
    rewards: Floats,
    gamma: float,
    allowed: Bools | None,
    noise: float,
    policy: Ints,
    values: Floats | None = None,
) -> Floats:
    """Improve ``policy`` in place, by gains above ``noise``, and return about its values (S,).

    ``rewards`` (S, A, 2) come with their sizes. ``values`` are the policy's, if they are known.
    """
    order, n_actions = dynamics.order, dynamics.n_actions
    # Each half is laid out action by action, so that the best is a maximum of whole rows.
    each_action = np.arange(n_actions)[:, None]
    pairs = [order.states[half] * n_actions + each_action for half in order.halves]
    moves = [order.rows(dynamics.matrix, own.ravel(), gamma) for own in pairs]
    flat = rewards.reshape(-1, 2)
    pay = [flat[:, 0][own] for own in pairs]
    if allowed is not None:
        pay = [np.where(allowed.take(own), r, -np.inf) for own, r in zip(pairs, pay, strict=True)]
    floor = flat[:, 1][order.states * n_actions + policy[order.states]] + UNDERFLOW
    if values is None:  # From below, so that values only rise and no action is tried on hope.
        least = min(own.max(axis=0).min(initial=0) for own in pay)
        values = np.full(len(policy), least / (1 - gamma))
    values, actions = values[order.states], policy[order.states]
    paid, sizes = np.empty((2, len(policy)))

    parts: dict[int, sparse.csr_array] = {}
    left, tolerance = 4 * order.budget, 1.0
    while left > 0:
        gain, changed = 0.0, 0
        for index, (half, matrix, own) in enumerate(zip(order.halves, moves, pay, strict=True)):
            q = (matrix @ values).reshape(own.shape)
            q += own
            count = own.shape[1]
            rows = actions[half] * count + np.arange(count)
            values[half] = best = q.max(axis=0)
            sizes[half] = np.abs(best) + floor[half]
            gains = best - q.take(rows)
            better = np.flatnonzero(gains > noise * sizes[half])
            if len(better) or index not in parts:
                actions[half][better] = q.take(better, axis=1).argmax(axis=0)
                rows[better] = actions[half][better] * count + better
                parts[index], paid[half] = matrix[rows], own.take(rows)
                gain = (gains[better] / sizes[half][better]).max(initial=gain)
                changed += len(better)
        if not changed and tolerance <= noise:
            break
        sweeps = Sweeps(order, list(parts.values()), gamma)
        if changed:
            sweeps.left = CYCLE if changed > len(policy) / 100 else 8 * CYCLE
        most = sweeps.left
        tolerance = gain * _FORCING if changed else tolerance * _FORCING**3
        sweeps.settle(values, paid, max(tolerance, 2 * sweeps.rounding), sizes)
        left -= most - sweeps.left + 2 * CYCLE
    policy[:] = actions.take(order.places)
    return values.take(order.places)
