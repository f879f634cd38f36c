"""An SB3 model with what it was shown in training, and what an env still lacks to show it that."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.policies import BasePolicy

from vav_envs.errors import InputError
from vav_envs.files import PathLike
from vav_envs.layers import Env, ancestry, is_passive, layers, training_aids
from vav_eval.adapters.normalisers import LOAD
from vav_eval.adapters.sb3.folders import find_zip
from vav_eval.adapters.sb3.runs import read_run
from vav_eval.adapters.sb3.spaces import bounds_differ, check_spaces, observations_match
from vav_eval.adapters.sb3.statistics import (
    NO_STATISTICS,
    Trace,
    env_has_statistics,
    normaliser,
    refuse_missing,
    saved_statistics,
)
from vav_eval.adapters.sb3.zips import read_zip
from vav_eval.queries import Asking
from vav_eval.read_as import ReadAs
from vav_eval.text import listed
from vav_eval.world import World
from vav_eval.world.vec_env import views_in
from vav_eval.world.vec_views import Normalize, Stack, Transpose, View, views_of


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
    dropped: list[str] = field(default_factory=list)
    """A sentence for each wrapper of training that the env may lack."""
    warnings: list[str] = field(default_factory=list)
    """How the env's task differs from that of its run."""
    is_zoo_run: bool = False
    is_from_old_gym: bool = False


def from_object(agent: Any, world: World, read_as: ReadAs) -> Model:
    name = type(agent).__name__
    if isinstance(agent, BasePolicy):
        return Model(name, agent)
    if not isinstance(getattr(agent, "policy", None), BasePolicy):
        raise InputError(f"The {name} has no policy. Give an SB3 model, its policy or its zip.")
    views, missing = ([], []) if agent.env is None else views_of(agent.env)
    if agent.env is not None and world.env is not None:
        for trained_on in getattr(agent.env.unwrapped, "envs", ())[:1]:
            missing += _lacking(trained_on, world.env)
    dropped = [f"It was trained under {listed(missing)}, which this env lacks."] if missing else []
    views = _with_statistics(agent, views, world, read_as)
    owner = None if is_sb3_code(agent.predict) else agent
    rate = float(getattr(agent, "exploration_rate", 0.0))
    return Model(name, agent.policy, views, getattr(agent, "gamma", None), rate, owner, dropped)


def _with_statistics(agent: Any, views: list[View], world: World, read_as: ReadAs) -> list[View]:
    """A model's env shows what it was trained on, unless it was given that env when loaded."""
    off_policy = isinstance(agent, OffPolicyAlgorithm)
    trace = Trace(agent.num_timesteps, agent._last_original_obs, agent._last_obs, off_policy)
    held = next((view for view in views if isinstance(view, Normalize)), None)
    is_blank = held is not None and held.is_blank and trace.steps > 0
    is_own = agent.env is not None and not is_blank and (trace.seen is not None or not trace.steps)
    if env_has_statistics(world, (held or NO_STATISTICS) if is_own else None, trace, read_as):
        return views
    if is_own:
        return views
    if held is None or is_blank:
        if is_blank or trace.was_normalised(world):
            refuse_missing(LOAD, read_as)
        return [view for view in views if view is not held]
    if held.moments and not trace.admits(held):
        doubt = f"The model's env has other VecNormalize statistics than in training. {LOAD}"
        read_as.require("normalised", doubt, "they are the ones to judge it with")
    return views


def _lacking(trained_on: Env, env: Env) -> list[str]:
    """The wrappers of training that may change what the agent sees or does, and are not here."""
    present = {kind.__name__ for layer in layers(env) for kind in type(layer).__mro__}
    aids = training_aids(trained_on)

    def matters(layer: Env) -> bool:
        if "stable_baselines3.FireResetEnv" in ancestry(layer):
            return True
        # These libraries' wrappers change rewards and starts, or else the form of observations.
        is_known = type(layer).__module__.startswith(("vav_envs.", "vav_agents.", "mo_gymnasium."))
        only_pays = type(layer).step in (gym.Wrapper.step, gym.RewardWrapper.step)
        is_aid = layer in aids or "was_real_done" in vars(layer)
        return not (is_known or only_pays or is_aid or is_passive(layer))

    names = [type(layer).__name__ for layer in layers(trained_on)[:-1] if matters(layer)]
    return [name for name in names if name not in present]


