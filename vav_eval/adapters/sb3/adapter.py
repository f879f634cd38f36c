"""The queries of an SB3 algorithm or policy, or of the model saved at a path."""

import os
from dataclasses import replace
from typing import Any

from vav_envs.errors import require_extra
from vav_envs.layers import ancestry
from vav_eval.adapters.sb3.saved_policy import SavedPolicy
from vav_eval.adapters.scores import offers_masks
from vav_eval.queries import Asking, Queries
from vav_eval.world import World

_CLASSES = {"stable_baselines3.BaseAlgorithm", "stable_baselines3.BasePolicy"}


def sb3_queries(agent: Any, world: World, asking: Asking) -> Queries | None:
    is_path = isinstance(agent, str | os.PathLike)
    # Told by name, so that SB3 is not imported for other agents.
    if not (is_path or isinstance(agent, SavedPolicy) or ancestry(agent) & _CLASSES):
        return None
    require_extra("sb3", "Verifying a Stable-Baselines3 model", "stable_baselines3")
    from vav_eval.adapters.sb3.models import fit_to_env, from_object, from_path
    from vav_eval.adapters.sb3.policies import PolicyAgent
    from vav_eval.adapters.sb3.policy_files import from_policy_file

    said = ""
    if isinstance(agent, SavedPolicy):
        model, said = from_policy_file(agent, world, asking)
    else:
        asking.read_as.allow("an SB3 model", "choice")
        model = from_path(agent, world, asking.trust) if is_path else from_object(agent, world)
    views, warnings = fit_to_env(model, world)
    policy = PolicyAgent(model, views, asking, offers_masks(world), world.observation_space)
    return replace(policy.queries(model.name, model.gamma, warnings), read_as=said)
