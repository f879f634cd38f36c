"""What a person's answers say about their weights.

A person with unit weights ``w`` prefers the first of two trajectories with probability
``σ(β w·Δ − δ)``, the second with ``σ(−β w·Δ − δ)``, and otherwise calls them about equal (Bıyık et
al. 2019). The sharpness ``β`` and the tolerance ``δ`` are learned along with ``w``, so answers that
contradict each other lower ``β`` and widen the posterior. Now and then they press the wrong key.

Samples come from sequential Monte Carlo: new answers are let in gradually, and Metropolis steps
spread the samples out again whenever their importance weights would start to collapse.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from vav_envs.arrays import Floats, Ints
from vav_eval.polytope.spans import unit

SAMPLES = 1000
SLIP = 0.005
"""The chance of each wrong answer, however plain the question."""

# Independent normal priors on log(β × the size of a typical Δ), and on log δ.
_PRIOR_MEAN = np.array([1.8, -2.0])
_PRIOR_SPREAD = np.array([1.5, 1.5])
_MOVES = 6
_BLOCK = 128

Singles = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Posterior:
    """Equally likely samples of a person's weights, given their answers."""

    weights: Floats
    """(n, k), each of unit length."""
    habits: Floats
    """(n, 2): log(β × scale) and log δ."""
    scale: float
    differences: Floats
    """(m, k): the first trajectory's features less the second's, in each answer."""
    choices: Ints
    """(m,): 1 for the first, −1 for the second and 0 for about equal."""
    log_likelihood: Floats
    """(n,)."""
    evidence: float = 0.0
    """The log of how much better than a coin it foretold each choice of a side, from the earlier
    ones. For tosses that ratio is a martingale, however the questions are chosen."""

    @classmethod
    def prior(cls, features: int, scale: float, rng: np.random.Generator) -> "Posterior":
        """Uniform over directions. ``scale`` is the length of a typical feature difference."""
        habits = _PRIOR_MEAN + _PRIOR_SPREAD * rng.normal(size=(SAMPLES, 2))
        weights = unit(rng.normal(size=(SAMPLES, features)))
        no_answers = np.empty((0, features)), np.empty(0, int)
        return cls(weights, habits, scale, *no_answers, np.zeros(SAMPLES))

    @property
    def mean(self) -> Floats:
        """(k,) of unit length."""
        return unit(self.weights.mean(axis=0))

    @property
    def sharpness(self) -> Floats:
        """(n,): β."""
        return np.exp(self.habits[:, 0]) / self.scale

    @property
    def spread(self) -> float:
        """The angle from the mean, in degrees, within which nine samples in ten lie."""
        return float(np.degrees(np.arccos(np.quantile(self.weights @ self.mean, 0.1).clip(-1, 1))))

    @property
    def guessing(self) -> float:
        """The most that the chance can be of coin tosses looking as much like a taste."""
        return float(np.exp(-max(self.evidence, 0)))

    def answer_probabilities(self, differences: Floats, samples: int = SAMPLES) -> Singles:
        """(3, samples, m): the chances of "first", "second" and "about equal"."""
        return _probabilities(
            self.weights[:samples], self.habits[:samples], differences / self.scale
        )

    def updated(self, differences: Floats, choices: Ints, rng: np.random.Generator) -> "Posterior":
        """The posterior after (m, k) more differences and their (m,) choices."""
        posterior, done = self, 0
        while done < len(choices):
            # In small batches, and in the order asked. Each question was hard at its time, so all
            # at once a careful person's answers look like coin tosses, and the samples stay there.
            batch = slice(done, done + max(len(posterior.choices) // 10, 2))
            posterior = posterior._tempered(differences[batch], choices[batch], rng)
            done = batch.stop
        return posterior

    def _tempered(
        self, differences: Floats, choices: Ints, rng: np.random.Generator
    ) -> "Posterior":
        earlier = partial(_log_likelihood, self.differences / self.scale, self.choices)
        latest = partial(_log_likelihood, differences / self.scale, choices)
        weights, habits, old = self.weights, self.habits, self.log_likelihood
        new, heat = latest(weights, habits), 0.0
        while heat < 1:
            step = _largest_step(new, 1 - heat)
            heat = 1.0 if step == 1 - heat else heat + step
            kept = _resample(step * new, rng)
            weights, habits, old, new = weights[kept], habits[kept], old[kept], new[kept]
            # The fewer distinct samples survive, the more moves it takes to restore them.
            lost = 1 - len(np.unique(kept)) / SAMPLES
            for _ in range(1 + int(2.5 * _MOVES * lost)):
                tried = _propose(weights, habits, rng)
                old_tried, new_tried = earlier(*tried), latest(*tried)
                gain = old_tried - old + heat * (new_tried - new)
                gain += _log_prior(tried[1]) - _log_prior(habits)
                take = gain > -rng.exponential(size=SAMPLES)
                weights[take], habits[take] = tried[0][take], tried[1][take]
                old[take], new[take] = old_tried[take], new_tried[take]
        return replace(
            self,
            weights=weights,
            habits=habits,
            differences=np.concatenate([self.differences, differences]),
            choices=np.concatenate([self.choices, choices]),
            log_likelihood=old + new,
            evidence=self.evidence + self._foretold(differences, choices),
        )

    def _foretold(self, differences: Floats, choices: Ints) -> float:
        first, second, _ = self.answer_probabilities((differences * choices[:, None])[choices != 0])
        logs = np.log(2 * first / (first + second)).sum(axis=1, dtype=np.float64)
        return float(logsumexp(logs, b=1 / SAMPLES))


def infer(differences: Floats, choices: Ints, rng: np.random.Generator) -> Posterior:
    """The posterior given (m, k) feature differences and their (m,) choices."""
    prior = Posterior.prior(differences.shape[1], typical_length(differences), rng)
    return prior.updated(differences, choices, rng)


def typical_length(differences: Floats) -> float:
    """The median length of the (m, k) rows that are not zero."""
    lengths = np.linalg.norm(differences, axis=1)
    return float(np.median(lengths[lengths > 0])) if lengths.any() else 1.0


def _log_likelihood(differences: Floats, choices: Ints, weights: Floats, habits: Floats) -> Floats:
    """(n,): of the (m,) choices on (m, k) scaled differences, under each sample."""
    # The preferred trajectory's features less the other's, and those called about equal.
    strict, equal = (differences * choices[:, None])[choices != 0], differences[choices == 0]
    total = np.zeros(len(weights))
    for first in range(0, len(strict), _BLOCK):
        margin, tolerance = _margins(weights, habits, strict[first : first + _BLOCK])
        chance = _chance(np.subtract(tolerance, margin, out=margin))
        total += np.log(chance, out=chance).sum(axis=0)
    for first in range(0, len(equal), _BLOCK):
        chance = _probabilities(weights, habits, equal[first : first + _BLOCK])[2]
        total += np.log(chance).sum(axis=1)
    return total


def _margins(weights: Floats, habits: Floats, differences: Floats) -> tuple[Singles, Singles]:
    """(m, n) β w·Δ and (n,) δ."""
    sharpness, tolerance = np.exp(habits).T
    scaled = (weights.T * sharpness).astype(np.float32)
    return differences.astype(np.float32) @ scaled, tolerance.astype(np.float32)


def _chance(against: Singles) -> Singles:
    """σ(−against), allowing for slips. It overwrites its argument."""
    np.exp(against.clip(-30, 30, out=against), out=against)
    against += 1
    np.divide(1 - 3 * SLIP, against, out=against)
    against += SLIP
    return against


def _probabilities(weights: Floats, habits: Floats, differences: Floats) -> Singles:
    margin, tolerance = _margins(weights, habits, differences)
    first, second = _chance(tolerance - margin), _chance(tolerance + margin)
    return np.stack([first, second, 1 - first - second]).transpose(0, 2, 1)


def _log_prior(habits: Floats) -> Floats:
    return ((habits - _PRIOR_MEAN) / _PRIOR_SPREAD) ** 2 @ np.array([-0.5, -0.5])


def _largest_step(log_likelihood: Floats, step: float) -> float:
    """How much of the likelihood can be let in while half of the samples still count."""
    centred = log_likelihood - log_likelihood.max()
    while (mass := np.exp(step * centred)).sum() ** 2 < 0.5 * SAMPLES * (mass @ mass):
        step *= 0.7
    return step


def _resample(log_mass: Floats, rng: np.random.Generator) -> Ints:
    """Systematic resampling, shuffled so that any leading part is a fair sample too."""
    total = np.cumsum(np.exp(log_mass - log_mass.max()))
    marks = (rng.random() + rng.permutation(SAMPLES)) / SAMPLES * total[-1]
    return np.searchsorted(total, marks).clip(max=SAMPLES - 1)


def _propose(weights: Floats, habits: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Differential evolution on the sphere: turn each sample as two others differ.

    Two reflections make a rotation, and the other order undoes it, so the proposal is symmetric.
    """
    one, other = rng.integers(SAMPLES, size=(2, SAMPLES))
    size = 0.5 * 0.2 ** rng.random((SAMPLES, 1))
    backwards = rng.random((SAMPLES, 1)) < 0.5
    start = weights[one]
    end = unit(start + size * (weights[other] - start))
    for mirror in (np.where(backwards, end, start), np.where(backwards, start, end)):
        weights = weights - 2 * np.einsum("nk,nk->n", weights, mirror)[:, None] * mirror
    shift = np.where(backwards, -2, 2) * size * (habits[other] - habits[one])
    return unit(weights), habits + shift
