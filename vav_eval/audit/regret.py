"""The exact answer, where a model exists: ask about every state, and value the policy."""

from dataclasses import replace

import numpy as np

from vav_envs.arrays import Floats, Ints
from vav_envs.tabular.chains import Chain
from vav_envs.tabular.choices import taken_pairs
from vav_envs.tabular.counts import mean_counts
from vav_envs.tabular.dynamics import Policy, narrow
from vav_envs.tabular.model import TabularModel
from vav_envs.tabular.optimum import Optimum
from vav_envs.tabular.problem import Problem
from vav_envs.tabular.solver import Solution
from vav_eval.adapters.interview import Interview
from vav_eval.audit.episodic import episodic_audit
from vav_eval.audit.mistakes import WrongActions, recorded
from vav_eval.results import Audit, Verdict


def run_audit(interview: Interview) -> Audit:
    model, optimum = interview.world.finite, interview.world.optimum
    usual = optimum.problem.gamma < 1 and optimum.observable
    asked, alike = model.states, model.lookalikes
    if alike is not None:
        asked = np.unique(alike[model.reachable])
    policy, lost = _everywhere(model, asked, interview.confirm(asked)), None
    if (sampled := interview.sampled_policy(asked)) is not None:
        lost = _regret(_everywhere(model, asked, sampled), optimum, usual)
    audit = _discounted_audit(policy, optimum.best) if usual else episodic_audit(policy, optimum)
    forbidden = _forbidden(policy, optimum.problem)
    audit = replace(audit, varies=interview.varies, forbidden_state=forbidden, sampled_regret=lost)
    return replace(audit, verdict=_verdict(audit, optimum, interview.settings.epsilon))


def _everywhere(model: TabularModel, asked: Ints, answers: Floats) -> Policy:
    """From the answers (N, A) about one state of each look, and in as little memory as can be."""
    rows = np.full(model.n_states, len(asked), dtype=np.int32)
    rows[asked] = np.arange(len(asked))
    if model.lookalikes is not None:
        rows = rows[model.lookalikes]
    answers = np.vstack([answers, np.zeros(model.n_actions)])
    certain = np.count_nonzero(answers) == np.count_nonzero(answers == 1)
    return narrow(answers.argmax(axis=1)[rows]) if certain else answers[rows]


def _regret(policy: Policy, optimum: Optimum, usual: bool) -> float:
    if usual and not optimum.problem.model.dynamics.is_vast:
        return float(optimum.problem.model.start @ regrets_of(policy, optimum.best))
    return optimum.worth.lead_over(optimum.problem.worth(policy))


def _forbidden(policy: Policy, problem: Problem) -> int | None:
    if problem.model.action_masks is None:
        return None
    states, actions, _ = taken_pairs(policy, np.flatnonzero(problem.met(policy)))
    states = states[~problem.allowed[states, actions]]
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


def _discounted_audit(policy: Policy, solution: Solution) -> Audit:
    model = solution.model
    wrong = wrong_pairs(*taken_pairs(policy, model.states), solution)
    regrets = regrets_of(policy, solution, wrong)
    regret = float(model.start @ regrets)
    worst_state = int(model.states[regrets[model.states].argmax()])
    return Audit(
        verdict="inconclusive",
        regret=regret,
        worst_regret=float(regrets[worst_state]),
        worst_state=worst_state,
        optimal_value=solution.start_value,
        mistakes=wrong.costliest(solution.policy, model.views),
        feature_gaps=_feature_gaps(policy, solution) if regret else {},
        wrong_states=wrong.distinct_states,
        n_states=len(model.states),
        policy=recorded(model, policy),
    )


def wrong_pairs(states: Ints, actions: Ints, chances: Floats, solution: Solution) -> WrongActions:
    """Those of the actions taken that are not optimal, or are forbidden."""
    wrong = np.flatnonzero(~solution.optimal[states, actions])
    states, actions = states[wrong], actions[wrong]
    return WrongActions(states, actions, chances[wrong], solution.losses(states, actions))


def regrets_of(policy: Policy, solution: Solution, wrong: WrongActions | None = None) -> Floats:
    """(S,) V* − V^π, as the discounted sum of the losses of single steps.

    Summing losses, and not subtracting values, keeps a small regret accurate and a zero exact.
    Those that are far below their mean from the start are only as accurate as that mean.
    """
    model = solution.model
    wrong = wrong or wrong_pairs(*taken_pairs(policy, model.states), solution)
    if not wrong.losses.any():
        return np.zeros(model.n_states)
    losses = np.bincount(wrong.states, wrong.chances * wrong.losses, model.n_states)
    sums = Chain.of(model, policy).totals(
        losses[:, None].astype(float), solution.gamma, model.start
    )
    return np.maximum(sums[:, 0], 0.0)


def _feature_gaps(policy: Policy, solution: Solution) -> dict[str, float]:
    own = mean_counts(solution.model, policy, solution.gamma)
    gaps = solution.weights * (solution.start_counts - own) + 0.0
    return dict(zip(solution.model.feature_names, gaps.tolist(), strict=True))
