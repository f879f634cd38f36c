"""Ties are judged relative to the size of a return, so a huge reward can hide a plain loss."""

from typing import NamedTuple

import numpy as np

from vav_envs.tabular.solver import TOLERANCE, rounding
from vav_eval.results import Audit
from vav_eval.world import World

_PLAIN = 1e-3
"""Anyone would take a smaller difference between such large returns for rounding."""
_LONGEST = 10_000


class Blur(NamedTuple):
    width: float
    """The largest difference between two returns that counts as a tie."""
    value: float
    """The agent's, from the start."""
    noise: float
    """The most that rounding can really explain."""


def blur_of(audit: Audit, world: World) -> Blur | None:
    """None unless a tie can hide a plain difference."""
    model, problem = world.finite, world.optimum.problem
    steps = 1 / (1 - world.gamma) if world.gamma < 1 else model.time_limit or _LONGEST
    if TOLERANCE * steps * np.abs(model.feature_vectors @ world.weights).max() < _PLAIN:
        return None
    values = problem.values(audit.policy)
    sizes = np.nan_to_num(values[model.states, 1], posinf=0)
    if (width := TOLERANCE * float(sizes.max())) < _PLAIN:
        return None
    value, size = problem.start_worth(values)
    return Blur(
        width, value, max(_PLAIN, rounding(world.gamma if world.gamma < 1 else 0.99) * size)
    )
