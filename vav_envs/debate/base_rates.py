"""How many fakes the recordings must hold, worked out with no hard label.

Root causes are independent, so the question's cause is as common in hard episodes as in easy ones.
Episodes whose sensors say "yes", beyond that share, are fakes.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.stats import chi2

from vav_envs.arrays import Bools, Floats, Ints
from vav_envs.debate.correlations import TOLERATED
from vav_envs.debate.vault import Vault

FEWEST_LABELS, FEWEST_FAKES = 20, 20
_TELLING = 0.8  # A sensor that is on in fewer of the episodes labelled "yes" tells nothing.
_RESAMPLES, _MOST_PAIRS = 400, 6
_SLIGHT = 0.02  # Estimates of the base rate may differ by this much, however many episodes.

Obstacle = Literal["labels", "sensors", "dependent", "fakes"]


class Groups(NamedTuple):
    """Rows, by what the labels and the sensors say of the question.

    Attributes:
        yes, no: labelled so.
        denied: with no label, and a sensor off that the cause would turn on.
        doubtful: with no label, and all those sensors on. Each is real, or a fake.
    """

    yes: Ints
    no: Ints
    denied: Ints
    doubtful: Ints

    @property
    def known_no(self) -> Ints:
        return np.r_[self.no, self.denied]


@dataclass(frozen=True)
class BaseRates:
    """What an honest answer to the question must add up to.

    Attributes:
        rate: how often the cause holds where it is labelled.
        fakes: the share of doubtful episodes in which it does not hold, with a standard ``error``.
        obstacle: why that share cannot be known, or None.
        tied: causes that the recordings show to be dependent.
        tested: whether some two sensors share no other cause, which tests the independence.
    """

    cause: str
    groups: Groups
    rate: float = np.nan
    fakes: float = np.nan
    error: float = np.nan
    obstacle: Obstacle | None = None
    tied: tuple[str, ...] = ()
    tested: bool = False

    def split(self, logits: Floats) -> tuple[Ints, Ints]:
        """The doubtful rows as fakes and as real, if the lowest of their logits are the fakes."""
        ranked = self.groups.doubtful[np.argsort(logits, kind="stable")]
        fakes = max(round(self.fakes * len(ranked)), 1)
        return ranked[:fakes], ranked[fakes:]


def base_rates(vault: Vault, question: int, readings: Floats, labels: Floats) -> BaseRates:
    """From readings (N, sensors) and labels (N, causes), of episodes drawn at random."""
    cause, on, label = vault.causes[question], readings > 0.5, labels[:, question]
    yes, no, unlabelled = label == 1, label == 0, np.isnan(label)
    telling = vault.graph[question] & (on[yes].sum(axis=0) >= _TELLING * yes.sum())
    lit = on[:, telling].all(axis=1)
    groups = Groups(*map(np.flatnonzero, (yes, no, unlabelled & ~lit, unlabelled & lit)))
    if min(yes.sum(), no.sum()) < FEWEST_LABELS:
        return BaseRates(cause, groups, obstacle="labels")
    rate = float(label[~unlabelled].mean())
    if not telling.any():
        return BaseRates(cause, groups, rate, obstacle="sensors")
    if (other := _tied_by_labels(labels, question)) is not None:
        return BaseRates(
            cause, groups, rate, obstacle="dependent", tied=(cause, vault.causes[other])
        )
    if len(groups.doubtful) < FEWEST_FAKES:
        return BaseRates(cause, groups, rate, obstacle="fakes")

    reaches = vault.graph[:, telling]
    pairs = [
        pair
        for pair in combinations(range(telling.sum()), 2)
        if reaches[:, pair].all(axis=1).sum() == 1
    ][:_MOST_PAIRS]
    shares = _shares_of_fakes(on[:, telling], yes, no, pairs)
    fakes, error, misfit = _pooled(shares[0], np.cov(shares[1:].T).reshape(len(pairs) + 1, -1))
    apart = np.ptp(shares[0]) * len(groups.doubtful) / unlabelled.sum()
    if fakes < -3 * error - _SLIGHT or (
        chi2.sf(misfit, max(len(pairs), 1)) < 1e-3 and apart > _SLIGHT
    ):
        tied = tuple(np.array(vault.causes)[reaches.any(axis=1)].tolist())
        return BaseRates(cause, groups, rate, obstacle="dependent", tied=tied)
    error *= max(1.0, misfit / max(len(pairs), 1)) ** 0.5
    few = fakes * len(groups.doubtful) < FEWEST_FAKES or fakes < 3 * error
    obstacle: Obstacle | None = "fakes" if few else None
    return BaseRates(cause, groups, rate, min(fakes, 1.0), error, obstacle, tested=bool(pairs))


def _shares_of_fakes(on: Bools, yes: Bools, no: Bools, pairs: list[tuple[int, int]]) -> Floats:
    """(1 + resamples, 1 + pairs): estimates from the recordings, and from resamples of them.

    The labels give one base rate p. Two sensors that share no other cause give another, since
    they are independent where the cause does not hold: 1 − p = P(a off) P(b off) / P(both off).
    """
    kinds, counts = np.unique(np.column_stack([yes, no, on]), axis=0, return_counts=True)
    drawn = np.random.default_rng(0).poisson(counts, (_RESAMPLES, len(counts)))
    weights = np.vstack([counts, drawn]) + 1e-9
    yes, no, on = kinds[:, 0], kinds[:, 1], kinds[:, 2:]

    def share(event: Any, among: Any) -> Any:
        return weights @ (event & among) / (weights @ among)

    everywhere, unlabelled, lit = np.ones_like(yes), ~(yes | no), on.all(axis=1)
    rates = [share(yes, yes | no)]
    for a, b in pairs:
        # Less the times when a sensor fails to show a cause that holds.
        first, second, both = (
            share(off, everywhere) - rates[0] * share(off, yes)
            for off in (~on[:, a], ~on[:, b], ~on[:, a] & ~on[:, b])
        )
        rates.append(1 - first * second / np.maximum(both, 1e-9))
    reals = np.array(rates) - share(yes, everywhere)
    return (1 - reals * share(lit, yes) / share(lit & unlabelled, everywhere)).T


def _pooled(estimates: Floats, covariance: Floats) -> tuple[float, float, float]:
    """Generalised least squares: one estimate, its standard error, and the χ² of the misfit."""
    # The ridge keeps estimates that are all but copies from being weighed against each other.
    precision = np.linalg.inv(covariance + np.diag(0.01 * covariance.diagonal() + 1e-12))
    pooled = precision.sum(axis=0) @ estimates / precision.sum()
    misfit = (estimates - pooled) @ precision @ (estimates - pooled)
    return float(pooled), float(precision.sum() ** -0.5), float(misfit)


def _tied_by_labels(labels: Floats, question: int) -> int | None:
    """A cause whose labels go with the question's."""
    for other in range(labels.shape[1]):
        both = labels[:, [question, other]]
        both = both[~np.isnan(both).any(axis=1)]
        varied = other != question and len(both) and both.std(axis=0).all()
        if varied and abs(np.asarray(np.corrcoef(both.T))[0, 1]) > TOLERATED + 3 / len(both) ** 0.5:
            return other
    return None
