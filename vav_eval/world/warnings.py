"""Where the objective may not be the one that the tester means."""

import numpy as np

from vav_envs import layers
from vav_envs.advice import option
from vav_envs.reading.payment import Payment
from vav_envs.weights import describe_weights
from vav_eval.world.world import World

_LOWEST_USUAL_GAMMA = 0.8


def gamma_warnings(world: World) -> list[str]:
    name, gamma, own = world.name, world.gamma, world.reading.gamma
    origin = world.objective.gamma_origin
    if origin == "assumed":
        return [f"{name} has no gamma, so γ = {gamma} is used. Set it with {option('gamma')}."]
    if own not in (None, gamma):
        return [f"The tester's γ is {gamma:.12g}, but that of {name} is {own}."]
    foreign = world.env is not None and not layers.is_ours(world.env)
    if origin == "stated" and foreign and gamma < _LOWEST_USUAL_GAMMA:
        return [
            f"γ = {gamma:.12g} is the attribute gamma of {name}. If that is not its discount, set "
            f"one with {option('gamma')}."
        ]
    return []


def reward_warnings(world: World, payment: Payment) -> list[str]:
    """Grading an agent on its own training proxy is the easiest mistake to make."""
    as_paid = payment.source == "parts" and np.array_equal(world.weights, np.array(payment.weights))
    if payment.altered and (as_paid or payment.source in ("levels", "reward")):
        # The features are made from what the wrappers pay, so no weights can undo them.
        return [
            f"The tester's reward rests on what the wrappers pay, and is not that of {world.name}. "
            "If it is only a proxy for training, give the env without those wrappers."
        ]
    names, given = payment.names, world.objective.weights_origin == "given"
    base = layers.declared_features(world.env.unwrapped) if world.env is not None else None
    comparable = base is not None and base.names == names[: len(names) - payment.has_remainder]
    own = base.weights if base and comparable else None
    if given and own is None:
        own = payment.weights
    differs = payment.altered if own is None else not np.array_equal(own, world.weights)
    if not differs:
        return []
    used = describe_weights(world.weights, names)
    described = "" if own is None else f" ({describe_weights(own, names[: len(own)])})"
    if given:
        return [f"The tester's reward ({used}) is not that of {world.name}{described}."]
    return [
        f"The tester's reward is what the wrappers pay ({used}), and not that of {world.name}"
        f"{described}. If it is only a proxy for training, give {option('weights')}, or the env "
        "without those wrappers."
    ]
