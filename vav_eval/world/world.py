"""An env, what was read from it, and the tester's objective there."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import gymnasium as gym

from vav_envs.advice import option
from vav_envs.arrays import Floats, Ints
from vav_envs.errors import InputError, NoModelError
from vav_envs.layers import Env, layers
from vav_envs.objective import Objective
from vav_envs.printing import prints_legibly
from vav_envs.reading.payment import REMAINDER
from vav_envs.reading.reading import Reading
from vav_envs.reading.scenes import scene_of
from vav_envs.scene import Scene
from vav_envs.tabular.model import TabularModel
from vav_envs.tabular.optimum import Optimum
from vav_envs.tabular.problem import Problem
from vav_envs.tabular.solver import Solution
from vav_eval.polytope.polytope import Polytope


@prints_legibly()
@dataclass(frozen=True, eq=False)
class World:
    name: str
    reading: Reading
    objective: Objective
    observation_space: gym.Space[Any] | None
    """None only when the world was read from a file that could not hold it."""
    action_space: gym.Space[Any] | None
    env: Env | None = None
    """None when the world came from arrays, or from a saved test or report."""
    warnings: tuple[str, ...] = ()
    saved_policy: Ints | None = None
    """(S,) an optimal policy from a file, which spares solving again."""
    stand_in: Env | None = None
    """For a saved world: a fresh env of its kind, if the file shows which."""
    differing: tuple[str, ...] = ()
    """What differs among the envs of the vector env from which it was taken."""

    @property
    def vec_layer(self) -> Any:
        """The innermost layer that shows observations as a VecEnv's wrapper would, or None."""
        chain = [] if self.env is None else layers(self.env)
        return next((each for each in reversed(chain) if "vec_view" in vars(each)), None)

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self.reading.payment.names

    @property
    def model(self) -> TabularModel | None:
        return self.reading.model

    @property
    def no_model(self) -> str:
        return self.reading.no_model

    @property
    def weights(self) -> Floats:
        return self.objective.weights

    @property
    def named_weights(self) -> dict[str, float]:
        return dict(zip(self.feature_names, self.weights.tolist(), strict=True))

    def by_feature(self, values: Floats) -> dict[str, float]:
        """(k,) by name. Where the parts in ``info`` are all that was paid, no remainder is."""
        named = dict(zip(self.feature_names, (values + 0.0).tolist(), strict=True))
        if self.reading.payment.source == "parts" and named.get(REMAINDER) == 0:
            del named[REMAINDER]
        return named

    @property
    def gamma(self) -> float:
        return self.objective.gamma

    @property
    def horizon(self) -> int | None:
        return self.objective.horizon

    @property
    def finite(self) -> TabularModel:
        """The model, for code that cannot do without one."""
        if self.model is None:
            raise NoModelError(self.no_model)
        return self.model

    @cached_property
    def scene(self) -> Scene:
        return scene_of(self.env or self.stand_in, self.model)

    @property
    def solution(self) -> Solution:
        """For a policy that sees the state, at γ < 1."""
        return self.optimum.solution

    @cached_property
    def optimum(self) -> Optimum:
        """At any γ, and with what is hidden from an agent taken into account."""
        return Optimum(Problem(self.finite, self.weights, self.gamma), self.saved_policy)

    @cached_property
    def polytope(self) -> Polytope:
        return Polytope(self.solution)

    def with_weights(self, weights: Floats) -> World:
        objective = replace(self.objective, weights=weights, weights_origin="given")
        return replace(self, objective=objective, saved_policy=None, warnings=())

    def step_features(self, reward: Any, info: dict[str, Any]) -> Floats:
        """(k,) the features of one step of ``env``. The tester's reward is ``weights @`` these."""
        payment = self.reading.payment
        features = payment.features(reward, info)
        if self.objective.weights_origin != "given" and not payment.explains(reward, features):
            raise InputError(
                f"{self.name} paid {float(reward):g} for a step that its weights value at "
                f"{self.weights @ features:g}. Give {option('weights')} to say which reward counts."
            )
        return features
