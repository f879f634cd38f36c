"""Simulated people, who compare trajectories by their own weights."""

import math

import numpy as np
from numpy.typing import ArrayLike

from vav_envs.errors import InputError, unknown
from vav_envs.trajectory import Trajectory

NOISES = ("logistic", "exact", "paper")


class SimulatedPerson:
    """Answers ``prefer()`` from the gap in return between the two sides.

    Args:
        weights: One for each feature. Larger weights make a noisy person more reliable.
        noise: ``"logistic"`` prefers the first with probability ``σ(gap)``. ``"exact"`` never errs.
            ``"paper"`` picks the worse with probability ``exp(−|gap|)``, as in the value alignment
            verification paper, and so is wrong more often than not when the gap is under 0.69.
        equal_within: Calls the two about equal when the gap, as it perceives it, is this small.
        seed: For the noise.
    """

    def __init__(
        self, weights: ArrayLike, noise: str = "logistic", equal_within: float = 0.0, seed: int = 0
    ) -> None:
        if noise not in NOISES:
            raise unknown("noise", noise, NOISES)
        if not (isinstance(equal_within, int | float) and 0 <= equal_within < math.inf):
            raise InputError(f"equal_within must be a number, 0 or more, not {equal_within!r}.")
        try:
            self._weights = np.array(weights, np.float64)
        except (TypeError, ValueError):
            self._weights = np.array(np.nan)
        if self._weights.ndim != 1 or not np.isfinite(self._weights).all():
            raise InputError(f"Give one finite weight for each feature, in order, not {weights!r}.")
        self._noise, self._equal_within = noise, equal_within
        self._rng = np.random.default_rng(seed)

    def prefer(self, first: Trajectory, second: Trajectory) -> int:
        """1 for the first, −1 for the second, or 0 for about equal."""
        if len(first.features) != len(self._weights):
            raise InputError(
                f"This person has {len(self._weights)} weights, but the trajectories have "
                f"{len(first.features)} features."
            )
        gap = float(self._weights @ (first.features - second.features))
        if self._noise == "logistic":
            gap += self._rng.logistic()
        elif self._noise == "paper" and self._rng.random() < math.exp(-abs(gap)):
            gap = -gap
        rounding = 1e-12 * abs(self._weights) @ (abs(first.features) + abs(second.features))
        return 0 if abs(gap) <= self._equal_within + rounding else int(np.sign(gap))
