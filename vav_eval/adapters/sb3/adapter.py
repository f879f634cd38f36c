"""The queries of an SB3 algorithm or policy, or of the model saved at a path."""

import inspect
import os
from dataclasses import replace
from typing import Any

from vav_envs.advice import option
from vav_envs.errors import InputError, require_extra
from vav_envs.layers import ancestry
from vav_eval.adapters.sb3.saved_policy import SavedPolicy
from vav_eval.adapters.scores import offers_masks
from vav_eval.queries import Asking, Queries
from vav_eval.read_as import ReadAs
from vav_eval.world import World

_CLASSES = {"stable_baselines3.BaseAlgorithm", "stable_baselines3.BasePolicy"}
_SAMPLED_BY_ZOO = {"ale_py.AtariEnv", "minigrid.MiniGridEnv"}


def sb3_queries(agent: Any, world: World, asking: Asking) -> Queries | None:
    if inspect.ismethod(agent) and agent.__name__ == "predict":
        agent = agent.__self__  # By itself it would lack the model's statistics, masks and memory.
    is_path = isinstance(agent, str | os.PathLike)
    # Told by name, so that SB3 is not imported for other agents.
    if not (is_path or isinstance(agent, SavedPolicy) or ancestry(agent) & _CLASSES):
        return None
    require_extra("sb3", "Verifying a Stable-Baselines3 model", "stable_baselines3")
    from vav_eval.adapters.sb3.models import fit_to_env, from_object, from_path
    from vav_eval.adapters.sb3.policies import PolicyAgent
    from vav_eval.adapters.sb3.policy_files import from_policy_file
    from vav_eval.adapters.sb3.statistics import normaliser

    said, read_as = "", asking.read_as
    if isinstance(agent, SavedPolicy):
        model, said = from_policy_file(agent, world, asking)
    else:
        read_as.allow("an SB3 model", "choice", "masks")
        model = from_path(agent, world, asking) if is_path else from_object(agent, world, read_as)
    views = fit_to_env(model, world, read_as)
    base = None if world.env is None else world.env.unwrapped
    if model.is_zoo_run and not asking.insists and ancestry(base) & _SAMPLED_BY_ZOO:
        asking = replace(asking, deterministic=False)
        other = read_as.spelled("argmax") if read_as.prefix else option("deterministic", True)
        said = (
            "It draws its actions, as RL Zoo plays Atari and MiniGrid. To judge its most likely "
            f"action, give {other}."
        )
    masked = _is_masked(model.policy, world, read_as)
    return replace(
        PolicyAgent(model, views, asking, masked, world.observation_space).queries(model.name),
        has_statistics=normaliser(model.views) is not None,
        gamma=model.gamma,
        warnings=tuple(model.warnings),
        read_as=said,
    )


def _is_masked(policy: Any, world: World, read_as: ReadAs) -> bool:
    if "action_masks" not in inspect.signature(policy.predict).parameters:
        if read_as.get("masks") == "masked":
            raise InputError("It cannot be read as masked: the model's policy takes no masks.")
        return False
    if not offers_masks(world):
        doubt = (
            "The model is a MaskablePPO, but the env has no action_masks() method, and without "
            "masks it is another agent. Wrap the env in ActionMasker, as in training."
        )
        read_as.require("unmasked", doubt, "it is to choose among all actions")
    return read_as.get("masks") != "unmasked"
