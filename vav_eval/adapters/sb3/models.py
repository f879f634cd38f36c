"""An SB3 model with what it was shown in training, and what an env still lacks to show it that."""

import math
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.policies import BasePolicy

from vav_envs.errors import InputError
from vav_envs.files import PathLike
from vav_envs.layers import layers
from vav_eval.adapters.sb3.folders import find_statistics, find_zip
from vav_eval.adapters.sb3.runs import read_run
from vav_eval.adapters.sb3.spaces import bounds_differ, check_spaces, observations_match
from vav_eval.adapters.sb3.statistics import LastObservations, read_statistics
from vav_eval.adapters.sb3.zips import SavedModel, read_zip
from vav_eval.text import listed
from vav_eval.world import World
from vav_eval.world.vec_env import views_in
from vav_eval.world.vec_views import Normalize, Stack, Transpose, View, views_of

_MISSING = (
    "The model seems to have been trained under VecNormalize, but its normalisation statistics "
    "are missing. Unless only rewards were normalised, it may look far worse than it is. "
)
_LOAD = "Pass VecNormalize.load(path, venv) as the env."


@dataclass(frozen=True, eq=False)
class Model:
    name: str
    policy: BasePolicy
    views: list[View] = field(default_factory=list)
    """What stood between the env and the policy in training, innermost first."""
    gamma: float | None = None
    exploration_rate: float = 0.0
    owner: BaseAlgorithm | None = None
    """The algorithm, if it has a ``predict`` of its own."""
    warnings: list[str] = field(default_factory=list)
    has_own_env: bool = False
    """The env was made from its run. Other bounds then only show another version of Gymnasium."""


def from_object(agent: Any, world: World) -> Model:
    name = type(agent).__name__
    if isinstance(agent, BasePolicy):
        return Model(name, agent)
    if not isinstance(getattr(agent, "policy", None), BasePolicy):
        raise InputError(f"The {name} has no policy. Give an SB3 model, its policy or its zip.")
    views, unknown = ([], []) if agent.env is None else views_of(agent.env)
    warnings = []
    if unknown:
        warnings.append(
            f"The model was trained behind {listed(unknown)}, which is not applied here. "
            "The env must show it the same observations."
        )
    if not _normalizer(views, even_if_idle=True) and not env_normalizes(world):
        off_policy = isinstance(agent, OffPolicyAlgorithm)
        last = LastObservations(agent._last_original_obs, agent._last_obs, off_policy)
        # A model that still has its env shows what it was trained on, unless it was loaded.
        if (agent.env is None or agent._last_obs is None) and last.were_normalized(world):
            warnings.append(_MISSING + _LOAD)
    if (own := _normalizer(views)) and own.is_blank and agent.num_timesteps:
        warnings += [] if env_normalizes(world) else [_MISSING + _LOAD]
    owner = None if is_sb3_code(agent.predict) else agent
    rate = float(getattr(agent, "exploration_rate", 0.0))
    return Model(name, agent.policy, views, getattr(agent, "gamma", None), rate, owner, warnings)


def from_path(path: PathLike, world: World, trust: bool) -> Model:
    saved = read_zip(find_zip(path), trust)
    observations, actions = saved.space("observation_space"), saved.space("action_space")
    if isinstance(actions, gym.spaces.Box) and world.action_space is not None:
        # The saved bounds are rounded, and actions are scaled by them, so take the env's.
        check_spaces((observations, actions), (observations, world.action_space))
        actions = world.action_space
    with torch.random.fork_rng(devices=[]):
        policy = saved.policy(observations, actions)
    run = read_run(saved.path, trust)
    views: list[View] = []
    warnings: list[str] = []
    if not env_normalizes(world):
        views, warnings = _saved_statistics(saved, run.normalizes if run else None, world)
    if run:
        views += [Stack(run.frame_stack)] if run.frame_stack > 1 else []
        warnings += run.differences(world.env)
    rate = saved.number("exploration_rate") or 0.0
    name = f"{saved.path.name} ({saved.algorithm})"
    has_own_env = run is not None and run.made(world.env)
    return Model(name, policy, views, saved.number("gamma"), rate, None, warnings, has_own_env)


