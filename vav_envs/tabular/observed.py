"""Good policies of the observation alone. The best is hard to find, so these are lower bounds."""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from vav_envs.arrays import Bools, Floats, Ints
from vav_envs.tabular.choices import as_chances
from vav_envs.tabular.dynamics import Policy, chosen, narrow
from vav_envs.tabular.problem import Problem, Worth
from vav_envs.tabular.solver import TOLERANCE, Solution, solve

_GAMMAS = (0.99, 0.9, 0.999)
_VOTES = 8
_WORK, _FEWEST_TRIALS, _MOST_TRIALS = 40_000_000, 4, 200
"""A search values as many policies as take it through this many outcomes, within these bounds."""


def keeping_to(problem: Problem, common: Bools) -> Iterator[Ints]:
    """Policies that take only the ``common`` actions (V, A) of each view, and that try to end."""
    actions, live = common[problem.views], np.flatnonzero(problem.live)
    # Among equally good actions, some may go round for ever. A discount tells them apart.
    for gamma in _GAMMAS[::2]:
        hasty = solve(problem.model, problem.weights, gamma, allowed=actions)
        yield _elected(problem, problem.by_view(_objections(hasty), live), common)


def search(problem: Problem, best: Solution, bound: Worth) -> Ints:
    """The best found from the votes of optimal policies. None can be worth more than ``bound``."""
    found: tuple[Ints, Worth] | None = None
    for policy in islice(_candidates(problem, best), _trials(problem)):
        worth = problem.worth(policy)
        if found is None or _beats(worth, found[1]):
            found = policy, worth
        if bound.lead_over(worth) == 0:
            break
    assert found is not None
    return improved(problem, found[0], bound)


def improved(problem: Problem, policy: Policy, bound: Worth) -> Policy:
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


def _candidates(problem: Problem, best: Solution) -> Iterator[Ints]:
    yield from _voted(problem, best, _VOTES)
    for gamma in (gamma for gamma in _GAMMAS if gamma != problem.gamma):
        yield from _voted(problem, solve(problem.model, problem.weights, gamma), _VOTES // 4)


def _voted(problem: Problem, voter: Solution, rounds: int) -> Iterator[Ints]:
    """Every state has a faint say, and those that the last vote leads into get more in the next."""
    if problem.model.views is None:
        yield voter.policy
        return
    objections, policy, seen = _objections(voter), voter.policy, set()
    votes = 1e-9 * problem.by_view(objections, np.flatnonzero(problem.live))
    for _ in range(rounds):
        votes += _heard(problem, objections, problem.visits(policy))
        policy = _elected(problem, votes, problem.possible)
        if (key := hash(policy.tobytes())) not in seen:
            seen.add(key)
            yield policy


def _heard(problem: Problem, objections: Callable[[Ints], Floats], visits: Floats) -> Floats:
    return problem.by_view(
        lambda states: objections(states) * visits[states, None].clip(max=1), np.flatnonzero(visits)
    )


def _objections(voter: Solution) -> Callable[[Ints], Floats]:
    """For N states, (N, A) finite losses, which prefer the voter's action: it is sure to end."""
    step = np.abs(voter.model.feature_vectors @ voter.weights).max() / voter.unit
    scale = voter.sums[:, 1].max(initial=step) or 1.0

    def objections(states: Ints) -> Floats:
        q, policy = voter.q(states)[..., 0], voter.policy[states]
        with np.errstate(invalid="ignore"):
            losses = np.fmin((chosen(q, policy)[:, None] - q) / scale, 1e6).clip(min=0)
        others = policy[:, None] != np.arange(q.shape[1])
        return losses * ~voter.optimal[states] + TOLERANCE * others

    return objections


def _elected(problem: Problem, votes: Floats, possible: Bools) -> Ints:
    return narrow(np.where(possible, votes, np.inf).argmin(axis=1)[problem.views])


def _changes(problem: Problem, policy: Policy) -> Iterator[Policy]:
    """Many promising changes at once, then fewer, then each single one, the likeliest first."""
    met = np.flatnonzero(problem.met(policy))
    gains, ties, _ = problem.advantages(policy, policy, met)
    untried = problem.by_view(lambda states: as_chances(policy[states], gains.shape[1]) < 1, met)
    gains = np.where(problem.possible & (untried > 0), gains, -np.inf)
    best = gains.max(axis=1)
    views = np.flatnonzero(best > ties[:, 0])
    views = views[np.argsort(-best[views], kind="stable")]
    while len(views) > 1:
        yield _with(problem, policy, views, gains[views].argmax(axis=1))
        views = views[: len(views) // 2]
    order = np.argsort(-gains, axis=None, kind="stable")[: np.isfinite(gains).sum()]
    for pair in order:
        yield _with(problem, policy, *np.divmod(np.array([pair]), gains.shape[1]))


def _with(problem: Problem, policy: Policy, views: Ints, actions: Ints) -> Policy:
    new = np.full(len(problem.possible), -1)
    new[views] = actions
    changed, states = policy.copy(), np.flatnonzero((new >= 0)[problem.views])
    actions = new[problem.views[states]]
    changed[states] = actions if policy.ndim == 1 else as_chances(actions, policy.shape[1])
    return changed
