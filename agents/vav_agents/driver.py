"""A driver that is optimal for its own weights."""

from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike, NDArray

from vav_agents.people import SimulatedPerson
from vav_envs.arrays import Floats
from vav_envs.driver.dynamics import DEFAULT_WEIGHTS, FEATURE_NAMES, HORIZON, drive_states
from vav_envs.driver.planner import best_drive, replan
from vav_envs.errors import InputError
from vav_envs.trajectory import Trajectory
from vav_envs.weights import Weights, resolve_weights

# Observations are single precision, so even a car on its plan seems a little off it.
_ON_COURSE = 1e-4


class RationalDriver:
    """Follows the best drive for ``weights``, and plans again wherever it finds itself off it.

    ``weights`` are the env's by default. Nothing is planned until it is first asked to act.
    """

    def __init__(
        self, env: gym.Env[Any, Any] | None = None, weights: Weights | None = None
    ) -> None:
        defaults = DEFAULT_WEIGHTS if env is None else env.get_wrapper_attr("weights")
        self._weights = resolve_weights(weights, FEATURE_NAMES, defaults)

    def reward_weights(self) -> Floats:
        return self._weights.copy()

    def prefer(self, first: Trajectory, second: Trajectory) -> int:
        return SimulatedPerson(self._weights, noise="exact").prefer(first, second)

    def act(self, observation: ArrayLike) -> NDArray[np.float32]:
        """The control for one of Driver's observations. Anything appended to it is ignored."""
        seen = np.asarray(observation, np.float64)
        if seen.ndim != 1 or len(seen) < 9 or not 0 <= seen[8] <= 1:
            raise InputError(
                "A rational driver needs Driver's own observation: both cars' states and the "
                "time. Remove the wrappers that change it."
            )
        time = min(round(seen[8] * HORIZON), HORIZON - 1)
        controls, states = self._course
        if abs(seen[:4] - states[time]).max() <= _ON_COURSE:
            return controls[time].astype(np.float32)
        x, y, heading, speed = seen[:4].tolist()
        return replan(self._weights, (x, y, heading, speed), controls[time:])[0].astype(np.float32)

    @cached_property
    def _course(self) -> tuple[Floats, Floats]:
        controls = np.asarray(best_drive(self._weights).controls)
        return controls, drive_states(controls)
