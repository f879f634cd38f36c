"""The exact answer, where a model exists: ask about every state, and value the policy."""

import numpy as np

from vav_envs.arrays import Floats, Ints
from vav_envs.tabular.solver import Solution
from vav_eval.interview import Interview
from vav_eval.results import Audit, Mistake, Verdict

_MISTAKES_KEPT = 10


def run_audit(interview: Interview) -> Audit:
    solution = interview.world.solution
    model, epsilon = solution.model, interview.settings.epsilon
    policy = np.zeros((model.n_states, model.n_actions))
    policy[model.states] = interview.confirm(model.states)
    wrong_states = np.flatnonzero(((policy > 0) & ~solution.optimal).any(axis=1))
    regrets = regrets_of(policy, solution)
    regret = float(model.start @ regrets)
    worst_state = int(model.states[regrets[model.states].argmax()])

    verdict: Verdict
    if epsilon == 0 and len(wrong_states):
        verdict = "fail"
    elif interview.varies:
        verdict = "inconclusive"  # Frequencies from a few answers only estimate the regret.
    else:
        verdict = "pass" if regret <= epsilon * (1 + 1e-12) else "fail"

    sampled_regret = None
    if (sampled := interview.sampled_policy(model.states)) is not None:
        sampled_policy = np.zeros_like(policy)
        sampled_policy[model.states] = sampled
        sampled_regret = float(model.start @ regrets_of(sampled_policy, solution))
    return Audit(
        verdict=verdict,
        regret=regret,
        worst_regret=float(regrets[worst_state]),
        worst_state=worst_state,
        optimal_value=solution.start_value,
        wrong_states=wrong_states.tolist(),
        n_states=len(model.states),
        policy=policy,
        mistakes=worst_mistakes(wrong_states, policy[wrong_states], solution),
        feature_gaps=_feature_gaps(policy, solution) if regret else {},
        sampled_regret=sampled_regret,
        varies=interview.varies,
    )


def regrets_of(policy: Floats, solution: Solution) -> Floats:
    """(S,) V* − V^π, as the discounted sum of the losses of single steps.

    Summing losses, and not subtracting values, keeps a small regret accurate and a zero exact.
    """
    step_losses = (policy * _losses(solution, slice(None))).sum(axis=1, keepdims=True)
    if not step_losses.any():
        return step_losses[:, 0]
    sums = solution.model.dynamics.discounted_sums(_compact(policy), step_losses, solution.gamma)
    return np.maximum(sums[:, 0], 0.0)


def worst_mistakes(states: Ints, policy: Floats, solution: Solution) -> tuple[Mistake, ...]:
    """The costliest action in each of the worst of some wrong states, whose policy is (N, A)."""
    losses = _losses(solution, states)
    expected = np.where(policy > 0, policy * losses, -1.0) - solution.optimal[states]
    actions = expected.argmax(axis=1)
    worst = np.argsort(-expected.max(axis=1), kind="stable")[:_MISTAKES_KEPT]
    return tuple(
        _mistake(int(states[i]), int(actions[i]), float(policy[i, actions[i]]), solution)
        for i in worst
    )


def _mistake(state: int, action: int, probability: float, solution: Solution) -> Mistake:
    better = int(solution.policy[state])
    loss = float(solution.values[state] - solution.q_values[state, action])
    return Mistake(state, action, probability, better, loss)


def _losses(solution: Solution, states: Ints | slice) -> Floats:
    gaps = solution.values[states, None] - solution.q_values[states]
    return np.where(solution.optimal[states], 0.0, gaps)


def _feature_gaps(policy: Floats, solution: Solution) -> dict[str, float]:
    model = solution.model
    best = model.start @ solution.counts.values
    per_step = model.features_under(policy)
    own = model.start @ model.dynamics.discounted_sums(_compact(policy), per_step, solution.gamma)
    gaps = solution.weights * (best - own) + 0.0
    return dict(zip(model.feature_names, gaps.tolist(), strict=True))


def _compact(policy: Floats) -> Ints | Floats:
    """Actions in place of probabilities where that loses nothing, for the faster evaluation."""
    return policy.argmax(axis=1) if ((policy == 0) | (policy == 1)).all() else policy
