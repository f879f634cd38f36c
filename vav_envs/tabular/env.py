"""A model as an env, for running an agent where there is no other."""

from typing import Any

import gymnasium as gym
import numpy as np

from vav_envs.tabular.model import TabularModel


class ModelEnv(gym.Env[Any, Any]):
    def __init__(self, model: TabularModel) -> None:
        self.model, self.state, self.steps = model, 0, 0
        self._starts = model.start.cumsum()

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        luck = self.np_random.random() * self._starts[-1]
        self.state, self.steps = int(self._starts.searchsorted(luck, "right")), 0
        return self.model.observation(self.state), {}

    def step(self, action: int) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        model, index = self.model, action - self.model.first_action
        luck = self.np_random.random() if len(model.outcomes(self.state, index)) > 1 else 0.0
        outcome = model.outcome_by(self.state, index, luck)
        self.state, self.steps = int(model.next_states[outcome]), self.steps + 1
        features = np.array(model.feature_vectors[model.feature_ids[outcome]])
        reward = features if model.weights is None else float(model.weights @ features)
        by_clock = model.truncated is not None and bool(model.truncated[outcome])
        ended = bool(model.terminated[outcome]) and not by_clock
        cut = by_clock or self.steps == model.time_limit
        return model.observation(self.state), reward, ended, cut, {"features": features}
