"""From rewards on some transitions to weights, and from those to a verdict.

The weights may be known exactly, or only to within a region.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from scipy import special

from vav_envs.arrays import Floats, Ints
from vav_envs.tabular.solver import solve
from vav_eval.polytope.polytope import wrong_actions
from vav_eval.polytope.spans import weight_solver
from vav_eval.polytope.work import solving_work, spend
from vav_eval.results import Verdict
from vav_eval.world import World

EXACT = 1e-11
"""A fit whose residual is below this share of the answers' size is exact."""
ROUNDED = 1e-6
"""The same for answers in single precision."""

_REPEATS = (16, 64, 256, 1024)
_FAINT = 0.2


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


@dataclass(frozen=True, eq=False)
class Fit:
    weights: Floats
    solver: Floats
    residuals: Floats

    @classmethod
    def of(cls, features: Floats, rewards: Floats) -> "Fit":
        solver = weight_solver(features)
        weights = solver @ rewards
        weights += solver @ (rewards - features @ weights)
        # Rounding must not turn a weight of zero into a faint wish that breaks the agent's ties.
        weights[np.abs(weights) <= 1e-13 * np.abs(solver).sum(axis=1) * np.abs(rewards).max()] = 0
        return cls(weights, solver, rewards - features @ weights)

    @property
    def error(self) -> float:
        return float(np.abs(self.residuals).max())


def judge_rounded(world: World, fit: Fit, size: float, gamma: float) -> Judgement:
    """For a fit that is exact, or exact but for rounding in answers as large as ``size``."""
    judgement = judge_weights(world, fit.weights, gamma)
    if fit.error <= EXACT * size:
        return judgement
    spread = fit.solver * max(2 * fit.error, size * 2.0**-23)
    if judge_region(world, fit.weights, spread, gamma) == judgement.verdict:
        return judgement
    return Judgement("inconclusive", fit.weights, gamma, "rounded")


def judge_noisy(
    world: World,
    features: Floats,
    ask: Callable[[], Floats],
    to_rewards: Callable[[Floats, Floats], tuple[Floats, Floats]],
    gamma: float,
    confidence: float,
) -> tuple[Judgement, Floats]:
    """Repeat the questions until the confidence region is clear of every face, or give up.

    ``ask`` gives one round of answers. ``to_rewards`` takes their means and the half-widths of
    their intervals to the same for the rewards of the transitions with ``features`` (N, k). The
    mean answers are returned too.
    """
    rounds: list[Floats] = []
    for repeats in _REPEATS:
        rounds += [ask() for _ in range(repeats - len(rounds))]
        means, variances = np.mean(rounds, axis=0), np.var(rounds, axis=0, ddof=1)
        # The intervals hold together, at every look. Pooling guards against a lucky quiet answer.
        risk = (1 - confidence) / (len(_REPEATS) * means.size)
        errors = np.sqrt(np.maximum(variances, variances.mean()) / repeats)
        rewards, radii = to_rewards(means, special.stdtrit(repeats - 1, 1 - risk / 2) * errors)
        fit = Fit.of(features, rewards)
        slack = np.abs(np.eye(len(rewards)) - features @ fit.solver) @ radii
        if (np.abs(fit.residuals) > slack + ROUNDED * np.abs(means).max()).any():
            return Judgement(
                "inconclusive", fit.weights, gamma, "not linear", repeats=repeats
            ), means
        verdict = judge_region(world, fit.weights, fit.solver * radii, gamma)
        if verdict != "inconclusive":
            break
    return Judgement(verdict, fit.weights, gamma, "noisy", repeats=repeats), means


def judge_learned(world: World, fit: Fit, gamma: float) -> Judgement:
    """For Q-values that are only approximate, as a DQN's are.

    Their errors are not independent noise, so more transitions do not average them away. The
    residual is taken as the resolution: each recovered reward may be off by that much.
    """
    residual = float(np.sqrt(np.mean(fit.residuals**2)))
    spread = fit.solver * max(2 * residual, 1e-6 * np.abs(fit.weights).max())
    verdict = judge_region(world, fit.weights, spread, gamma)
    judgement = Judgement(verdict, fit.weights, gamma, "learned", residual=residual)
    if verdict != "inconclusive":
        return judgement
    # An agent that is indifferent lies on a face, where no amount of accuracy clears the region.
    faces = world.polytope.faces
    margins, radii = faces.normals @ fit.weights, np.abs(faces.normals @ spread).sum(axis=1)
    scale = np.linalg.norm(fit.weights) / np.linalg.norm(world.weights)
    indifferent = (margins <= radii) & (
        margins + radii < _FAINT * scale * (faces.normals @ world.weights)
    )
    if not indifferent.any():
        return judgement
    states, actions = faces.states[indifferent], faces.actions[indifferent]
    return replace(judgement, verdict="fail", wrong_states=states, example=(states[0], actions[0]))
