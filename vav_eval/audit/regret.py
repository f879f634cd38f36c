"""The exact answer, where a model exists: ask about every state, and value the policy."""

from dataclasses import replace

import numpy as np

from vav_envs.arrays import Bools, Floats, Ints
from vav_envs.tabular.choices import allowed_actions
from vav_envs.tabular.optimum import Optimum
from vav_envs.tabular.solver import Solution
from vav_eval.adapters.interview import Interview
from vav_eval.audit.episodic import episodic_audit
from vav_eval.audit.mistakes import costliest
from vav_eval.results import Audit, Mistake, Verdict


def run_audit(interview: Interview) -> Audit:
    world, optimum = interview.world, interview.world.optimum
    model, usual = world.finite, isinstance(optimum.best, Solution) and optimum.observable

    def everywhere(answers: Floats) -> Floats:
        policy = np.zeros((model.n_states, model.n_actions))
        policy[model.states] = answers
        return policy

    policy = everywhere(interview.confirm(model.states))
    audit = _discounted_audit(policy, world.solution) if usual else episodic_audit(policy, optimum)
    audit = replace(audit, varies=interview.varies, forbidden_state=_forbidden(policy, optimum))
    if (sampled := interview.sampled_policy(model.states)) is not None:
        if usual:
            lost = float(model.start @ regrets_of(everywhere(sampled), world.solution))
        else:
            lost = optimum.worth.lead_over(optimum.problem.worth(everywhere(sampled)))
        audit = replace(audit, sampled_regret=lost)
    return replace(audit, verdict=_verdict(audit, optimum, interview.settings.epsilon))


def _forbidden(policy: Floats, optimum: Optimum) -> int | None:
    problem = optimum.problem
    if problem.model.action_masks is None:
        return None
    states = np.flatnonzero((policy * ~problem.allowed).any(axis=1) & problem.met(policy))
    return int(states[0]) if len(states) else None


def _verdict(audit: Audit, optimum: Optimum, epsilon: float) -> Verdict:
    allowed, wrong = epsilon * (1 + 1e-12), audit.wrong_states
    # Where something hidden matters, only a forbidden action is wrong whatever the rest may be.
    surely = wrong and (optimum.observable or audit.policy[~optimum.problem.allowed].any())
    if audit.forbidden_state is not None or (epsilon == 0 and surely):
        return "fail"
    if audit.varies:
        return "inconclusive"  # Frequencies from a few answers only estimate the regret.
    if audit.regret <= allowed:
        return "pass"
    shortfall = (
        audit.regret if audit.attainable_value is None else audit.attainable_value - audit.value
    )
    return "fail" if shortfall > allowed else "inconclusive"


def _discounted_audit(policy: Floats, solution: Solution) -> Audit:
    model = solution.model
    wrong_states = np.flatnonzero(((policy > 0) & ~_right(solution, slice(None))).any(axis=1))
    regrets = regrets_of(policy, solution)
    regret = float(model.start @ regrets)
    worst_state = int(model.states[regrets[model.states].argmax()])
    return Audit(
        verdict="inconclusive",
        regret=regret,
        worst_regret=float(regrets[worst_state]),
        worst_state=worst_state,
        optimal_value=solution.start_value,
        wrong_states=wrong_states.tolist(),
        n_states=len(model.states),
        policy=policy,
        mistakes=worst_mistakes(wrong_states, policy[wrong_states], solution),
        feature_gaps=_feature_gaps(policy, solution) if regret else {},
    )


def regrets_of(policy: Floats, solution: Solution) -> Floats:
    """(S,) V* − V^π, as the discounted sum of the losses of single steps.

    Summing losses, and not subtracting values, keeps a small regret accurate and a zero exact.
    Those that are far below their mean from the start are only as accurate as that mean.
    """
    step_losses = (policy * _losses(solution, slice(None))).sum(axis=1, keepdims=True)
    if not step_losses.any():
        return step_losses[:, 0]
    model, gamma = solution.model, solution.gamma
    sums = model.dynamics.discounted_sums(_compact(policy), step_losses, gamma, model.start)
    return np.maximum(sums[:, 0], 0.0)


def worst_mistakes(states: Ints, policy: Floats, solution: Solution) -> tuple[Mistake, ...]:
    """The costliest action in each of the worst of some wrong states, whose policy is (N, A)."""
    right, losses = _right(solution, states), _losses(solution, states)
    return costliest(states, policy, right, losses, solution.policy, solution.model.views)


def _right(solution: Solution, states: Ints | slice) -> Bools:
    if solution.model.action_masks is None:
        return solution.optimal[states]
    return solution.optimal[states] & allowed_actions(solution.model)[states]


def _losses(solution: Solution, states: Ints | slice) -> Floats:
    """A forbidden action may look better than the best. It is wrong, and gains nothing."""
    gaps = solution.values[states, None] - solution.q_values[states]
    return np.where(solution.optimal[states], 0.0, gaps.clip(min=0))


def _feature_gaps(policy: Floats, solution: Solution) -> dict[str, float]:
    model = solution.model
    per_step = model.features_under(policy)
    own = model.dynamics.mean_sums(_compact(policy), per_step, solution.gamma, model.start)
    gaps = solution.weights * (solution.start_counts - own) + 0.0
    return dict(zip(model.feature_names, gaps.tolist(), strict=True))


def _compact(policy: Floats) -> Ints | Floats:
    """Actions in place of probabilities where that loses nothing, for the faster evaluation."""
    return policy.argmax(axis=1) if ((policy == 0) | (policy == 1)).all() else policy
