"""The audit at γ = 1, or where something that matters is hidden from the agent."""

from dataclasses import replace

import numpy as np

from vav_envs.arrays import Bools, Floats
from vav_envs.tabular.chains import Chain
from vav_envs.tabular.observed import improved
from vav_envs.tabular.optimum import Optimum
from vav_envs.tabular.problem import Problem, lead
from vav_envs.tabular.solver import TOLERANCE
from vav_eval.audit.mistakes import costliest
from vav_eval.results import Audit

_SLIGHT = 1e-5
"""The share of a shortfall that is put down to the discount which stands in for an endless sum."""


def episodic_audit(policy: Floats, optimum: Optimum) -> Audit:
    """The facts about a policy (S, A). The verdict is left open."""
    problem, model = optimum.problem, optimum.problem.model
    values = problem.values(policy)
    regrets = np.where(problem.live, lead(optimum.values, values), 0.0)
    worst_state = int(model.states[regrets[model.states].argmax()])
    worth = problem.start_worth(values)
    audit = Audit(
        verdict="inconclusive",
        regret=optimum.worth.lead_over(worth),
        worst_regret=float(regrets[worst_state]),
        worst_state=worst_state,
        optimal_value=optimum.value,
        wrong_states=[],
        n_states=len(model.states),
        policy=policy,
    )
    if optimum.observable:
        better, shortfall = optimum.policy, audit.regret
        right, losses = _against_the_optimum(policy, optimum, regrets)
        stakes = losses
    else:
        better = _better_than(policy, optimum) if audit.regret else optimum.policy
        best = problem.worth(better)
        shortfall = best.lead_over(worth) if audit.regret else 0.0
        attainable = audit.value if shortfall == 0 else best.value
        audit = replace(audit, attainable_value=min(attainable, optimum.value))
        losses = stakes = np.zeros(policy.shape)
        if shortfall:
            losses, stakes = _against(policy, better, problem, values)
        if shortfall > 0 and not losses[policy > 0].any():  # Endless sums rounded it away.
            losses = stakes = np.where(problem.met(policy)[:, None] & (better == 0), shortfall, 0.0)
        right = problem.allowed & ((better > 0) | ((policy > 0) & (losses == 0)))
    wrong = np.flatnonzero(((policy > 0) & ~right).any(axis=1))
    return replace(
        audit,
        wrong_states=wrong.tolist(),
        mistakes=costliest(
            wrong,
            policy[wrong],
            right[wrong],
            losses[wrong],
            better.argmax(axis=1),
            model.views,
            stakes[wrong],
        ),
        feature_gaps=_feature_gaps(policy, better, problem) if shortfall else {},
        right_actions=right if optimum.observable else better > 0,
    )


def _against_the_optimum(policy: Floats, optimum: Optimum, regrets: Floats) -> tuple[Bools, Floats]:
    """(S, A) twice: the right actions, and what the others lose."""
    problem, best = optimum.problem, optimum.best
    right = optimum.optimal | (problem.allowed & ~problem.live[:, None])
    with np.errstate(invalid="ignore"):
        losses = np.where(right | ~problem.allowed, 0.0, best.values[:, None] - best.q_values)
    # To wait loses nothing, but to wait for ever, or until time is up, does.
    chain = Chain.of(problem.model, policy)
    stalls = (regrets > 0) & ~chain.leading_to(np.any((policy > 0) & ~right, axis=1))
    circles = stalls & (chain.loops >= 0)
    stalls &= circles | ~chain.leading_to(circles)
    idle = stalls[:, None] & (policy > 0) & (optimum.policy == 0)
    return right & ~idle, np.where(idle, regrets[:, None], losses)


def _better_than(policy: Floats, optimum: Optimum) -> Floats:
    """The best policy of the observation that is found, with the agent's own as one more start."""
    problem = optimum.problem
    if optimum.attainable == optimum.value:
        return optimum.policy
    breaks = ((policy > 0) & ~problem.allowed).any(axis=1, keepdims=True)
    lawful = np.where(breaks, optimum.policy, policy) if breaks.any() else policy
    own = improved(problem, lawful, optimum.worth)
    return optimum.policy if problem.worth(optimum.policy).lead_over(problem.worth(own)) else own


def _against(
    policy: Floats, better: Floats, problem: Problem, values: Floats
) -> tuple[Floats, Floats]:
    """(S, A) twice: what an action loses to a better policy, where it is met and in a mean episode.

    Each is a mean over the states that look alike, as the agent's own play meets them. An
    observation that is met again and again is charged for all its visits.
    """
    met, summed, visits = problem.summed_q(policy, better)
    q, views = summed[..., 0], problem.views[met]
    stakes = problem.by_view((better[met] * q).sum(axis=1, keepdims=True) - q, met)
    floor = TOLERANCE * problem.by_view(summed[..., 1], met).max(axis=1, keepdims=True)
    circles = Chain.of(problem.model, policy).loops[met] >= 0
    if problem.gamma == 1 and problem.limit is None and circles.any():
        floor = floor + _SLIGHT * (stakes[views] * policy[met]).max()
    stakes = np.where(stakes > floor, stakes, 0.0)[views]
    losses = stakes / problem.by_view(visits, met).clip(np.finfo(float).tiny, 1)[views, None]
    if circles.any():
        # The visits to a loop have no end, so it is charged what is forgone there.
        forgone = lead(problem.values(better), values)[met, None]
        losses = np.where(circles[:, None] & (stakes > 0) & (forgone > 0), forgone, losses)
    both = np.zeros((2, *policy.shape))
    both[:, met] = losses, stakes
    return both[0], both[1]


def _feature_gaps(policy: Floats, better: Floats, problem: Problem) -> dict[str, float]:
    """Nothing, where an episode that never ends leaves a feature with no finite total."""
    with np.errstate(invalid="ignore"):
        gaps = problem.feature_totals(better) - problem.feature_totals(policy) + 0.0
    names = problem.model.feature_names
    return dict(zip(names, gaps.tolist(), strict=True)) if np.isfinite(gaps).all() else {}
