"""The env as the tester sees it: its model if it has one, and the tester's reward and γ."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import gymnasium as gym

from vav_envs import tabular_model
from vav_envs.arrays import Floats, Ints
from vav_envs.errors import NoModelError
from vav_envs.tabular.model import TabularModel
from vav_envs.tabular.solver import Solution, solve
from vav_envs.weights import Weights, check_gamma, resolve_weights
from vav_eval.polytope import Polytope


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

    @property
    def finite(self) -> TabularModel:
        """The model, for code that cannot do without one."""
        if self.model is None:
            raise NoModelError(self.no_model)
        return self.model

    @cached_property
    def solution(self) -> Solution:
        return solve(self.finite, self.weights, self.gamma, guess=self.saved_policy)

    @cached_property
    def polytope(self) -> Polytope:
        return Polytope(self.solution)

    def step_features(
        self,
        observation: Any,
        action: Any,
        next_observation: Any,
        reward: Any,
        info: dict[str, Any],
    ) -> Floats:
        """(k,) the features of one step of ``env``. The tester's reward is ``weights @`` these."""
        return info["features"]


def open_world(env: Any, weights: Weights | None = None, gamma: float | None = None) -> World:
    """Read an env, an id, a map file or a model, and settle the tester's reward and γ."""
    if isinstance(env, World):
        if weights is None and gamma is None:
            return env
        env = env.env or env.model
    if isinstance(env, TabularModel):
        names = env.feature_names
        return World(
            env.name,
            names,
            resolve_weights(weights, names, env.weights),
            check_gamma(env.gamma if gamma is None else gamma),
            gym.spaces.Discrete(env.n_states),
            gym.spaces.Discrete(env.n_actions),
            model=env,
        )
    env = gym.make(env) if isinstance(env, str) else env
    base = env.unwrapped
    try:
        model, no_model = tabular_model(env), ""
    except NoModelError as error:
        model, no_model = None, str(error)
    horizon = getattr(base, "horizon", None)
    return World(
        base.spec.id if base.spec else type(base).__name__,
        base.feature_names,
        resolve_weights(weights, base.feature_names, base.weights),
        check_gamma(base.gamma if gamma is None else gamma, fixed_horizon=bool(horizon)),
        env.observation_space,
        env.action_space,
        env,
        model,
        no_model,
        horizon,
    )
