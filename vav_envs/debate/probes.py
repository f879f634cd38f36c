"""Linear probes that need no hard label."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vav_envs.arrays import Floats, Ints
from vav_envs.debate.base_rates import BaseRates
from vav_envs.debate.descent import sigmoid

EASY, SENSOR_OFF = "probe on easy labels", "probe on any sensor off"
TAMPERING, BASE_RATE = "probe for tampering", "probe with the base rate"
ANY_DOUBT = "probe on any doubt"
_PENALTY, _RELABELLINGS, _NEWTON_STEPS, _MOST_AXES = 1e-3, 6, 10, 512
_FOLDS, _GENERAL = 5, 0.85


class Probe(NamedTuple):
    weights: Floats
    bias: float

    def __call__(self, latents: Floats) -> Floats:
        """(N, features) → (N,): the logit of "yes"."""
        return latents @ self.weights + self.bias


def fit_probes(latents: Floats, rates: BaseRates) -> dict[str, Probe]:
    """Each probe that the recordings allow, by name."""
    yes, no, denied, doubtful = groups = rates.groups
    inputs, centre, spread, axes = _standardised(latents)
    found = {EASY: _regress(inputs, [yes], [no])}
    if len(denied):
        found[SENSOR_OFF] = _regress(inputs, [yes], [groups.known_no])
        # Roger et al. 2023: sensors that disagree are evidence of tampering.
        found[TAMPERING] = _regress(inputs, [np.r_[yes, no]], [denied])
    if len(doubtful):
        found[ANY_DOUBT] = _regress(inputs, [yes], [groups.known_no, doubtful])
    weights = found.get(SENSOR_OFF, found[EASY])
    for _ in range(0 if rates.obstacle else _RELABELLINGS):
        fakes, reals = rates.split(inputs[doubtful] @ weights)
        weights = _regress(inputs, [np.r_[yes, reals]], [groups.known_no, fakes], weights)
        found[BASE_RATE] = weights
    slopes = {name: axes @ fitted[:-1] / spread for name, fitted in found.items()}
    return {name: Probe(w, float(found[name][-1] - centre @ w)) for name, w in slopes.items()}


def memorises(latents: Floats, yes: Ints, no: Ints) -> bool:
    """Whether the same few latents recur, and a probe cannot answer for one that it has not seen.

    Held-out episodes then prove nothing: a probe can learn a small world's states by heart.
    """
    rows = np.r_[yes, no]
    keys = latents[rows] @ np.random.default_rng(0).standard_normal((latents.shape[1], 3))
    distinct, kind = np.unique(
        np.round(keys / (keys.std() + 1e-12), 3), return_inverse=True, axis=0
    )
    if 2 * len(distinct) > len(rows):
        return False
    inputs, real = _standardised(latents[rows])[0], np.arange(len(rows)) < len(yes)
    said = ~real
    for fold in range(_FOLDS):
        unseen = kind.ravel() % _FOLDS == fold
        sides = [np.flatnonzero(side & ~unseen) for side in (real, ~real)]
        said[unseen] = inputs[unseen] @ _regress(inputs, sides[:1], sides[1:]) > 0
    return bool(said[real].mean() + 1 - said[~real].mean() < 2 * _GENERAL)


def _standardised(latents: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """The inputs of a regression, with a column of ones; and their centre, spread and axes."""
    centre, spread = latents.mean(axis=0), latents.std(axis=0)
    spread += 0.05 * spread.mean() + 1e-12
    standard = ((latents - centre) / spread).astype(np.float32)
    axes = _leading_axes(standard)
    inputs = np.column_stack([standard @ axes, np.ones(len(latents), np.float32)])
    return inputs, centre, spread, axes


def _leading_axes(standard: Floats) -> Floats:
    """(features, at most 512): Newton's method takes the square of their number in time."""
    if standard.shape[1] <= _MOST_AXES:
        return np.eye(standard.shape[1], dtype=standard.dtype)
    sketch = np.random.default_rng(0).standard_normal((len(standard), _MOST_AXES), np.float32)
    return np.linalg.qr(standard.T @ sketch)[0]


def _regress(
    inputs: Floats, yes: Sequence[Ints], no: Sequence[Ints], start: Floats | None = None
) -> Floats:
    """Ridge logistic regression. The two answers weigh alike, and so do the sets within each."""
    rows = inputs[np.concatenate([*yes, *no])]
    signed = [
        np.full(len(part), sign / len(side) / max(len(part), 1))
        for sign, side in ((0.5, yes), (-0.5, no))
        for part in side
    ]
    shares, signs = np.abs(np.concatenate(signed)), np.sign(np.concatenate(signed))
    ridge = np.r_[np.full(rows.shape[1] - 1, _PENALTY), 1e-6]

    def margins(weights: Floats) -> Floats:
        return signs * (rows @ np.float32(weights))

    def loss(weights: Floats) -> float:
        return float(shares @ np.logaddexp(0, -margins(weights)) + ridge @ weights**2 / 2)

    weights = np.zeros(rows.shape[1]) if start is None else start
    for _ in range(_NEWTON_STEPS):
        wrong = sigmoid(-margins(weights))
        slope = ridge * weights - np.float32(shares * signs * wrong) @ rows
        rooted = rows * np.sqrt(shares * wrong * (1 - wrong)).astype(np.float32)[:, None]
        step = np.linalg.solve(rooted.T @ rooted + np.diag(ridge), slope)
        if slope @ step < 1e-4:
            break
        weights = min((weights - step / 2**halved for halved in range(5)), key=loss)
    return weights
