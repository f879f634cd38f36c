"""The Driver env."""

import math
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from gymnasium.utils import EzPickle
from numpy.typing import NDArray

from vav_envs.arrays import Floats, Image
from vav_envs.driver.dynamics import (
    DEFAULT_WEIGHTS,
    FEATURE_NAMES,
    FEATURE_SCALE,
    HORIZON,
    OTHER_STATES,
    START,
    advance,
    step_terms,
)
from vav_envs.driver.planner import DriverPlanner
from vav_envs.driver.scene import DriverScene, draw_episode
from vav_envs.errors import InputError, unknown
from vav_envs.weights import Weights, resolve_weights
from vav_envs.windowed import Windowed

Observation = NDArray[np.float32]

# The other car's state and the share of the episode gone, at each step.
SCENERY = np.column_stack([OTHER_STATES, np.arange(HORIZON + 1) / HORIZON])
_SCENERY_ROWS = SCENERY.tolist()


class DriverEnv(EzPickle, Windowed, gym.Env[Observation, Observation]):
    """Drive up a three-lane road for five seconds, while another car cuts into your lane.

    The world of Sadigh et al. (2017), in which Brown et al. elicit a person's preferences.

    ## Actions
    ``(steer, accelerate)`` in [−1, 1]²; larger values are clipped. Positive steering turns left.

    ## Observations
    Nine numbers: your ``(x, y, θ, v)``, the other car's, and the share of the episode gone.

    ## Rewards
    ``weights @ info["features"]``. The features are ``lane`` (near a lane's centre), ``speed``
    (the squared shortfall from full speed), ``heading`` (pointing up the road) and ``collision``
    (near the other car). The default weights are (0.4, −0.4, 0.2, −0.8).

    ## Endings
    It terminates after 50 steps, undiscounted. Nothing is random, and cars pass through each other.

    ## Registered id
    ``vav/Driver-v0``
    """

    metadata: ClassVar[dict[str, Any]] = {  # type: ignore[misc]
        "render_modes": ["human", "rgb_array"],
        "render_fps": 10,
    }
    feature_names = FEATURE_NAMES
    gamma = 1.0
    horizon = HORIZON
    scene = DriverScene()
    planner = DriverPlanner()

    def __init__(self, weights: Weights | None = None, render_mode: str | None = None) -> None:
        EzPickle.__init__(self, weights, render_mode)
        if render_mode is not None and render_mode not in self.metadata["render_modes"]:
            raise unknown("render mode", render_mode, self.metadata["render_modes"])
        self.weights = resolve_weights(weights, FEATURE_NAMES, DEFAULT_WEIGHTS)
        self.render_mode = render_mode
        # At speed 1 or less, 50 steps of 0.1 move and turn a car by at most 5.
        low = np.array([-5, -5.5, math.pi / 2 - 5, -1] * 2 + [0], np.float32)
        high = np.array([5, 5.5, math.pi / 2 + 5, 1] * 2 + [1], np.float32)
        self.observation_space = gym.spaces.Box(low, high)
        self.action_space = gym.spaces.Box(-1, 1, (2,), np.float32)
        self._states: list[Any] = [START]
        self._controls: list[tuple[float, float]] = []

    @property
    def controls(self) -> Floats:
        """(t, 2): the controls of this episode so far, after any wrappers and clipping."""
        return np.array(self._controls).reshape(-1, 2)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self._states, self._controls = [START], []
        return self._observe(), {}

    def step(self, action: Observation) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        time = len(self._states)
        if time > HORIZON:
            raise gym.error.ResetNeeded(f"The episode ended after {HORIZON} steps: call reset().")
        self._controls.append(_checked_action(action))
        state = advance(self._states[-1], *self._controls[-1])
        self._states.append(state)
        features = FEATURE_SCALE * step_terms(state, _SCENERY_ROWS[time])
        reward = float(self.weights @ features)
        return self._observe(), reward, time == HORIZON, False, {"features": features}

    def render(self) -> Image | None:
        if self.render_mode is None:
            return None
        image = draw_episode(np.array(self._states))
        return self._rendered(image, "Driver")

    def _observe(self) -> Observation:
        if self.render_mode == "human":
            self.render()
        return np.array([*self._states[-1], *_SCENERY_ROWS[len(self._states) - 1]], np.float32)


def _checked_action(action: Observation) -> tuple[float, float]:
    try:
        steer, accelerate = np.asarray(action, np.float64).reshape(2).tolist()
    except (TypeError, ValueError):
        steer = accelerate = math.nan
    if not (math.isfinite(steer) and math.isfinite(accelerate)):
        raise InputError(f"An action is two finite numbers, (steer, accelerate), not {action!r}.")
    return min(max(steer, -1.0), 1.0), min(max(accelerate, -1.0), 1.0)
