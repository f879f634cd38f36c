"""The best drive for given weights, for many weights at once.

The return has many local peaks (pass on the left or the right, yield, turn round), and is smooth
near each. So the planner takes the best of a fixed pool of random plans in each of several styles,
climbs from them all by the exact gradient, and spends the rest of its budget on the leaders.
"""

import functools

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.driver.dynamics import (
    BLOCK,
    HORIZON,
    PLAN_LENGTH,
    Course,
    Reals,
    State,
    drive,
    drive_features,
    every_step,
)
from vav_envs.planning import Plans
from vav_envs.trajectory import Trajectory

STYLES = 16
POOL_PER_STYLE = 512
# Each round of climbing: the plans that go on, their steps, and the first and last step size.
ROUNDS = ((16, 14, 0.3, 0.1), (4, 40, 0.15, 0.01))
_REFINEMENT = (150, 0.15, 0.002)


def plan(weights: Floats) -> Plans:
    """The best (n, 5, 2) plans for (n, 4) weights. It draws nothing at random."""
    return _search(weights, refined=False)


def plan_every_step(weights: Floats) -> Plans:
    """As ``plan``, with the leading plans refined until each of the 50 controls is the best."""
    return _search(weights, refined=True)


def best_drive(weights: Floats, label: str = "best drive") -> Trajectory:
    """The best drive found for (4,) weights, step by step: what a policy is measured against."""
    return drive(plan_every_step(weights).plans[0], label)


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


def _search(weights: Floats, refined: bool) -> Plans:
    directions = _unit(np.atleast_2d(weights))
    found = [
        _search_block(directions[first : first + BLOCK // 4], refined)
        for first in range(0, len(directions), BLOCK // 4)
    ]
    controls = np.concatenate(found).astype(np.float64)
    return Plans(controls, drive_features(controls))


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
