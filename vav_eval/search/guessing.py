"""A guess at the score from a start's draws, so that only the most promising starts are played."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import ndtr

from vav_envs.arrays import Floats

_MARGIN, _ROOT = 0.05, (2 * np.pi) ** 0.5
_STEPS = 12


class ScoreModel:
    """A Gaussian process, which learns how much each draw matters, and how much is luck."""

    def __init__(self, dimensions: int) -> None:
        self._usual = np.append(np.full(dimensions, np.log(4 / dimensions**0.5)), -3.0)
        self._logs, self._tuned_on = self._usual, 0
        """Of how fast the score changes with each draw, and of the noise."""

    def best(self, draws: Floats, scores: Floats, candidates: Floats, count: int) -> Floats:
        """The candidates that are expected to go furthest below the (N,) scores of (N, D) draws."""
        scores = (scores - scores.mean()) / scores.std()
        if len(scores) >= 1.4 * self._tuned_on:
            bounds, steps = [(-7, 4)] * len(self._logs), {"maxiter": _STEPS}
            fit = minimize(
                self._misfit, self._usual, (draws, scores), jac=True, bounds=bounds, options=steps
            )
            self._logs, self._tuned_on = fit.x, len(scores)
        factor, near = self._factor(self._logs, draws), _kernel(candidates, draws, self._logs)[0]
        pulls, chosen, learned = (
            cho_solve(factor, near.T),
            list[int](),
            np.zeros((len(candidates), 0)),
        )
        gains = scores.min() - _MARGIN - scores @ pulls
        doubts = 1 - np.einsum("mn,nm->m", near, pulls)
        for _ in range(count):  # Playing one removes the doubt about those that are like it.
            spread = np.sqrt(doubts.clip(1e-9))
            hopes = (
                gains * ndtr(gains / spread) + spread * np.exp(-((gains / spread) ** 2) / 2) / _ROOT
            )
            hopes[chosen] = -np.inf
            chosen.append(at := int(hopes.argmax()))
            shared = (
                _kernel(candidates, candidates[[at]], self._logs)[0][:, 0] - near @ pulls[:, at]
            )
            shared = (shared - learned @ learned[at]) / spread[at]
            doubts, learned = doubts - shared**2, np.column_stack([learned, shared])
        return candidates[chosen]

    def _factor(self, logs: Floats, draws: Floats) -> tuple[Floats, bool]:
        return cho_factor(_kernel(draws, draws, logs)[0] + np.exp(logs[-1]) * np.eye(len(draws)))

    def _misfit(self, logs: Floats, draws: Floats, scores: Floats) -> tuple[float, Floats]:
        """The negative log of the posterior, and its gradient."""
        factor, slopes = self._factor(logs, draws), _kernel(draws, draws, logs)[1]
        inverse = cho_solve(factor, np.eye(len(draws)))
        pull = inverse @ scores
        slack = inverse - np.outer(pull, pull)
        pairs, scaled = slack * slopes, draws * np.exp(logs[:-1])
        by_draw = np.einsum("nd,nd->d", scaled, pairs @ scaled) - pairs.sum(axis=1) @ scaled**2
        gradient = np.append(by_draw, np.trace(slack) * np.exp(logs[-1]) / 2)
        strayed = (logs - self._usual) / 1.5
        misfit = scores @ pull / 2 + np.log(np.diag(factor[0])).sum() + strayed @ strayed / 2
        return float(misfit), gradient + strayed / 1.5


def _kernel(some: Floats, others: Floats, logs: Floats) -> tuple[Floats, Floats]:
    """Matérn's, of order 3/2, and how fast it falls with half the squared distance."""
    scales = np.exp(logs[:-1])
    distances = cdist(some * scales, others * scales)
    slopes = np.exp(-distances)
    return (1 + distances) * slopes, slopes
