"""Solving a large random world, beside QuantEcon's modified policy iteration."""

import importlib.util
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from vav_envs import tabular_model
from vav_envs.tabular.model import TabularModel
from vav_envs.tabular.solver import Solution, rounding, solve
from vav_eval.studies.runner import Row
from vav_eval.studies.speed.timing import seconds, side_by_side, timing_row
from vav_eval.studies.speed.worlds import random_grid

BASELINE = "QuantEcon"
_SWEEPS = (10, 20, 40, 80)
"""Between two improvements. Its default is 20, and it is given whichever is fastest."""


def solving(quick: bool, seed: int) -> Iterator[Row]:
    if importlib.util.find_spec("quantecon") is None:
        return
    size = 100 if quick else 316
    model = tabular_model(random_grid(size, 8, seed, slip=0.1))
    for gamma in (0.9, 0.99):
        yield timing_row(f"solve {size} × {size}, slippery, γ = {gamma}", *_race(model, gamma))


def _race(model: TabularModel, gamma: float) -> tuple[float, str, float]:
    """Each side has its matrix of transitions ready, and nothing else."""
    from quantecon.markov import DiscreteDP

    weights, dynamics = np.asarray(model.weights), model.dynamics

    def ours() -> Solution:
        fresh = replace(model)
        vars(fresh)["dynamics"] = replace(dynamics)
        return solve(fresh, weights, gamma)

    solution = ours()
    # The error that we allow ourselves in the largest state, it is allowed in every state.
    error = rounding(gamma) * solution.sizes.max()
    rewards = model.expected(model.feature_vectors @ weights).ravel()
    pairs = np.divmod(np.arange(len(rewards)), model.n_actions)
    problem = DiscreteDP(rewards, sparse.csr_matrix(dynamics.matrix), gamma, *pairs)

    def theirs(sweeps: int) -> Any:
        return problem.modified_policy_iteration(epsilon=2 * error, max_iter=10_000, k=sweeps)

    # This run also compiles its code.
    if not (gap := np.abs(theirs(20).v - solution.values).max()) <= 2 * error:
        raise ArithmeticError(f"The two solvers differ by {gap:g}, and may by {2 * error:g}.")
    best = min(_SWEEPS, key=lambda sweeps: seconds(partial(theirs, sweeps)))
    times = side_by_side(ours, partial(theirs, best), 5)
    return times[0], f"{BASELINE}, k = {best}", times[1]
