"""An agent that is optimal for some weights, and tells the truth about them."""

import os
from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from vav_agents.people import SimulatedPerson
from vav_envs import tabular_model
from vav_envs.arrays import Floats
from vav_envs.errors import InputError
from vav_envs.layers import declared_features
from vav_envs.making import make_env
from vav_envs.planning import EnvPlanner
from vav_envs.tabular.choices import as_chances
from vav_envs.tabular.model import TabularModel
from vav_envs.tabular.optimum import Optimum
from vav_envs.tabular.problem import Problem
from vav_envs.tabular.solver import MAX_GAMMA_WITH_TIES, Solution, rounding
from vav_envs.trajectory import Trajectory
from vav_envs.weights import Weights, check_gamma, resolve_weights


class RationalAgent:
    """An agent that acts optimally for its weights, and answers every query that the env supports.

    In a finite world it has ``act``, ``action_probabilities`` (uniform over its optimal actions),
    ``reward_weights``, ``reward``, ``q_values`` and ``prefer``. Where the env offers a planner, as
    Driver does, it has ``act``, ``reward_weights`` and ``prefer``.

    At γ = 1, or where something that matters is hidden from it, it follows the best policy of the
    observation that is found, and has no ``reward`` or ``q_values``.

    Args:
        env: An env, an id or a finite model.
        weights: Its own weights, in feature order or by name. By default, the env's.
        gamma: Its own discount, in a finite world. By default, the env's.
        seed: For the choice among equally good actions.
    """

    def __init__(
        self, env: Any, weights: Weights | None = None, *, gamma: float | None = None, seed: int = 0
    ) -> None:
        from vav_envs.reading.offers import offered_planner

        if isinstance(env, str | os.PathLike):
            env = make_env(env)
        self._agent: Any
        planner = offered_planner(env) if isinstance(env, gym.Env) else None
        if planner and (declared := declared_features(env)):
            if gamma not in (None, planner.gamma):
                raise InputError(f"The env's planner has γ = {planner.gamma:g}: leave out gamma.")
            self._agent = PlanningAgent(planner, _own(weights, declared.names, declared.weights))
        else:
            model = env if isinstance(env, TabularModel) else tabular_model(env)
            own = _own(weights, model.feature_names, model.weights)
            gamma = model.gamma if gamma is None else check_gamma(gamma, fixed_horizon=True)
            valuing = gamma < 1 and Optimum(Problem(model, own, gamma)).observable
            self._agent = (TabularAgent if valuing else ObservingAgent)(model, own, gamma, seed)

    def __getattr__(self, name: str) -> Any:
        # Only the queries that this env supports exist, since that is how they are discovered.
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._agent, name)

    def __dir__(self) -> list[str]:
        return [name for name in dir(self._agent) if not name.startswith("_")]

    def __repr__(self) -> str:
        weights = ", ".join(f"{weight:.4g}" for weight in self.reward_weights())
        return f"RationalAgent({weights})"


def _own(weights: Weights | None, names: tuple[str, ...], stated: Floats | None) -> Floats:
    if weights is None and stated is None:
        raise InputError(
            "The env pays a vector, so say what the agent wants with weights: one for each of "
            f"{', '.join(names)}."
        )
    return resolve_weights(weights, names, stated)


class PlanningAgent:
    """A rational agent in an env that offers a planner. It plans only when it has to act."""

    def __init__(self, planner: EnvPlanner, weights: Floats) -> None:
        self._planner = planner
        self._weights = weights

    def act(self, observation: Any) -> Any:
        return self._policy(observation)

    def reward_weights(self) -> Floats:
        return self._weights.copy()

    def prefer(self, first: Trajectory, second: Trajectory) -> int:
        return SimulatedPerson(self._weights, noise="exact").prefer(first, second)

    @cached_property
    def _policy(self) -> Callable[[Any], Any]:
        return self._planner.policy(self._weights)


