"""Good policies of the observation alone. The best is hard to find, so these are lower bounds."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy import sparse

from vav_envs.arrays import Bools, Floats, Ints
from vav_envs.tabular.choices import ActionValues, as_chances
from vav_envs.tabular.problem import Problem, Worth
from vav_envs.tabular.solver import TOLERANCE, Solution

_GAMMAS = (0.99, 0.9, 0.999)
_VOTES = 8
_WORK, _FEWEST_TRIALS, _MOST_TRIALS = 40_000_000, 4, 200
"""A search values as many policies as take it through this many outcomes, within these bounds."""


def keeping_to(problem: Problem, common: Bools) -> Iterator[Floats]:
    """Policies that take only the ``common`` actions (V, A) of each view, and that try to end."""
    actions = common[problem.views]
    # Among equally good actions, some may go round for ever. A discount tells them apart.
    for gamma in _GAMMAS[::2]:
        hasty = problem.discounted(gamma, actions)
        yield _vote(problem, _losses(problem, hasty), problem.live.astype(np.float64), common)


def search(problem: Problem, best: Solution | ActionValues, bound: Worth) -> Floats:
    """The best found from the votes of optimal policies. None can be worth more than ``bound``."""
    found: tuple[Floats, Worth] | None = None
    for policy in islice(_candidates(problem, best), _trials(problem)):
        worth = problem.worth(policy)
        if found is None or _beats(worth, found[1]):
            found = policy, worth
        if bound.lead_over(worth) == 0:
            break
    assert found is not None
    return improved(problem, found[0], bound)


def improved(problem: Problem, policy: Floats, bound: Worth) -> Floats:
    """The policy, with the actions for some observations changed as long as that gains."""
    trials, worth = _trials(problem), problem.worth(policy)
    while trials > 0 and bound.lead_over(worth) != 0:
        trials -= 2  # For ranking the changes.
        for changed in islice(_changes(problem, policy), max(trials, 1)):
            trials -= 1
            if _beats(offered := problem.worth(changed), worth):
                policy, worth = changed, offered
                break
        else:
            break
    return policy


def _trials(problem: Problem) -> int:
    cost = len(problem.model.next_states) * max(1, (problem.limit or 0) // 10)
    return int(np.clip(_WORK // cost, _FEWEST_TRIALS, _MOST_TRIALS))


def _beats(first: Worth, second: Worth) -> bool:
    return first.lead_over(second) > 0 or (np.isnan(second.value) and np.isfinite(first.value))


def _candidates(problem: Problem, best: Solution | ActionValues) -> Iterator[Floats]:
    model, possible = problem.model, problem.in_all(problem.allowed)
    for gamma in (None, *(gamma for gamma in _GAMMAS if gamma != problem.gamma)):
        voter = best if gamma is None else problem.discounted(gamma, problem.allowed)
        policy = as_chances(voter.policy, model.n_actions)
        if model.views is None:
            yield policy
            continue
        losses, seen = _losses(problem, voter), set()
        say: Floats = np.where(problem.live, 1e-9, 0.0)
        # States that the last vote leads into get a say in the next.
        for _ in range(_VOTES if gamma is None else _VOTES // 4):
            visits = problem.visits(policy)
            say = say + visits / np.maximum(visits, 1)
            policy = _vote(problem, losses, say, possible)
            if (key := hash(policy.tobytes())) not in seen:
                seen.add(key)
                yield policy


def _losses(problem: Problem, voter: Solution | ActionValues) -> Floats:
    """(S, A) finite, with a slight preference for the voter's own action, which is sure to end."""
    with np.errstate(invalid="ignore"):
        losses = voter.values[:, None] - voter.q_values
    losses[voter.optimal] = 0
    finite = np.isfinite(losses)
    losses /= losses.max(initial=0, where=finite) or 1.0
    losses[~finite] = 1e6
    others = voter.policy[:, None] != np.arange(problem.model.n_actions)
    return np.add(losses.clip(min=0, out=losses), TOLERANCE, out=losses, where=others)


def _vote(problem: Problem, losses: Floats, say: Floats, possible: Bools) -> Floats:
    votes = sparse.csc_array((say, problem.views, np.arange(len(say) + 1))) @ losses
    totals = np.where(possible, votes, np.inf)
    return as_chances(totals.argmin(axis=1)[problem.views], problem.model.n_actions)


def _changes(problem: Problem, policy: Floats) -> Iterator[Floats]:
    """Many promising changes at once, then fewer, then each single one, the likeliest first."""
    met, summed, visits = problem.summed_q(policy, policy)
    q = summed[..., 0]
    gains = problem.by_view(q - (policy[met] * q).sum(axis=1, keepdims=True), met)
    untried = ~problem.in_all(policy == 1) & (problem.by_view(visits, met) > 0)[:, None]
    gains = np.where(problem.in_all(problem.allowed) & untried, gains, -np.inf)
    best = gains.max(axis=1)
    views = np.flatnonzero(best > TOLERANCE * problem.by_view(summed[..., 1], met).max(axis=1))
    views = views[np.argsort(-best[views], kind="stable")]
    while len(views) > 1:
        yield _with(problem, policy, views, gains[views].argmax(axis=1))
        views = views[: len(views) // 2]
    order = np.argsort(-gains, axis=None, kind="stable")[: np.isfinite(gains).sum()]
    for pair in order:
        yield _with(problem, policy, *np.divmod(np.array([pair]), gains.shape[1]))


def _with(problem: Problem, policy: Floats, views: Ints, actions: Ints) -> Floats:
    new = np.full(problem.views.max() + 1, -1)
    new[views] = actions
    new, changed = new[problem.views], policy.copy()
    changed[new >= 0] = as_chances(new[new >= 0], policy.shape[1])
    return changed
