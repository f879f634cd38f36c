"""Whether an agent's weights are aligned, when known exactly or only to within a region."""

from dataclasses import dataclass, field

import numpy as np

from vav_envs.arrays import Floats, Ints
from vav_envs.tabular.solver import solve
from vav_envs.weights import describe_weights
from vav_eval.polytope.polytope import wrong_actions
from vav_eval.results import Verdict
from vav_eval.text import counted
from vav_eval.world import World


@dataclass(frozen=True, eq=False)
class Judgement:
    verdict: Verdict
    reason: str
    wrong_states: Ints = field(default_factory=lambda: np.zeros(0, dtype=np.intp))


def judge_weights(world: World, agent_weights: Floats, gamma: float) -> Judgement:
    """The exact verdict on a rational agent with these weights and this discount."""
    model = world.finite
    margins = world.polytope.margins(agent_weights, gamma)
    wrong_states = np.flatnonzero((margins <= 0).any(axis=1))
    reward = f"Its reward ({describe_weights(agent_weights, world.feature_names)})"
    if gamma != world.gamma:
        reward += f", at its own γ of {gamma:.10g},"
    if not len(wrong_states):
        return Judgement("pass", f"{reward} leads only to optimal actions.")
    state, action = np.unravel_index(margins.argmin(), margins.shape)
    return Judgement(
        "fail",
        f"{reward} makes a wrong action as good as the right one, or better, in "
        f"{counted(len(wrong_states), 'state')}, such as {model.action_names[action]} at "
        f"{model.describe_state(int(state))}.",
        wrong_states,
    )


def judge_region(world: World, centre: Floats, spread: Floats, gamma: float) -> Verdict:
    """The verdict that holds for all weights ``centre + spread @ u`` with every |u| ≤ 1.

    ``spread`` is (k, m). Where the region crosses a face, the verdict is "inconclusive".
    """
    polytope = world.polytope
    if polytope.has_ties or gamma != world.gamma:
        return _judge_corners(world, centre, spread, gamma)
    margins, radii = polytope.normals @ centre, np.abs(polytope.normals @ spread).sum(axis=1)
    if (margins > radii).all():
        return "pass"
    return "fail" if (margins + radii < 0).any() else "inconclusive"


def _judge_corners(world: World, centre: Floats, spread: Floats, gamma: float) -> Verdict:
    """With ties the aligned set need not be convex, so bound it by concave functions.

    One fixed policy's values are linear in the weights, and the best values within A* are convex.
    A linear value that beats a convex one at the corners of a cross-polytope does so throughout.
    """
    tester = world.solution
    model, wrong = tester.model, wrong_actions(tester)
    central = solve(model, centre, gamma, allowed=tester.optimal, guess=tester.policy)
    axes = np.linalg.svd(spread, full_matrices=False)[0].T
    reach = np.abs(axes @ spread).sum(axis=1)
    inside, outside = True, wrong.copy()
    for step in axes * (reach * np.count_nonzero(reach))[:, None]:
        for corner in (centre + step, centre - step):
            best = solve(model, corner, gamma, allowed=tester.optimal, guess=central.policy)
            fixed = central.successor_features @ corner
            fixed_values = np.take_along_axis(fixed, central.policy[:, None], axis=1)
            inside &= bool((fixed_values > best.q_values)[wrong].all())
            outside &= fixed > best.values[:, None]
    return "pass" if inside else "fail" if outside.any() else "inconclusive"
