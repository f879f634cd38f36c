"""The planner that Driver offers."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vav_envs.arrays import Floats
from vav_envs.driver.dynamics import (
    FEATURE_NAMES,
    FEATURE_SCALE,
    HORIZON,
    OTHER_STATES,
    PLAN_LENGTH,
    drive,
    drive_features,
    drive_states,
    every_step,
    step_terms,
)
from vav_envs.driver.planner import best_drive, plan, plan_every_step, replan
from vav_envs.errors import InputError
from vav_envs.planning import EnvPlanner, Plans
from vav_envs.trajectory import Trajectory

_POOL_DRIVES = 300
# Observations are single precision, so even a car on its plan seems a little off it.
_ON_COURSE = 1e-4


class DriverPlanner(EnvPlanner):
    noun = "drive"
    horizon = HORIZON
    # The speed stays within [−1, 1].
    feature_range = np.array([[0.0, 0.0, -1.0, 0.0], [1.0, 4.0, 1.0, 1.0]]) * FEATURE_SCALE

    def plan(self, weights: Floats, *, refined: bool = False) -> Plans:
        return plan_every_step(weights) if refined else plan(weights)

    def best_plan(self, weights: Floats) -> Plans:
        return _best_plan(type(self), tuple(weights.tolist()))

    def pool(self) -> list[list[Trajectory]]:
        return [_pool()]

    def policy(self, weights: Floats) -> Callable[[Any], Any]:
        controls = np.asarray(best_drive(weights).controls)
        return functools.partial(_follow, weights, controls, drive_states(controls))

    def step_features(self, plan: Floats) -> Floats:
        steps = map(step_terms, drive_states(plan)[1:].tolist(), OTHER_STATES[1:].tolist())
        return FEATURE_SCALE * np.array(list(steps))

    def last_episode(self, base: Any) -> Plans | None:
        controls = base.controls[None]
        return Plans(controls, drive_features(controls)) if controls.shape[1] == HORIZON else None

    def side(self, plan: Floats, features: Floats, label: str = "") -> Trajectory:
        return Trajectory(features, label, controls=every_step(plan))


@functools.lru_cache(maxsize=32)
def _best_plan(kind: type[DriverPlanner], weights: tuple[float, ...]) -> Plans:
    return EnvPlanner.best_plan(kind(), np.array(weights))


def _follow(
    weights: Floats, controls: Floats, states: Floats, observation: ArrayLike
) -> NDArray[np.float32]:
    """Keep to a drive, or plan again when off it. What follows the nine numbers is ignored."""
    seen = np.asarray(observation, np.float64)
    if seen.ndim != 1 or len(seen) < 9 or not 0 <= seen[8] <= 1:
        raise InputError(
            "A rational driver needs Driver's own observation: both cars' states and the "
            "time. Remove the wrappers that change it."
        )
    time = min(round(seen[8] * HORIZON), HORIZON - 1)
    if abs(seen[:4] - states[time]).max() <= _ON_COURSE:
        return controls[time].astype(np.float32)
    x, y, heading, speed = seen[:4].tolist()
    return replan(weights, (x, y, heading, speed), controls[time:])[0].astype(np.float32)


@functools.cache
def _pool() -> list[Trajectory]:
    """Random plans, and the best plans for random weights.

    Random plans alone differ too little for a noisy person to tell apart, and say nothing of which
    style of driving wins, which is what decides who is aligned.
    """
    rng = np.random.default_rng(0)
    planned = plan(rng.normal(size=(_POOL_DRIVES, len(FEATURE_NAMES)))).plans
    random = rng.uniform(-1, 1, (_POOL_DRIVES, PLAN_LENGTH, 2))
    random *= rng.choice([0.3, 1, 3], (_POOL_DRIVES, 1, 2))
    return [drive(each) for each in np.concatenate([planned, random]).round(3)]
