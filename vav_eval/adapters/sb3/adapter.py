"""The queries of an SB3 algorithm or policy, or of the model saved at a path."""

import os
from typing import Any

from vav_envs.errors import require_extra
from vav_envs.layers import ancestry, has_masks
from vav_eval.queries import Asking, Queries
from vav_eval.world import World

_CLASSES = {"stable_baselines3.BaseAlgorithm", "stable_baselines3.BasePolicy"}


def sb3_queries(agent: Any, world: World, asking: Asking) -> Queries | None:
    is_path = isinstance(agent, str | os.PathLike)
    # Told by name, so that SB3 is not imported for other agents.
    if not (is_path or ancestry(agent) & _CLASSES):
        return None
    require_extra("sb3", "Verifying a Stable-Baselines3 model", "stable_baselines3")
    from vav_eval.adapters.sb3.models import fit_to_env, from_object, from_path
    from vav_eval.adapters.sb3.policies import PolicyAgent

    model = from_path(agent, world, asking.trust) if is_path else from_object(agent, world)
    views, warnings = fit_to_env(model, world)
    masked = world.model is not None and world.model.action_masks is not None
    masked = masked if world.env is None else has_masks(world.env)
    agent = PolicyAgent(model, views, asking, masked, world.observation_space)
    return agent.queries(model.name, model.gamma, warnings)
