"""The queries of an SB3 algorithm or policy, or of the model saved at a path."""

import os
from dataclasses import replace
from typing import Any

from vav_envs.errors import require_extra
from vav_envs.layers import ancestry
from vav_eval.queries import Asking, Queries
from vav_eval.text import counted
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
    queries = PolicyAgent(model, views, asking).queries(model.name, model.gamma, warnings)
    return replace(queries, warnings=(*warnings, *_mask_warnings(queries, world)))


def _mask_warnings(queries: Queries, world: World) -> list[str]:
    """The optimum may take any action that the env carries out, masked or not."""
    model = world.model
    if not queries.needs_masks or model is None or model.action_masks is None:
        return []
    barred = ~(world.solution.optimal & model.action_masks)[model.states].any(axis=1)
    if not barred.any():
        return []
    return [
        f"The env's masks forbid every optimal action in {counted(int(barred.sum()), 'state')}, "
        "so no masked policy can be optimal. If masked actions are not meant to be taken, make "
        "the env penalise them."
    ]
