"""From rewards on some transitions to weights, and from those to a verdict."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from vav_envs.arrays import Floats
from vav_eval.alignment.values.weights import Judgement, judge_region, judge_weights
from vav_eval.polytope.spans import weight_solver
from vav_eval.world import World

EXACT = 1e-11
"""A fit whose residual is below this share of the answers' size is exact."""
ROUNDED = 1e-6
"""The same for answers in single precision."""

_REPEATS = (16, 64, 256, 1024)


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
