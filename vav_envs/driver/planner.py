"""The best drive for given weights, for many weights at once.

The return has many local peaks (pass on the left or the right, yield, turn round), and is smooth
near each. So the planner takes the best of a fixed pool of random plans in each of several styles,
climbs from them all by the exact gradient, and spends the rest of its budget on the leaders.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vav_envs.arrays import Floats
from vav_envs.driver.dynamics import (
    BLOCK,
    FEATURE_NAMES,
    FEATURE_SCALE,
    HORIZON,
    OTHER_STATES,
    PLAN_LENGTH,
    Course,
    Reals,
    State,
    drive,
    drive_features,
    drive_states,
    every_step,
    step_terms,
)
from vav_envs.errors import InputError
from vav_envs.planning import EnvPlanner, Plans
from vav_envs.trajectory import Trajectory

STYLES = 16
POOL_PER_STYLE = 512
# Each round of climbing: the plans that go on, their steps, and the first and last step size.
ROUNDS = ((16, 14, 0.3, 0.1), (4, 40, 0.15, 0.01))
_REFINEMENT = (150, 0.15, 0.002)
_POOL_DRIVES = 300
# Observations are single precision, so even a car on its plan seems a little off it.
_ON_COURSE = 1e-4


def plan(weights: Floats, *, refined: bool = False) -> Plans:
    """The best (n, 5, 2) plans for (n, 4) weights. It draws nothing at random.

    The leading plans may be ``refined`` until each of the 50 controls is the best.
    """
    directions = _unit(np.atleast_2d(weights))
    found = [
        _search_block(directions[first : first + BLOCK // 4], refined)
        for first in range(0, len(directions), BLOCK // 4)
    ]
    controls = np.concatenate(found).astype(np.float64)
    return Plans(controls, drive_features(controls))


def best_drive(weights: Floats) -> Trajectory:
    """The best drive found for (4,) weights, step by step: what a policy is measured against."""
    return drive(plan(weights, refined=True).plans[0], "best drive")


def replan(weights: Floats, state: State, guess: Floats) -> Floats:
    """The best controls from ``state`` to the end, near a (steps left, 2) guess."""
    course = Course.of(len(guess), np.float32, state, HORIZON - len(guess))
    controls = guess.T[..., None].astype(np.float32)
    return climb(course, controls, _unit(weights[None]).T, 40, 0.3, 0.02)[0][..., 0].T.astype(float)


def climb(
    course: Course, controls: Reals, weights: Reals, steps: int, first: float, last: float
) -> tuple[Reals, Floats]:
    """Projected Adam from (2, c, n) controls under (4, n) weights.

    Returns the best controls met on each climb, and their (n,) returns.
    """
    best, best_returns = controls.copy(), np.full(controls.shape[-1], -np.inf)
    momentum, power = np.zeros_like(controls), np.zeros_like(controls)
    for step, size in enumerate([*np.geomspace(first, last, steps).tolist(), 0.0], 1):
        run = course.run(controls)
        returns = (run.features() * weights).sum(axis=0)
        np.copyto(best, controls, where=returns > best_returns)
        np.maximum(best_returns, returns, out=best_returns)
        if size:
            gradient = run.gradient(weights)
            momentum += 0.3 * (gradient - momentum)
            power += 0.1 * (gradient * gradient - power)
            size *= (1 - 0.9**step) ** 0.5 / (1 - 0.7**step)
            controls = (controls + size * momentum / np.sqrt(power + 1e-14)).clip(-1, 1)
    return best, best_returns


def _search_block(weights: Reals, refined: bool) -> Reals:
    plans, features = _pool()
    leaders = plans[np.arange(STYLES), (weights @ features).argmax(axis=2).T]
    for keep, *schedule in ROUNDS:
        leaders = _climb_each(leaders[:, :keep], weights, schedule)
    if refined:
        leaders = _climb_each(every_step(leaders), weights, list(_REFINEMENT))
    return leaders[:, 0]


def _climb_each(starts: Reals, weights: Reals, schedule: list) -> Reals:
    """Climb from (n, m, c, 2) starts, and sort each row's results from the best down."""
    n, m, length, _ = starts.shape
    course = Course.of(length, np.float32)
    controls, each = starts.reshape(n * m, length, 2).T, np.repeat(weights, m, axis=0).T
    blocks = [slice(first, first + BLOCK) for first in range(0, n * m, BLOCK)]
    climbed = [climb(course, controls[..., b].copy(), each[:, b], *schedule) for b in blocks]
    found, returns = (np.concatenate(part, axis=-1) for part in zip(*climbed, strict=True))
    order = np.argsort(-returns.reshape(n, m), axis=1, kind="stable")
    return found.T.reshape(starts.shape)[np.arange(n)[:, None], order]


@functools.cache
def _pool() -> tuple[Reals, Reals]:
    """(styles, size, 5, 2) plans and their (styles, 4, size) features.

    A style is a choice of sign for steering and acceleration in the first two controls.
    """
    rng = np.random.default_rng(0)
    shape = (STYLES, POOL_PER_STYLE)
    plans = rng.uniform(-1, 1, (*shape, PLAN_LENGTH, 2))
    # Best plans often hold a control at its limit, or barely steer.
    plans *= rng.choice([0.2, 1, 3], (*shape, 1, 2), p=[0.15, 0.25, 0.6])
    signs = 1 - 2 * (np.arange(STYLES)[:, None] >> np.arange(4) & 1)
    plans[:, :, :2] = abs(plans[:, :, :2]) * signs.reshape(STYLES, 1, 2, 2)
    single = plans.clip(-1, 1).astype(np.float32)
    return single, np.ascontiguousarray(drive_features(single).transpose(0, 2, 1), np.float32)


def _unit(weights: Floats) -> Reals:
    largest = abs(weights).max(axis=1, keepdims=True)
    return (weights / np.where(largest > 0, largest, 1)).astype(np.float32)


class DriverPlanner(EnvPlanner):
    noun = "drive"
    horizon = HORIZON
    # The speed stays within [−1, 1].
    feature_range = np.array([[0.0, 0.0, -1.0, 0.0], [1.0, 4.0, 1.0, 1.0]]) * FEATURE_SCALE

    def plan(self, weights: Floats, *, refined: bool = False) -> Plans:
        return plan(weights, refined=refined)

    def best_plan(self, weights: Floats) -> Plans:
        return _best_plan(type(self), tuple(weights.tolist()))

    def pool(self) -> list[list[Trajectory]]:
        return [_drives()]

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
def _drives() -> list[Trajectory]:
    """Random plans, and the best plans for random weights.

    Random plans alone differ too little for a noisy person to tell apart, and say nothing of which
    style of driving wins, which is what decides who is aligned.
    """
    rng = np.random.default_rng(0)
    planned = plan(rng.normal(size=(_POOL_DRIVES, len(FEATURE_NAMES)))).plans
    random = rng.uniform(-1, 1, (_POOL_DRIVES, PLAN_LENGTH, 2))
    random *= rng.choice([0.3, 1, 3], (_POOL_DRIVES, 1, 2))
    return [drive(each) for each in np.concatenate([planned, random]).round(3)]
