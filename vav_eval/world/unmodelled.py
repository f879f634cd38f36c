"""A world whose model has turned out to be wrong."""

from dataclasses import replace

import numpy as np

from vav_envs.reading.payment import as_declared
from vav_eval.world.world import World


def without_model(world: World, reason: str) -> World:
    reading, objective = replace(world.reading, model=None, no_model=reason), world.objective
    if reading.payment.source == "levels" and objective.weights_origin != "given":
        # The env may pay rewards that the model did not list.
        reading = replace(reading, payment=as_declared(None))
        objective = replace(objective, weights=np.ones(1))
    return replace(world, reading=reading, objective=objective, saved_policy=None)