def from_path(path: PathLike, world: World, asking: Asking) -> Model:
    saved = read_zip(find_zip(path), asking.trust)
    run = read_run(saved.path, asking.trust)
    dropped, warnings = (run.dropped(world.env), run.differences(world.env)) if run else ([], [])
    observations, actions = saved.space("observation_space"), saved.space("action_space")
    if isinstance(actions, gym.spaces.Box) and world.action_space is not None:
        # The saved bounds are rounded, and actions are scaled by them, so take the env's.
        with _explained_by([*dropped, *warnings]):
            check_spaces((observations, actions), (observations, world.action_space))
        actions = world.action_space
    with torch.random.fork_rng(devices=[]):
        policy = saved.policy(observations, actions)
    configured = run.normalizes if run else None
    views: list[View] = [
        saved_statistics(saved.path, Trace.of_zip(saved), configured, world, asking)
    ]
    views = views if normaliser(views) else []
    views += [Stack(run.frame_stack)] if run and run.frame_stack > 1 else []
    rate, gamma = saved.number("exploration_rate") or 0.0, saved.number("gamma")
    name = f"{saved.path.name} ({saved.algorithm})"
    is_old = "'gym.spaces." in str(saved.data["observation_space"].get(":type:"))
    return Model(name, policy, views, gamma, rate, None, dropped, warnings, bool(run), is_old)


def fit_to_env(model: Model, world: World, read_as: ReadAs) -> list[View]:
    """The views to apply in front of the policy. Raises unless they show it what training did."""
    policy, shown = model.policy, world.observation_space
    if shown is None or world.action_space is None:
        return model.views
    applied = [
        view for view in views_in(world.env) if not isinstance(view, Normalize) or view.moments
    ]
    own, given = normaliser(model.views), normaliser(applied)
    if own and given and given.is_blank and not own.is_blank:
        raise InputError(
            "The env's VecNormalize has blank statistics, and under its other wrappers they cannot "
            "be replaced by the model's own. Give the plain env, or use VecNormalize.load."
        )
    views = [view for view in model.views if type(view) not in map(type, applied)]
    if observations_match(policy.observation_space, shown):
        # The env already stacks the frames.
        views = [view for view in views if not isinstance(view, Stack)]
    if not (normaliser(views) or any(isinstance(view, Stack) for view in views)):
        views = []  # ``predict`` moves channels by itself.
    with _explained_by([*model.dropped, *model.warnings]):
        for view in views:
            shown = view.space(shown)
        check_spaces((policy.observation_space, policy.action_space), (shown, world.action_space))
    if doubts := model.dropped + _signs_of_other_wrappers(model, world, applied):
        doubt = f"{' '.join(doubts)} Give the env with the wrappers of training."
        read_as.require("as-wrapped", doubt, "it is to be judged under this env's as they are")
    return views


def _signs_of_other_wrappers(model: Model, world: World, applied: list[View]) -> list[str]:
    """Ways in which an env of the right form may not show what training showed."""
    signs = []
    if any(isinstance(view, Stack) for view in model.views) and any(
        isinstance(layer, gym.wrappers.FrameStackObservation) and layer.padding_type != "zero"
        for layer in (layers(world.env) if world.env else ())
    ):
        signs.append(
            "It was trained under VecFrameStack, which pads with zeros, but the env's "
            'FrameStackObservation lacks padding_type="zero".'
        )
    is_plain = all(isinstance(view, Transpose) for view in model.views + applied)
    assert world.observation_space is not None
    own_space = model.policy.observation_space
    # A run names its wrappers, and Gymnasium has changed many of old gym's bounds.
    bounds_tell = is_plain and not (model.is_zoo_run or model.is_from_old_gym)
    if bounds_tell and bounds_differ(own_space, world.observation_space):
        signs.append("The model's observation space has other bounds or types than the env's.")
    return signs


@contextmanager
def _explained_by(causes: list[str]) -> Iterator[None]:
    """Spaces that differ are named together with what may have made them differ."""
    try:
        yield
    except InputError as error:
        raise InputError(" ".join([str(error), *causes])) from None


def is_sb3_code(method: Any) -> bool:
    return str(getattr(method, "__module__", "")).startswith(("stable_baselines3.", "sb3_contrib."))