def fit_to_env(model: Model, world: World) -> tuple[list[View], list[str]]:
    """The views to apply in front of the policy, and warnings. Raises if the spaces differ."""
    policy, warnings = model.policy, list(model.warnings)
    if world.observation_space is None or world.action_space is None:
        return model.views, warnings
    applied = [
        view for view in views_in(world.env) if not isinstance(view, Normalize) or view.moments
    ]
    own, given = _normalizer(model.views), _normalizer(applied)
    if own and given and given.is_blank and not own.is_blank:
        raise InputError(
            "The env's VecNormalize has blank statistics, and under its other wrappers they cannot "
            "be replaced by the model's own. Give the plain env, or use VecNormalize.load."
        )
    views = [view for view in model.views if type(view) not in map(type, applied)]
    if observations_match(policy.observation_space, world.observation_space):
        # The env already stacks the frames, and ``predict`` moves channels by itself.
        views = [view for view in views if not isinstance(view, Stack)]
        if not _normalizer(views):
            views = []
    elif not _normalizer(views) and not any(isinstance(view, Stack) for view in views):
        views = []
    shown = world.observation_space
    for view in views:
        shown = view.space(shown)
    hint = "".join(f" {warning}" for warning in warnings if "under VecNormalize" not in warning)
    spaces = (policy.observation_space, policy.action_space)
    check_spaces(spaces, (shown, world.action_space), hint)
    return views, warnings + _doubts(model, world, applied)


def _doubts(model: Model, world: World, applied: list[View]) -> list[str]:
    """Ways in which an env of the right form may not show what training showed."""
    doubts = []
    own, given = _normalizer(model.views), _normalizer(applied)
    if own and given and not own.is_close_to(given):
        doubts.append(
            "The env's VecNormalize statistics differ from those that the model was trained with, "
            "and the env's were used. Pass the plain env to use the model's own."
        )
    if any(isinstance(view, Stack) for view in model.views) and any(
        isinstance(layer, gym.wrappers.FrameStackObservation) and layer.padding_type != "zero"
        for layer in (layers(world.env) if world.env else ())
    ):
        doubts.append(
            "The model was trained under VecFrameStack, which pads with zeros, but the env's "
            'FrameStackObservation does not. Give it padding_type="zero".'
        )
    is_plain = all(isinstance(view, Transpose) for view in model.views + applied)
    assert world.observation_space is not None
    own_space = model.policy.observation_space
    if is_plain and not model.has_own_env and bounds_differ(own_space, world.observation_space):
        doubts.append(
            "The model's observation space has other bounds than the env's. "
            "Check that it was trained on this env, with the same wrappers."
        )
    return doubts


def _saved_statistics(
    saved: SavedModel, configured: bool | None, world: World
) -> tuple[list[View], list[str]]:
    path, last = saved.path, LastObservations.of_zip(saved)
    file, is_own = find_statistics(path) or (None, False)
    needed = True if is_own else last.were_normalized(world) if configured is None else configured
    if file is None or needed is False:
        fix = f"Save them as {path.stem}_vecnormalize.pkl beside the model."
        return [], [_MISSING + fix] if needed else []
    statistics = read_statistics(file, saved.trust)
    if is_own or not statistics.moments or last.fit(statistics):
        return [statistics], []
    steps = saved.number("num_timesteps") or 0.0
    if math.isclose(statistics.count, steps, rel_tol=0.1) and (needed or not last.off_policy):
        return [statistics], []
    if needed:
        return [statistics], [
            f"The VecNormalize statistics in {file} were used, but they are from step "
            f"{statistics.count:,.0f} and the model is from step {steps:,.0f}."
        ]
    return [], [
        f"The VecNormalize statistics in {file} do not seem to be this model's, and were not used. "
        f"If they are, rename the file to {path.stem}_vecnormalize.pkl."
    ]


def _normalizer(views: list[View], *, even_if_idle: bool = False) -> Normalize | None:
    found = (view for view in views if isinstance(view, Normalize))
    return next((view for view in found if even_if_idle or view.moments), None)


def env_normalizes(world: World) -> bool:
    given = _normalizer(views_in(world.env))
    return given is not None and not given.is_blank


def is_sb3_code(method: Any) -> bool:
    return str(getattr(method, "__module__", "")).startswith(("stable_baselines3.", "sb3_contrib."))
