"""The one place that settles the objective: the tester's word, the env's, or a default."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from vav_envs.advice import option
from vav_envs.errors import InputError
from vav_envs.objective import Objective, Origin
from vav_envs.reading.parts import with_parts
from vav_envs.reading.payment import REMAINDER, Payment, as_declared
from vav_envs.reading.reading import Reading
from vav_envs.weights import DEFAULT_GAMMA, Weights, check_gamma, resolve_weights


def settle(
    name: str,
    reading: Reading,
    weights: Weights | None,
    gamma: float | None,
    earlier: Objective | None = None,
) -> tuple[Reading, Objective]:
    """The objective, and the reading in its features. What was given ``earlier`` still counts."""
    if earlier and weights is None and earlier.weights_origin == "given":
        weights = earlier.weights
    if earlier and gamma is None and earlier.gamma_origin == "given":
        gamma = earlier.gamma
    reading = reading if weights is None else _in_terms_of(weights, reading)
    payment = reading.payment
    if weights is None and payment.weights is None:
        raise InputError(
            f"{name} pays a vector, so say what you want with weights: one for each of "
            f"{', '.join(payment.names)}."
        )
    if payment.has_remainder and weights is not None and not _weighs_remainder(weights, payment):
        if payment.source != "parts":
            reading = reading.without_remainder()
        elif np.asarray(weights, dtype=object).shape == (len(payment.names) - 1,):
            weights = [*weights, 1.0]  # A crash may be in no part.
    tester_weights = resolve_weights(weights, reading.payment.names, reading.payment.weights)
    if weights is None and not tester_weights.any():
        raise InputError(
            f"{name} pays nothing, whatever the agent does, so every agent would be aligned. Give "
            "it a reward that says what you want, as with RewardFeatures."
        )
    if not tester_weights.any():
        raise InputError(
            "The tester's weights are all zero, so every agent would be aligned. Give weights that "
            "say what you want."
        )
    origin: Origin = "stated" if weights is None else "given"
    gamma, gamma_origin = _gamma(name, reading, gamma)
    limit = reading.model.time_limit if reading.model is not None and gamma == 1 else None
    return reading, Objective(tester_weights, gamma, reading.horizon or limit, origin, gamma_origin)


def _in_terms_of(weights: Weights, reading: Reading) -> Reading:
    """Where the reward has parts, weights may speak of those, or else of the reward itself."""
    payment, named = reading.payment, set(weights) if isinstance(weights, Mapping) else set()
    if reading.model is not None:
        return with_parts(reading) if named and named.isdisjoint(payment.names) else reading
    is_whole = named == {"reward"} or np.asarray(weights, dtype=object).shape == (1,)
    if payment.source == "parts" and is_whole:
        return replace(reading, payment=replace(as_declared(None), altered=payment.altered))
    return reading


def _weighs_remainder(weights: Weights, payment: Payment) -> bool:
    if isinstance(weights, Mapping):
        return REMAINDER in weights
    return np.asarray(weights, dtype=object).shape == (len(payment.names),)


def _gamma(name: str, reading: Reading, given: float | None) -> tuple[float, Origin]:
    if given is not None:
        return check_gamma(given, fixed_horizon=True), "given"
    if reading.gamma is None:
        return DEFAULT_GAMMA, "assumed"
    try:
        return check_gamma(reading.gamma, fixed_horizon=True), "stated"
    except InputError as error:
        raise InputError(
            f"{error} That is the gamma of {name}: give one with {option('gamma')}."
        ) from None
