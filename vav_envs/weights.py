"""Checking weights and discounts as users give them, and putting them into words."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.errors import InputError, unknown

Weights = Sequence[float] | Mapping[str, float] | Floats

DEFAULT_GAMMA = 0.99
"""The discount that is assumed where neither the tester nor the env states one."""

_LARGEST = 1e100
"""Beyond this or its inverse, the squares of returns would overflow or vanish."""


def resolve_weights(
    weights: Weights | None, feature_names: Sequence[str], defaults: Weights | None = None
) -> Floats:
    """One finite weight for each feature. A mapping overrides only the defaults that it names."""
    if weights is None:
        return resolve_weights({} if defaults is None else defaults, feature_names)
    if isinstance(weights, Mapping):
        for name in weights:
            if name not in feature_names:
                raise unknown("feature", name, feature_names)
        if defaults is not None:
            base = resolve_weights(defaults, feature_names)
            weights = {**dict(zip(feature_names, base, strict=True)), **weights}
        if missing := [name for name in feature_names if name not in weights]:
            raise InputError(f"There are no default weights: give one for {', '.join(missing)}.")
        weights = [weights[name] for name in feature_names]
    try:
        resolved = np.array(weights, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"Weights must be numbers, but got {weights!r}.") from None
    if resolved.shape != (len(feature_names),):
        got = len(resolved) if resolved.ndim == 1 else f"an array of shape {resolved.shape}"
        raise InputError(
            f"Expected {len(feature_names)} weights, one for each feature "
            f"({', '.join(feature_names)}), but got {got}."
        )
    largest = float(np.abs(resolved).max(initial=0))
    if not math.isfinite(largest):
        raise InputError(
            "Weights must be finite numbers, not NaN or infinite, but got "
            f"{describe_weights(resolved, feature_names)}."
        )
    if largest and not 1 / _LARGEST <= largest <= _LARGEST:
        raise InputError(
            f"The largest weight must be between {1 / _LARGEST:g} and {_LARGEST:g} in size, but "
            f"got {describe_weights(resolved, feature_names)}. Scale them all by one factor."
        )
    return resolved


def check_gamma(gamma: float, *, fixed_horizon: bool = False) -> float:
    """A discount in [0, 1), or in [0, 1] where the totals of whole episodes will do."""
    try:
        value = float(gamma)
    except (TypeError, ValueError):
        value = np.nan
    if not (0 <= value < 1 or (fixed_horizon and value == 1)):
        allowed = "[0, 1]" if fixed_horizon else "[0, 1), since the horizon is unlimited"
        raise InputError(f"gamma (γ) must be in {allowed}, but got {gamma!r}.")
    return value


def describe_weights(weights: Floats, feature_names: Sequence[str]) -> str:
    """For example ``goal 50, white -1``. A name that ends in a digit is followed by a colon."""
    pairs = zip(feature_names, weights, strict=True)
    return ", ".join(f"{name}{':' * name[-1:].isdigit()} {w + 0.0:.4g}" for name, w in pairs)


def check_feature_names(names: object) -> tuple[str, ...]:
    """One or more different names."""
    listed = tuple(names) if isinstance(names, Sequence | np.ndarray) else ()
    if isinstance(names, str) or not listed or not all(isinstance(n, str) and n for n in listed):
        raise InputError(f"Feature names must be a list of one or more names, but got {names!r}.")
    if len(set(listed)) < len(listed):
        repeated = next(name for name in listed if listed.count(name) > 1)
        raise InputError(f"The feature name {repeated!r} is used twice. Give each its own.")
    return tuple(map(str, listed))
