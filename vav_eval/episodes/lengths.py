"""How long an episode may run."""

import math

from vav_envs.layers import time_limit
from vav_eval.world import World

LONGEST_EPISODE = 10_000
_NEGLIGIBLE = 1e-5


def step_limit(world: World) -> int | None:
    """The most steps that a real episode can have, if that is known."""
    limits = (
        world.horizon,
        world.model and world.model.time_limit,
        world.env and time_limit(world.env),
    )
    return min((limit for limit in limits if isinstance(limit, int)), default=None)


def longest_episode(world: World) -> int:
    """The steps after which we end an episode: by then γ has left next to nothing of the rest."""
    if (world.model is None or world.gamma == 1) and (limit := step_limit(world)):
        return limit
    if world.gamma == 1:
        return LONGEST_EPISODE
    fades = math.ceil(math.log(_NEGLIGIBLE) / math.log(world.gamma)) if world.gamma else 1
    return min(fades, LONGEST_EPISODE)
