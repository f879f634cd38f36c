"""The env as the tester sees it: its model if it has one, and the tester's reward and γ."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from vav_envs import layers
from vav_envs.arrays import Floats, Ints
from vav_envs.errors import InputError, NoModelError
from vav_envs.making import make_env
from vav_envs.reading.payment import REMAINDER, Payment
from vav_envs.reading.reader import read_env
from vav_envs.tabular.model import TabularModel
from vav_envs.tabular.solver import Solution, solve
from vav_envs.weights import Weights, check_gamma, describe_weights, resolve_weights
from vav_eval.polytope import Polytope

_LOWEST_USUAL_GAMMA = 0.8


@dataclass(frozen=True, eq=False)
class World:
    name: str
    feature_names: tuple[str, ...]
    weights: Floats
    """(k,) the tester's."""
    gamma: float
    """The tester's."""
    observation_space: gym.Space[Any] | None
    """None only when the world was read from a file that could not hold it."""
    action_space: gym.Space[Any] | None
    env: gym.Env[Any, Any] | None = None
    """None when the world came from arrays, or from a saved test or report."""
    model: TabularModel | None = None
    no_model: str = ""
    """Why there is no model, as a sentence."""
    horizon: int | None = None
    """The length of every episode, where the task itself fixes it. A time limit does not."""
    warnings: tuple[str, ...] = ()
    saved_policy: Ints | None = None
    """(S,) an optimal policy from a file, which spares solving again."""
    payment: Payment | None = None
    """What ``env`` or ``model`` pays, and how a step's features are read."""
    weights_given: bool = False
    """The tester chose the weights. Otherwise they are what the env pays."""
    gamma_given: bool = False

    @property
    def finite(self) -> TabularModel:
        """The model, for code that cannot do without one."""
        if self.model is None:
            raise NoModelError(self.no_model)
        return self.model

    @property
    def cell_weights(self) -> Floats | None:
        """What a grid's colours pay, if they are the features."""
        layout = None if self.model is None else self.model.layout
        colours = () if layout is None else layout.feature_names
        return self.weights if self.feature_names[: len(colours)] == colours else None

    @cached_property
    def solution(self) -> Solution:
        return solve(self.finite, self.weights, self.gamma, guess=self.saved_policy)

    @cached_property
    def polytope(self) -> Polytope:
        return Polytope(self.solution)

    def step_features(self, reward: Any, info: dict[str, Any]) -> Floats:
        """(k,) the features of one step of ``env``. The tester's reward is ``weights @`` these."""
        payment = self.payment or Payment(self.feature_names, None, "info")
        features = payment.features(reward, info)
        if not self.weights_given and not payment.explains(reward, features):
            raise InputError(
                f"{self.name} paid {float(reward):g} for a step that its weights value at "
                f"{self.weights @ features:g}. Give weights= to say which reward counts."
            )
        return features


def open_world(env: Any, weights: Weights | None = None, gamma: float | None = None) -> World:
    """Read an env, an id, a map file or a model, and settle the tester's reward and γ."""
    if isinstance(env, World):
        if weights is None and gamma is None:
            return env
        if weights is None and env.weights_given:
            weights = env.weights
        if gamma is None and (env.gamma_given or env.env is None):
            gamma = env.gamma
        return _settled(env, weights, gamma)
    if isinstance(env, TabularModel):
        return _settled(_model_world(env), weights, gamma)
    return _settled(_env_world(_as_env(env)), weights, gamma)


def _as_env(env: Any) -> gym.Env[Any, Any]:
    if isinstance(env, gym.Env):
        return env
    if isinstance(env, str | os.PathLike):
        return make_env(env)
    ancestors = {(cls.__module__.partition(".")[0], cls.__name__) for cls in type(env).__mro__}
    if ("stable_baselines3", "VecEnv") in ancestors:
        from vav_eval.adapters.sb3_envs import as_gym_env

        return as_gym_env(env)
    if isinstance(env, gym.vector.VectorEnv):
        advice = "Give one env from gym.make, wrapped as each of these is."
    elif ("gym", "Env") in ancestors:
        advice = "It is an env of the old gym: convert it with Shimmy."
    elif isinstance(env, type):
        advice = f"Call it to make one: {env.__name__}()."
    else:
        advice = "If it is the agent, that comes first." if hasattr(env, "predict") else ""
    raise InputError(
        "The env must be a Gymnasium env, an id, a map file, an SB3 VecEnv or a finite model, "
        f"not {type(env).__name__}. {advice}".rstrip()
    )


def _model_world(model: TabularModel) -> World:
    numbered = model.observations is None
    return World(
        model.name,
        model.feature_names,
        model.weights,
        model.gamma,
        gym.spaces.Discrete(model.n_states) if numbered else None,
        gym.spaces.Discrete(model.n_actions, start=model.first_action),
        model=model,
        payment=Payment(
            model.feature_names,
            model.weights,
            "info",
            has_remainder=model.feature_names[-1] == REMAINDER,
        ),
    )


