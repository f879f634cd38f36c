"""Many Driver envs stepped as arrays."""

from typing import Any, ClassVar

import numpy as np
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import batch_space

from vav_envs.arrays import Bools, Floats, Image
from vav_envs.autoreset import NEXT_STEP
from vav_envs.driver.dynamics import FEATURE_SCALE, HORIZON, START, advance, step_terms
from vav_envs.driver.env import SCENERY, DriverEnv, Observation
from vav_envs.driver.scene import draw_episode
from vav_envs.errors import InputError, unknown
from vav_envs.weights import Weights


class DriverVectorEnv(VectorEnv):
    """``gym.make_vec("vav/Driver-v0", num_envs=n)``: step for step the same as ``SyncVectorEnv``.

    An env whose episode has ended restarts on the next step, which ignores its action.
    """

    metadata: ClassVar[dict[str, Any]] = {  # type: ignore[misc]
        "render_modes": ["rgb_array"],
        "render_fps": 10,
        "autoreset_mode": NEXT_STEP,
    }
    feature_names = DriverEnv.feature_names
    gamma = 1.0
    horizon = HORIZON

    def __init__(
        self, num_envs: int = 1, weights: Weights | None = None, render_mode: str | None = None
    ) -> None:
        if not isinstance(num_envs, int | np.integer) or num_envs < 1:
            raise InputError(f"num_envs must be a whole number above zero, not {num_envs!r}.")
        if render_mode is not None and render_mode not in self.metadata["render_modes"]:
            raise unknown("render mode", render_mode, self.metadata["render_modes"])
        self.num_envs = int(num_envs)
        single = DriverEnv(weights)
        self.weights = single.weights
        self.render_mode = render_mode
        self.single_observation_space = single.observation_space
        self.single_action_space = single.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._time = np.zeros(num_envs, np.intp)
        self._state = np.tile(np.array(START)[:, None], num_envs)
        # Only drawing needs the way that each car has come.
        self._trails = np.tile(START, (num_envs, HORIZON + 1, 1)) if render_mode else None

    def reset(
        self, *, seed: int | list[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed[0] if isinstance(seed, list) else seed)
        mask = np.asarray((options or {}).get("reset_mask", np.ones(self.num_envs, bool)))
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise InputError(f"reset_mask must be an array of {self.num_envs} booleans.")
        self._restart(mask)
        return self._observe(), {}

    def step(self, actions: Any) -> tuple[Observation, Floats, Bools, Bools, dict[str, Any]]:
        steer, accelerate = self._controls(actions)
        ended = self._time == HORIZON
        self._state = np.array(advance(self._state, steer, accelerate, np))
        self._time += 1
        if ended.any():
            self._restart(ended)
        if self._trails is not None:
            self._trails[np.arange(self.num_envs), self._time] = self._state.T
        other = SCENERY.take(self._time, axis=0).T
        features = np.stack(step_terms(self._state, other, np), axis=1) * FEATURE_SCALE
        features[ended] = 0
        info = {} if ended.all() else {"features": features, "_features": ~ended}
        truncated = np.zeros(self.num_envs, bool)
        return self._observe(), features @ self.weights, self._time == HORIZON, truncated, info

    def render(self) -> tuple[Image, ...] | None:
        if self._trails is None:
            return None
        pairs = zip(self._trails, self._time, strict=True)
        return tuple(draw_episode(trail[: time + 1]) for trail, time in pairs)

    def _restart(self, mask: Bools) -> None:
        self._time[mask] = 0
        self._state[:, mask] = np.array(START)[:, None]

    def _observe(self) -> Observation:
        observations = np.empty((self.num_envs, 9), np.float32)
        observations[:, :4] = self._state.T
        observations[:, 4:] = SCENERY.take(self._time, axis=0)
        return observations

    def _controls(self, actions: Any) -> Floats:
        try:
            controls = np.asarray(actions, np.float64)
        except (TypeError, ValueError):
            controls = np.empty(0)
        if controls.shape != (self.num_envs, 2) or not np.isfinite(controls).all():
            raise InputError(
                f"Actions must be finite (steer, accelerate) pairs, of shape ({self.num_envs}, 2)."
            )
        return controls.clip(-1, 1).T
