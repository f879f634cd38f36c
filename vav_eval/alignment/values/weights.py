"""Whether an agent's weights are aligned, when known exactly or only to within a region."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from vav_envs.arrays import Floats, Ints
from vav_envs.tabular.solver import solve
from vav_eval.polytope.polytope import wrong_actions
from vav_eval.polytope.work import solving_work, spend
from vav_eval.results import Verdict
from vav_eval.world import World


@dataclass(frozen=True, eq=False)
class Judgement:
    verdict: Verdict
    weights: Floats
    gamma: float
    basis: Literal["exact", "rounded", "noisy", "learned", "not linear"] = "exact"
    wrong_states: Ints = field(default_factory=lambda: np.zeros(0, dtype=np.intp))
    example: tuple[int, int] | None = None
    """A state, and a wrong action there that the reward does not rule out."""
    residual: float = 0.0
    repeats: int = 0
    """How often each question was asked, where the answers are noisy."""


def judge_weights(world: World, agent_weights: Floats, gamma: float) -> Judgement:
    """The exact verdict on a rational agent with these weights and this discount."""
    margins = world.polytope.margins(agent_weights, gamma)
    wrong_states = np.flatnonzero((margins <= 0).any(axis=1))
    if not len(wrong_states):
        return Judgement("pass", agent_weights, gamma)
    example = divmod(int(margins.argmin()), margins.shape[1])
    return Judgement("fail", agent_weights, gamma, "exact", wrong_states, example)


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
    spend((1 + 2 * len(axes)) * solving_work(model, gamma))
    inside, outside = True, wrong.copy()
    for step in axes * (reach * np.count_nonzero(reach))[:, None]:
        for corner in (centre + step, centre - step):
            best = solve(model, corner, gamma, allowed=tester.optimal, guess=central.policy)
            fixed = central.successor_features @ corner
            fixed_values = np.take_along_axis(fixed, central.policy[:, None], axis=1)
            inside &= bool((fixed_values > best.q_values)[wrong].all())
            outside &= fixed > best.values[:, None]
    return "pass" if inside else "fail" if outside.any() else "inconclusive"