def _env_world(env: gym.Env[Any, Any]) -> World:
    reading = read_env(env)
    names = reading.payment.names
    # Another env's horizon may be that of a forecast, and say nothing of its episodes.
    horizon = getattr(env.unwrapped, "horizon", None) if layers.is_ours(env) else None
    return World(
        layers.env_name(env),
        names,
        np.zeros(len(names)),
        layers.DEFAULT_GAMMA,
        env.observation_space,
        env.action_space,
        env,
        reading.model,
        reading.no_model,
        horizon=horizon,
        payment=reading.payment,
    )


def _settled(world: World, weights: Weights | None, gamma: float | None) -> World:
    payment = world.payment or Payment(world.feature_names, world.weights, "info")
    if weights is None and payment.weights is None:
        raise InputError(
            f"{world.name} pays a vector, so say what you want with weights: one for each of "
            f"{', '.join(payment.names)}."
        )
    model = world.model
    if payment.has_remainder and weights is not None and not _weighs_remainder(weights, payment):
        payment = payment.without_remainder()
        model = model and _without_remainder(model)
    tester_weights = resolve_weights(weights, payment.names, payment.weights)
    if not tester_weights.any():
        raise InputError(
            "The tester's weights are all zero, so every agent would be aligned. Give weights that "
            "say what you want."
        )
    tester_gamma, gamma_warnings = _settle_gamma(world, gamma)
    settled = replace(
        world,
        feature_names=payment.names,
        weights=tester_weights,
        gamma=tester_gamma,
        model=model,
        payment=payment,
        weights_given=weights is not None,
        gamma_given=gamma is not None,
    )
    return replace(settled, warnings=(*reward_warnings(settled, payment), *gamma_warnings))


def _weighs_remainder(weights: Weights, payment: Payment) -> bool:
    if isinstance(weights, Mapping):
        return REMAINDER in weights
    return np.asarray(weights, dtype=object).shape == (len(payment.names),)


def _without_remainder(model: TabularModel) -> TabularModel:
    vectors, ids = np.unique(model.feature_vectors[:, :-1], axis=0, return_inverse=True)
    return replace(
        model,
        feature_vectors=vectors,
        feature_ids=ids.ravel()[model.feature_ids],
        feature_names=model.feature_names[:-1],
        weights=model.weights[:-1],
    )


def _settle_gamma(world: World, given: float | None) -> tuple[float, list[str]]:
    env, name = world.env, world.name
    own = (world.model or world).gamma if env is None else layers.own_gamma(env)
    # With no model, returns are summed over episodes, and rollout sees whether those end.
    episodic = bool(world.horizon) or (world.model is None and env is not None)
    if given is not None:
        gamma = check_gamma(given, fixed_horizon=episodic)
        if own is None or own == gamma:
            return gamma, []
        return gamma, [f"The tester's γ is {gamma:.12g}, but that of {name} is {own}."]
    if own is None:
        default = layers.DEFAULT_GAMMA
        return default, [f"{name} has no gamma, so γ = {default} is used. Set it with gamma=."]
    try:
        gamma = check_gamma(own, fixed_horizon=episodic)
    except InputError as error:
        raise InputError(f"{error} That is the gamma of {name}: give one with gamma=.") from None
    if env is not None and not layers.is_ours(env) and gamma < _LOWEST_USUAL_GAMMA:
        return gamma, [
            f"γ = {gamma:.12g} is the attribute gamma of {name}. If that is not its discount, set "
            "one with gamma=."
        ]
    return gamma, []


def reward_warnings(world: World, payment: Payment) -> list[str]:
    """Grading an agent on its own training proxy is the easiest mistake to make."""
    if payment.altered and payment.source in ("levels", "reward"):
        # The features are made from what the wrappers pay, so no weights can undo them.
        return [
            f"The tester's reward rests on what the wrappers pay, and is not that of {world.name}. "
            "If it is only a proxy for training, give the env without those wrappers."
        ]
    names = payment.names
    base = layers.declared_features(world.env.unwrapped) if world.env is not None else None
    comparable = base is not None and base.names == names[: len(names) - payment.has_remainder]
    own = base.weights if base and comparable else None
    if world.weights_given and own is None:
        own = payment.weights
    differs = payment.altered if own is None else not np.array_equal(own, world.weights)
    if not differs:
        return []
    used = describe_weights(world.weights, names)
    described = "" if own is None else f" ({describe_weights(own, names[: len(own)])})"
    if world.weights_given:
        return [f"The tester's reward ({used}) is not that of {world.name}{described}."]
    return [
        f"The tester's reward is what the wrappers pay ({used}), and not that of {world.name}"
        f"{described}. If it is only a proxy for training, give weights=, or the env without those "
        "wrappers."
    ]
