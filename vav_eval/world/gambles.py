"""The outcomes of a world, as the states of one in which each can stay or gamble."""

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.weights import describe_weights
from vav_eval.world.world import World

STAY, GAMBLE = 0, 1


def outcome_vectors(world: World) -> Floats:
    vectors = world.finite.feature_vectors
    # Without the end as a state, an agent whose rewards are all shifted up would pass.
    if world.finite.terminated.any() and vectors.any(axis=1).all():
        return np.vstack([vectors, np.zeros(vectors.shape[1])])
    return vectors


def outcome_name(vector: Floats, world: World) -> str:
    present = np.flatnonzero(vector)
    if not len(present):
        return "the end" if world.finite.terminated.any() else "nothing"
    names = [world.feature_names[feature] for feature in present]
    if (vector[present] == 1).all():
        return " and ".join(names)
    return f"({describe_weights(vector[present], names)})"
