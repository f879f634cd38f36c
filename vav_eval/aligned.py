"""The polytope of an env."""

from typing import Any

from vav_envs.weights import Weights
from vav_eval.polytope.polytope import Polytope
from vav_eval.world import open_world


def aligned_polytope(
    env: Any, *, weights: Weights | None = None, gamma: float | None = None
) -> Polytope:
    """The rewards whose optimal actions in a finite env are all the tester's too.

    The arguments are those of ``verify``.
    """
    return open_world(env, weights, gamma).polytope