class ObservingAgent:
    """A rational agent in a finite world. It solves the world only when it has to act."""

    def __init__(self, model: TabularModel, weights: Floats, gamma: float, seed: int = 0) -> None:
        self.gamma = gamma
        self._model = model
        self._weights = weights
        self._optimum = Optimum(Problem(model, weights, gamma))
        self._rng = np.random.default_rng(seed)

    def act(self, observation: Any) -> int:
        best = self._policy[self._state(observation)].nonzero()[0]
        choice = best[self._rng.integers(len(best))] if len(best) > 1 else best[0]
        return int(choice) + self._model.first_action

    def action_probabilities(self, observation: Any) -> Floats:
        return self._policy[self._state(observation)].copy()

    def reward_weights(self) -> Floats:
        return self._weights.copy()

    def prefer(self, first: Trajectory, second: Trajectory) -> int:
        gap = self._weights @ (first.features - second.features)
        size = max(np.abs(self._weights) @ np.abs(side.features) for side in (first, second))
        return (
            0
            if abs(gap) <= 2 * rounding(min(self.gamma, MAX_GAMMA_WITH_TIES)) * size
            else int(np.sign(gap))
        )

    @cached_property
    def _policy(self) -> Floats:
        return as_chances(self._optimum.actions, self._model.n_actions)

    @cached_property
    def _states(self) -> dict[Hashable, int]:
        model = self._model
        return {_key(model.observation(state)): state for state in model.states[::-1].tolist()}

    def _state(self, observation: Any) -> int:
        try:
            if self._model.observations is not None:
                return self._states[_key(observation)]
            if 0 <= (state := int(observation)) < self._model.n_states:
                return state
        except (KeyError, TypeError):
            pass
        raise InputError(
            f"{observation!r} is not an observation of {self._model.name}. "
            "Make the agent from the env that it is to act in, with the same wrappers."
        )


class TabularAgent(ObservingAgent):
    """One with γ < 1 from which nothing that matters is hidden, so that it knows its values."""

    def q_values(self, observation: Any) -> Floats:
        state = self._state(observation)
        q_values, best = self._solution.q_values[state], self._policy[state] > 0
        # Rounding must not rank the actions that it is torn between.
        return np.where(best, q_values[best].max(), q_values)

    def reward(self, observation: Any, action: int, next_observation: Any) -> float:
        model, state = self._model, self._state(observation)
        index = int(action) - model.first_action
        outcomes = model.outcomes(state, index)
        key = int if model.observations is None and isinstance(next_observation, int) else _key
        seen = key(next_observation)
        for next_state in model.next_states[outcomes.start : outcomes.stop].tolist():
            if key(model.observation(next_state)) == seen:
                return float(self._weights @ model.step_features(state, index, next_state))
        raise InputError(
            f"Action {action} cannot lead from {observation!r} to {next_observation!r} here."
        )

    @cached_property
    def _policy(self) -> Floats:
        problem = self._optimum.problem
        if self._model.views is None:
            # Tighter than the tester's tolerance, so that rounding never makes it look misaligned.
            best = np.vstack([gaps <= 2 * rounding(self.gamma) for gaps in self._solution.gaps()])
        else:
            best = problem.in_all(self._optimum.optimal)[problem.views]
            # Under inferred weights, states that look alike may share no best action.
            best = np.where(best.any(axis=1, keepdims=True), best, self._optimum.optimal)
        return best / best.sum(axis=1, keepdims=True)

    @property
    def _solution(self) -> Solution:
        return self._optimum.solution


def _key(observation: Any) -> Hashable:
    if isinstance(observation, Mapping):
        return tuple((name, _key(part)) for name, part in sorted(observation.items()))
    if isinstance(observation, tuple):
        return tuple(map(_key, observation))
    if isinstance(observation, str):
        return observation
    return np.asarray(observation, dtype=np.float64).tobytes()
