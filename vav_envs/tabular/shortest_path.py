"""The best undiscounted total with no time limit, by policy iteration over policies that end.

To stay for ever where nothing is paid counts as one more way to end. Starting from a policy that
ends, a strict improvement can close a loop only if the loop gains, so a free loop is never taken
in place of a goal.
"""

import numpy as np

from vav_envs.advice import option
from vav_envs.arrays import Bools, Floats, Ints
from vav_envs.errors import InputError
from vav_envs.tabular.chains import Chain
from vav_envs.tabular.choices import allowed_actions, step_rewards
from vav_envs.tabular.dynamics import chosen
from vav_envs.tabular.graphs import fewest_steps
from vav_envs.tabular.model import TabularModel
from vav_envs.tabular.solver import TOLERANCE, UNDERFLOW, Solution, solve_in_stages

_STAY = -1
_SWEEPS = 300


class UnboundedError(InputError):
    """Some loop gains on every round."""


def shortest_path_values(model: TabularModel, weights: Floats) -> Solution:
    """The optimum. A state from which every policy may go on paying for ever is worth -inf."""
    if model.dynamics.stages:
        return solve_in_stages(model, weights, 1.0)
    rewards, allowed = step_rewards(model, weights), allowed_actions(model)
    live = model.dynamics.reachable_from(model.start > 0, allowed)
    usable, ending = allowed & live[:, None], model.dynamics.ends
    free = _keeping(model, usable & ~ending & (rewards[..., 0] == 0))
    may_stay = np.any(free, axis=1)
    safe, policy = _sure_to_end(model, usable, ending, may_stay)
    if (safe != usable).any() and (rewards[usable & ~ending, 0] > 0).any():
        _improved(model, rewards, usable, np.full(model.n_states, _STAY))  # Finds a gaining loop.
    policy, q = _improved(model, rewards, safe, policy)
    q[~safe, 0] = -np.inf
    q[allowed & ~live[:, None], 0] = 0
    staying = np.where(may_stay, free.argmax(axis=1), allowed.argmax(axis=1))
    policy = np.where(policy == _STAY, staying, policy)
    return Solution(model, weights, 1.0, policy, chosen(q, policy), q)


def _may_enter(model: TabularModel, states: Bools) -> Bools:
    """(S, A)"""
    return model.dynamics.next_values(states[:, None].astype(np.float64))[..., 0] > 0


def _keeping(model: TabularModel, actions: Bools) -> Bools:
    """(S, A) those of the actions after which, if the episode goes on, one is always at hand."""
    actions = actions.copy()
    entering = model.dynamics.matrix.T.tocsr()
    lost = np.flatnonzero(~actions.any(axis=1))
    while len(lost) and len(pairs := entering[lost].indices):
        pairs = pairs[actions.flat[pairs]]
        actions.flat[pairs] = False
        touched = np.unique(pairs // model.n_actions)
        lost = touched[~actions[touched].any(axis=1)]
    return actions


def _sure_to_end(
    model: TabularModel, usable: Bools, ending: Bools, may_stay: Bools
) -> tuple[Bools, Ints]:
    """The actions (S, A) after which an end can be made certain, and a policy that does so."""
    safe = usable
    while True:
        last = may_stay | (safe & ending).any(axis=1)
        distances = fewest_steps(model.dynamics.moves(safe).T.tocsr(), last)
        lost = np.isinf(distances)
        if not safe[lost].any() and not (safe & _may_enter(model, lost)).any():
            break
        safe = _keeping(model, safe & ~lost[:, None])
    # The likeliest way forward keeps episodes short, and so the first system well conditioned.
    own = distances.repeat(np.diff(model.offsets[:: model.n_actions]))
    nearer = model.terminated | (distances[model.next_states] < own)
    progress = np.add.reduceat(model.probabilities * nearer, model.offsets[:-1])
    forward = (progress.reshape(safe.shape) * safe).argmax(axis=1)
    return safe, np.where(may_stay | lost, _STAY, forward)


def _improved(
    model: TabularModel, rewards: Floats, actions: Bools, policy: Ints
) -> tuple[Ints, Floats]:
    """The best policy, from one that ends, and its Q-values with their sizes (S, A, 2)."""
    barred = np.where(actions, 0.0, -np.inf)
    seen: set[bytes] = set()
    while True:
        chances = np.vstack([np.eye(model.n_actions), np.zeros(model.n_actions)])[policy]
        chain, paid = Chain(model.dynamics, chances), np.einsum("sa,sam->sm", chances, rewards)
        if (gaining := chain.drifts(paid[:, 0]) > 0).any():
            place = model.describe_state(int(np.where(gaining, paid[:, 0], -np.inf).argmax()))
            raise UnboundedError(
                f"At γ = 1 there is no best total in {model.name}: a loop through {place} gains "
                "on every round, and nothing ends it. Give the env a time limit, or discount with "
                f"{option('gamma', 0.99)}."
            )
        values = chain.totals(paid)
        q = rewards + model.dynamics.next_values(values)
        if (key := policy.tobytes()) in seen:  # Nothing changed, or only rounding did.
            return policy, q
        seen.add(key)
        # Sweeps are far cheaper than evaluations, and carry a gain down a corridor.
        for sweep in range(_SWEEPS):
            best = (q[..., 0] + barred).argmax(axis=1)
            offered = chosen(q, best)
            own = np.where((policy == _STAY)[:, None], 0.0, chosen(q, np.maximum(policy, 0)))
            margin = TOLERANCE / 100 * np.maximum(offered[:, 1], own[:, 1]) + UNDERFLOW
            better = chosen(actions, best) & (offered[:, 0] > own[:, 0] + margin)
            if not better.any():
                if sweep == 0:
                    return policy, q
                break
            policy = np.where(better, best, policy)
            q = rewards + model.dynamics.next_values(np.where(better[:, None], offered, own))
