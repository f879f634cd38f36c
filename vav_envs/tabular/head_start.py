"""A nearly optimal policy for a large random world, by modified policy iteration.

Nothing here is trusted: the solver evaluates the policy to its own accuracy, and improves it.
"""

import numpy as np

from vav_envs.arrays import Bools, Floats, Ints
from vav_envs.tabular.dynamics import Dynamics
from vav_envs.tabular.graphs import rows_of
from vav_envs.tabular.sweeps import CYCLE, UNDERFLOW, Sweeps, sweep

_FORCING = 0.01
"""A policy is evaluated until its residual is this share of the gain that led to it."""
_MANY = 0.01
"""While more than this share of the states switch, a few plain sweeps are evaluation enough."""
_CLOSE = 1e-7
"""A policy that stands at this residual will most likely stand at any."""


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
    halves = order.halves
    # Each half is laid out action by action, so that the best is a maximum of whole rows.
    each_action = np.arange(n_actions)[:, None]
    pairs = [order.states[half] * n_actions + each_action for half in halves]
    folded, repeats = dynamics.folded(gamma)
    moves = [rows_of(folded, own.ravel()) for own in pairs]
    flat = rewards.ravel()
    once = [flat.take(2 * own) for own in pairs]
    if allowed is not None:
        once = [np.where(allowed.take(own), r, -np.inf) for own, r in zip(pairs, once, strict=True)]
    pay = [r * repeats.take(own) for r, own in zip(once, pairs, strict=True)]
    floor = flat.take(2 * (order.states * n_actions + policy[order.states]) + 1) + UNDERFLOW
    if values is None:  # From below, so that values only rise and no action is tried on hope.
        least = min(own.max(axis=0).min(initial=0) for own in once)
        values = np.full(len(policy), least / (1 - gamma))
    values, actions = values[order.states], policy[order.states]
    rows = [
        actions[half] * r.shape[1] + np.arange(r.shape[1])
        for half, r in zip(halves, pay, strict=True)
    ]
    parts = [rows_of(matrix, own) for matrix, own in zip(moves, rows, strict=True)]
    paid = np.concatenate([r.take(own) for r, own in zip(pay, rows, strict=True)])

    def improve(index: int) -> Floats:
        """Switch one half to its best actions, and return the gains, as shares of the sizes."""
        half, own = halves[index], rows[index]
        q = (moves[index] @ values).reshape(pay[index].shape)
        q += pay[index]
        best = q.max(axis=0, out=values[half])
        gains = (best - q.take(own)) / (np.abs(best) + floor[half])
        if len(better := np.flatnonzero(gains > noise)):
            own[better] = q.take(better, axis=1).argmax(axis=0) * len(own) + better
            parts[index] = rows_of(moves[index], own)
            paid[half][better] = pay[index].take(own[better])
        return gains[better]

    left, tolerance, changed = 4 * order.budget, 1.0, len(policy)
    while left > 0:
        if changed > len(policy) * _MANY:
            sweep(list(zip(halves, parts, strict=True)) * CYCLE, values, paid)
            left -= 3 * CYCLE
        else:
            sweeps = Sweeps(order, parts, gamma)
            most = sweeps.left = 8 * CYCLE if changed else sweeps.left
            last = not changed and tolerance <= _CLOSE
            if not changed:
                tolerance = sweeps.rounding if last else _CLOSE
            sweeps.settle(values, paid, max(tolerance, sweeps.rounding), np.abs(values) + floor)
            if last:
                break
            left -= most - sweeps.left + 2 * CYCLE
        gains = np.concatenate([improve(0), improve(1)])
        if changed := len(gains):
            tolerance = _FORCING * gains.max()
    policy[order.states] = np.concatenate([own // max(len(own), 1) for own in rows])
    return values.take(order.places)
