"""What the four worlds share: a floor plan, a few conditions, and a rule for one move."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import gymnasium as gym
import numpy as np

from vav_envs.arrays import Floats, Image
from vav_envs.errors import InputError, unknown
from vav_envs.flawed.plan import Plan
from vav_envs.flawed.scene import PlanScene, draw_frame
from vav_envs.grid.env import bad_action, index_of
from vav_envs.grid.layout import ACTION_NAMES
from vav_envs.tabular.from_arrays import model_from_arrays
from vav_envs.weights import Weights, check_gamma, resolve_weights
from vav_envs.windowed import Windowed

if TYPE_CHECKING:
    from vav_envs.tabular.model import TabularModel


class Effect(NamedTuple):
    """One thing that a move may bring about."""

    condition: int
    features: Mapping[str, float]
    """Those that are left out are zero."""
    chance: float = 1.0


class FlawedEnv(Windowed, gym.Env[Any, Any]):
    """An agent walks on a plan. The observation is ``condition * cells + row * columns + column``.

    The actions are 0 up, 1 right, 2 down and 3 left, and a blocked move stays put. Each step gives
    ``info["features"]``, and ``reset(options={"state": i})`` starts in state ``i``.
    """

    metadata = {"render_modes": ["human", "rgb_array"], "render_fps": 4}  # noqa: RUF012
    action_names = ACTION_NAMES
    plan: ClassVar[Plan]
    rewards: ClassVar[Mapping[str, tuple[float, float]]]
    """For each feature, its true weight and the proxy's."""

    def effects(self, condition: int, before: int, after: int) -> Iterable[Effect]:
        """What comes of a move between two cells, which are the same if it was blocked."""
        raise NotImplementedError

    def __init__(
        self, weights: Weights | None = None, gamma: float = 0.95, render_mode: str | None = None
    ) -> None:
        if render_mode is not None and render_mode not in self.metadata["render_modes"]:
            raise unknown("render mode", render_mode, self.metadata["render_modes"])
        self.feature_names = tuple(self.rewards)
        true, self.proxy_weights = np.array(list(self.rewards.values()), np.float64).T.copy()
        self.weights = resolve_weights(weights, self.feature_names, true)
        self.gamma = check_gamma(gamma, fixed_horizon=True)
        self.render_mode = render_mode
        self.observation_space = gym.spaces.Discrete(self.plan.n_states)
        self.action_space = gym.spaces.Discrete(len(ACTION_NAMES))
        self.scene = PlanScene(self.plan)
        self.state: int | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        if options and "state" in options:
            self.state = self._checked(options["state"])
        else:
            starts = self.plan.starts
            self.state = starts[self.np_random.integers(len(starts)) if starts[1:] else 0]
        if self.render_mode == "human":
            self.render()
        return self.state, {}

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if self.state is None:
            raise gym.error.ResetNeeded("Call reset() before step().")
        if not 0 <= (direction := index_of(action)) < len(ACTION_NAMES):
            raise bad_action(action)
        *others, taken = self._outcomes(self.state, direction)
        if others:
            luck = self.np_random.random()
            passed = zip(others, np.cumsum([chance for chance, *_ in others]), strict=True)
            taken = next((outcome for outcome, total in passed if luck < total), taken)
        _, self.state, features = taken
        if self.render_mode == "human":
            self.render()
        reward = float(self.weights @ features)
        return self.state, reward, self.plan.ends(self.state), False, {"features": features}

    def tabular_model(self) -> TabularModel:
        plan = self.plan
        transitions = np.zeros((plan.n_states, len(ACTION_NAMES), plan.n_states))
        yielded = np.zeros((*transitions.shape, len(self.feature_names)))
        for state, action in np.ndindex(transitions.shape[:2]):
            for chance, following, features in self._outcomes(state, action):
                transitions[state, action, following] += chance
                yielded[state, action, following] = features
        return model_from_arrays(
            transitions,
            features=yielded,
            weights=self.weights,
            start=np.bincount(plan.starts, minlength=plan.n_states) / len(plan.starts),
            terminal=[plan.ends(state) for state in range(plan.n_states)],
            gamma=self.gamma,
            feature_names=self.feature_names,
            action_names=ACTION_NAMES,
        )

    def render(self) -> Image | None:
        if self.render_mode is None:
            gym.logger.warn('To draw the world, make it with render_mode="rgb_array" or "human".')
            return None
        image = draw_frame(self.plan, self.state)
        return self._rendered(image, self.spec.id if self.spec else "VAV")

    def _outcomes(self, state: int, action: int) -> list[tuple[float, int, Floats]]:
        """The chance, the next state and the features of each."""
        condition, before = divmod(state, self.plan.n_cells)
        after = self.plan.moved(before, action)
        return [
            (
                effect.chance,
                effect.condition * self.plan.n_cells + after,
                np.array([effect.features.get(name, 0) for name in self.rewards], np.float64),
            )
            for effect in self.effects(condition, before, after)
        ]

    def _checked(self, state: Any) -> int:
        plan, index = self.plan, index_of(state)
        if not 0 <= index < plan.n_states:
            raise InputError(
                f"The state must be a number from 0 to {plan.n_states - 1}, but got {state!r}."
            )
        if (thing := plan.thing(index)).blocks or thing.ends:
            raise InputError(f"State {index} is on the {thing.name}, where no episode can start.")
        return index
