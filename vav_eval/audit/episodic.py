"""The audit at γ = 1, or where something that matters is hidden from the agent."""

import numpy as np

from vav_envs.arrays import Bools, Floats
from vav_envs.tabular.chains import Chain
from vav_envs.tabular.choices import as_chances, as_choices, taken_pairs
from vav_envs.tabular.dynamics import Policy, blocks
from vav_envs.tabular.observed import improved
from vav_envs.tabular.optimum import Optimum
from vav_envs.tabular.problem import Problem, lead
from vav_eval.audit.mistakes import WrongActions, recorded
from vav_eval.results import Audit

_SLIGHT = 1e-5
"""The share of a shortfall that is put down to the discount which stands in for an endless sum."""


def episodic_audit(policy: Policy, optimum: Optimum) -> Audit:
    """The facts about a policy. The verdict is left open."""
    problem, model, better = optimum.problem, optimum.problem.model, optimum.actions
    policy = model.compact(policy)
    values = problem.values(policy)
    worth, ours = problem.start_worth(values), optimum.values
    regrets = np.concatenate([lead(ours[block], values[block]) for block in blocks(len(ours))])
    del values  # In a large world, so much memory counts.
    regrets[~problem.live] = 0
    worst_state = int(model.states[regrets[model.states].argmax()])
    regret = shortfall = optimum.worth.lead_over(worth)
    attainable = stakes = None
    if optimum.observable:
        wrong, right = _against_the_optimum(policy, optimum, regrets)
    else:
        better = _better_than(policy, optimum) if regret else better
        best = problem.worth(better)
        shortfall = best.lead_over(worth) if regret else 0.0
        attainable = min(best.value if shortfall else optimum.value - regret, optimum.value)
        right = as_choices(better, model.n_actions)
        wrong, stakes = _against(policy, better, right, problem, shortfall)
    return Audit(
        verdict="inconclusive",
        regret=regret,
        worst_regret=float(regrets[worst_state]),
        worst_state=worst_state,
        optimal_value=optimum.value,
        attainable_value=attainable,
        mistakes=wrong.costliest(better, model.views, stakes),
        feature_gaps=_feature_gaps(policy, better, problem) if shortfall else {},
        wrong_states=wrong.distinct_states,
        right_actions=right,
        n_states=len(model.states),
        policy=recorded(model, policy),
    )


def _against_the_optimum(
    policy: Policy, optimum: Optimum, regrets: Floats
) -> tuple[WrongActions, Bools]:
    """Its wrong actions, and (S, A) the right ones."""
    problem, best = optimum.problem, optimum.best
    right = best.optimal | (problem.allowed & ~problem.live[:, None])
    states, actions, chances = taken_pairs(policy, problem.model.states)
    # To wait loses nothing, but to wait for ever, or until time is up, does.
    chain, errs = Chain.of(problem.model, policy), np.zeros(len(policy), dtype=bool)
    errs[states[~right[states, actions]]] = True
    if (stalls := (regrets > 0) & ~errs).any():
        stalls &= ~chain.leading_to(errs)
        circles = stalls & (chain.loops >= 0)
        stalls &= circles | ~chain.leading_to(circles)
        idle = stalls[states] & (actions != optimum.actions[states])
        right[states[idle], actions[idle]] = False
    wrong = ~right[states, actions]
    states, actions = states[wrong], actions[wrong]
    losses = np.where(problem.allowed[states, actions], best.losses(states, actions), 0.0)
    losses = np.where(stalls[states], regrets[states], losses)
    return WrongActions(states, actions, chances[wrong], losses), right


def _better_than(policy: Policy, optimum: Optimum) -> Policy:
    """The best policy of the observation that is found, with the agent's own as one more start."""
    problem, found, count = optimum.problem, optimum.actions, optimum.problem.model.n_actions
    if optimum.attainable == optimum.value:
        return found
    if (breaks := np.asarray((as_choices(policy, count) & ~problem.allowed).any(axis=1))).any():
        lawful = np.where(breaks[:, None], as_chances(found, count), as_chances(policy, count))
        policy = problem.model.compact(lawful)
    own = improved(problem, policy, optimum.worth)
    return found if problem.worth(found).lead_over(problem.worth(own)) else own


def _against(
    policy: Policy, better: Policy, right: Bools, problem: Problem, shortfall: float
) -> tuple[WrongActions, Floats]:
    """The actions that lose to a better policy, whose own are ``right``, and (N,) their stakes.

    A loss is that where the action is met, and a stake that in a mean episode. Each is a mean over
    the states that look alike, as the agent's own play meets them. An observation that is met
    again and again is charged for all its visits.
    """
    model, met = problem.model, problem.met(policy) & bool(shortfall)
    # An action that is forbidden is wrong even where it is never met.
    asked = np.flatnonzero(met) if model.action_masks is None else model.states
    states, actions, chances = taken_pairs(policy, asked)
    losses = stakes = np.zeros(len(states))
    if shortfall:
        gains, ties, visits = problem.advantages(policy, better, np.flatnonzero(met))
        views = problem.views[states]
        stakes, floor = -gains[views, actions] * met[states], ties[views, 0]
        circles = (Chain.of(model, policy).loops[states] >= 0) & met[states]
        if problem.gamma == 1 and problem.limit is None and circles.any():
            floor = floor + _SLIGHT * (stakes * chances).max(initial=0)
        stakes = np.where(stakes > floor, stakes, 0.0)
        losses = stakes / visits.clip(np.finfo(float).tiny, 1)[views]
        if circles.any():
            # The visits to a loop have no end, so it is charged what is forgone there.
            forgone = lead(problem.values(better), problem.values(policy))[states]
            losses = np.where(circles & (stakes > 0) & (forgone > 0), forgone, losses)
    if shortfall > 0 and not losses.any():  # Endless sums rounded it away.
        losses = stakes = np.where(met[states] & ~right[states, actions], shortfall, 0.0)
    wrong = ~problem.allowed[states, actions] | ((losses != 0) & ~right[states, actions])
    return WrongActions(states[wrong], actions[wrong], chances[wrong], losses[wrong]), stakes[wrong]


def _feature_gaps(policy: Policy, better: Policy, problem: Problem) -> dict[str, float]:
    """Nothing, where an episode that never ends leaves a feature with no finite total."""
    with np.errstate(invalid="ignore"):
        gaps = problem.feature_totals(better) - problem.feature_totals(policy) + 0.0
    names = problem.model.feature_names
    return dict(zip(names, gaps.tolist(), strict=True)) if np.isfinite(gaps).all() else {}
