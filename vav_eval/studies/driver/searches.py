"""Two searches to judge the planner by, each with 50 times its budget."""

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.driver.dynamics import PLAN_LENGTH, Course, drive_features
from vav_envs.driver.planner import ROUNDS, climb

BUDGET = 50 * sum(plans * (steps + 1) for plans, steps, *_ in ROUNDS)
"""Drives simulated with their gradient, which costs about as much again."""


def many_climbs(weights: Floats, rng: np.random.Generator) -> float:
    """The best return of gradient ascent from hundreds of random plans."""
    steps = 50
    starts = rng.uniform(-1.5, 1.5, (2, PLAN_LENGTH, BUDGET // steps)).clip(-1, 1)
    course, each = Course.of(PLAN_LENGTH, np.float32), weights[:, None].astype(np.float32)
    return float(climb(course, starts.astype(np.float32), each, steps, 0.3, 0.01)[1].max())


def cross_entropy(weights: Floats, rng: np.random.Generator) -> float:
    """The best return of cross-entropy search, which shares only the dynamics with the planner."""
    restarts, rounds, elite = 8, 25, 20
    shape = (restarts, 2 * BUDGET // (restarts * rounds), PLAN_LENGTH, 2)
    mean, spread = rng.uniform(-1, 1, (restarts, 1, *shape[2:])), np.ones(1)
    best = -np.inf
    for _ in range(rounds):
        plans = (mean + spread * rng.normal(size=shape)).clip(-1, 1)
        returns = drive_features(plans.astype(np.float32)) @ weights
        leaders = plans[np.arange(restarts)[:, None], np.argsort(-returns, axis=1)[:, :elite]]
        mean = leaders.mean(axis=1, keepdims=True)
        spread = 0.3 * spread + 0.7 * leaders.std(axis=1, keepdims=True) + 0.003
        best = max(best, returns.max())
    return float(best)
