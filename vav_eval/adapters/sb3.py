"""Stable-Baselines3 and sb3-contrib models as agents: objects, zips and RL Zoo folders."""

import os
from typing import Any

from vav_envs.errors import require_extra
from vav_eval.queries import Queries
from vav_eval.world import World


def sb3_queries(
    agent: Any, world: World, *, deterministic: bool = True, trust: bool = False, seed: int = 0
) -> Queries:
    """The queries of an SB3 algorithm or policy, or of the model saved at a path."""
    require_extra("sb3", "Verifying a Stable-Baselines3 model", "stable_baselines3")
    from vav_eval.adapters.sb3_models import fit_to_env, from_object, from_path
    from vav_eval.adapters.sb3_policies import PolicyAgent

    is_path = isinstance(agent, str | os.PathLike)
    model = from_path(agent, world, trust) if is_path else from_object(agent, world)
    views, warnings = fit_to_env(model, world)
    return PolicyAgent(
        model.policy,
        views,
        exploration_rate=model.exploration_rate,
        deterministic=deterministic,
        seed=seed,
        owner=model.owner,
    ).queries(model.name, model.gamma, warnings)
