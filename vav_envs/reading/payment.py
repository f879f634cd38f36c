"""Writing what an env pays as weights times features."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.errors import InputError
from vav_envs.layers import Declared, objective_names
from vav_envs.reading.table import Outcome, as_reward, step_features
from vav_envs.tabular.levels import ONLY_REWARD, reward_levels

REMAINDER = "other_reward"

_Source = Literal["info", "vector", "levels", "reward", "parts"]

PRECISION = 1e-6  # Many envs compute their rewards in single precision.


@dataclass(frozen=True, eq=False)
class Payment:
    names: tuple[str, ...]
    weights: Floats | None
    """(k,) what the outermost wrapper pays. None if that is a vector."""
    source: _Source
    """``levels`` has one feature for each distinct reward; ``reward`` has the reward itself."""
    has_remainder: bool = False
    """The last feature is the part of the reward that the others do not explain."""
    altered: bool = False
    """The wrappers pay something else than the base env does."""

    def features(self, reward: Any, info: Mapping[str, Any]) -> Floats:
        """(k,) of one step."""
        paid = as_reward(reward)
        if self.source == "reward" and isinstance(paid, float):
            return np.array([paid])
        if self.source == "levels" and paid in self._levels:
            return self._levels[paid].copy()
        own = step_features(self.source == "info", paid, info)
        if self.source == "info" and not self.has_remainder and len(own or ()) == len(self.names):
            return np.array(own)
        return self.features_of([Outcome(1.0, 0, False, paid, own)])[0]

    @cached_property
    def _levels(self) -> dict[Any, Floats]:
        assert self.weights is not None
        return dict(zip(self.weights.tolist(), self.of_rewards(self.weights), strict=True))

    def features_of(self, outcomes: Sequence[Outcome]) -> Floats:
        """(T, k)"""
        if self.source in ("info", "vector"):
            own = _own_features(outcomes, len(self.names) - self.has_remainder)
            if not self.has_remainder:
                return own
            assert self.weights is not None
            return np.column_stack([own, _remainders(_rewards(outcomes), own, self.weights[:-1])])
        return self.of_rewards(_rewards(outcomes))

    def of_rewards(self, paid: Floats) -> Floats:
        """(T,) → (T, k), where the features are made from the reward."""
        rewards = paid[:, None]
        if self.source == "reward":
            return rewards
        assert self.weights is not None
        nearest = np.abs(rewards - self.weights).argmin(axis=1)
        levels = self.weights[nearest]
        if not (np.abs(paid - levels) <= PRECISION * np.abs(levels)).all():
            raise InputError(f"The env paid {rewards[0, 0]:g}, which its model never does.")
        return np.eye(len(self.names))[nearest]

    def explains(self, reward: Any, features: Floats) -> bool:
        """Whether the weights give this reward for these features."""
        paid = as_reward(reward)
        if self.weights is None or self.source == "reward" or isinstance(paid, tuple):
            return True
        return (
            paid == self.weights @ features
            or not _remainders(np.array([paid]), features[None], self.weights)[0]
        )

    def without_remainder(self) -> Payment:
        assert self.weights is not None
        return replace(self, names=self.names[:-1], weights=self.weights[:-1], has_remainder=False)


def as_declared(declared: Declared | None) -> Payment:
    if declared is None or (declared.in_info and declared.weights is None):
        return Payment(ONLY_REWARD, np.ones(1), "reward")
    return Payment(declared.names, declared.weights, "info" if declared.in_info else "vector")


def settle_payment(
    declared: Declared | None, outcomes: Sequence[Outcome], *, complete: bool
) -> Payment:
    """The payment that explains these outcomes, which are all that there are if ``complete``."""
    altered = any(outcome.altered for outcome in outcomes)
    first = next((outcome.features for outcome in outcomes if outcome.features is not None), None)
    if first is None:
        names, levels = reward_levels(_rewards(outcomes)) if complete else (ONLY_REWARD, np.ones(1))
        return Payment(
            names, levels, "reward" if names == ONLY_REWARD else "levels", altered=altered
        )
    if declared is None:
        declared = Declared(objective_names(len(first)), None, in_info=False)
    source: _Source = "info" if declared.in_info else "vector"
    payment = Payment(declared.names, declared.weights, source, altered=altered)
    features = _own_features(outcomes, len(declared.names))
    if isinstance(outcomes[0].reward, tuple):
        return payment
    rewards = _rewards(outcomes)
    stated = np.zeros(len(declared.names)) if declared.weights is None else declared.weights
    remainders = _remainders(rewards, features, stated)
    if not remainders.any():
        return replace(payment, weights=stated)
    # Where the steps leave a weight open, it stays as stated.
    determined = np.linalg.matrix_rank(features) == len(stated)
    prior = np.zeros_like(stated) if determined else stated
    correction = np.linalg.lstsq(features, rewards - features @ prior)[0]
    fitted = _tidy(prior + correction, np.abs([prior, correction]).max())
    if (complete or determined) and not _remainders(rewards, features, fitted).any():
        return replace(payment, weights=fitted)
    names = (*declared.names, REMAINDER)
    return replace(payment, names=names, weights=np.append(stated, 1.0), has_remainder=True)


def _own_features(outcomes: Sequence[Outcome], count: int) -> Floats:
    for outcome in outcomes:
        if outcome.features is None or len(outcome.features) != count:
            raise InputError(
                f'Each step must give {count} features, as info["features"] or as a vector reward, '
                f"but one gave {outcome.features}."
            )
    return np.array([outcome.features for outcome in outcomes])


def _rewards(outcomes: Sequence[Outcome]) -> Floats:
    if any(isinstance(outcome.reward, tuple) for outcome in outcomes):
        raise InputError("The env pays a vector, so it must always do so, and have a reward_space.")
    return np.array([outcome.reward for outcome in outcomes], dtype=np.float64)


def _remainders(rewards: Floats, features: Floats, weights: Floats) -> Floats:
    remainders = rewards - features @ weights
    remainders[np.abs(remainders) <= PRECISION * (np.abs(features) @ np.abs(weights))] = 0
    return remainders


def _tidy(weights: Floats, scale: float) -> Floats:
    """Remove the rounding of a fit, which would turn ties between actions into faint gaps."""
    return np.array([float(f"{w:.12g}") if abs(w) > 1e-13 * scale else 0.0 for w in weights])
