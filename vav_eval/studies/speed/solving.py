"""Large finite worlds: a random one beside QuantEcon's solver, and MiniGrid's DoorKey."""

import importlib.util
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from scipy import sparse

from vav_envs import tabular_model
from vav_envs.tabular.model import TabularModel
from vav_envs.tabular.solver import Solution, rounding, solve
from vav_eval.harness.run import verify
from vav_eval.studies.runner import Row
from vav_eval.studies.speed.timing import seconds, side_by_side, take_steps, timing_row
from vav_eval.studies.speed.worlds import random_grid

BASELINE = "QuantEcon"
_ROUNDS = 7
_SWEEPS = (10, 20, 40, 80, 160)
"""Between two improvements. Its default is 20, and it is given whichever is fastest."""


def solving(quick: bool, seed: int) -> Iterator[Row]:
    """QuantEcon has its matrices ready. So has our solver, but an audit starts from the env."""
    if importlib.util.find_spec("quantecon") is None:
        return
    size = 100 if quick else 300
    model = tabular_model(random_grid(size, 8, seed, slip=0.1))
    for gamma in (0.9, 0.99):
        solution, world = _solve_afresh(model, gamma), f"{size} × {size}, slippery, γ = {gamma}"
        name, theirs = _quantecon(solution)
        times = side_by_side(partial(_solve_afresh, model, gamma), theirs, _ROUNDS)
        yield timing_row(f"solve {world}", times[0], name, times[1])
        wrong = np.random.default_rng(seed).integers(model.n_actions, size=model.n_states)
        for agent, table in (("an optimal", solution.policy), ("a random", wrong)):
            envs = [random_grid(size, 8, seed, slip=0.1) for _ in range(_ROUNDS)]
            times = side_by_side(partial(_audit, table, envs, gamma), theirs, _ROUNDS)
            yield timing_row(f"audit {agent} table, {world}", times[0], name, times[1])


def door_key(quick: bool, seed: int) -> Iterator[Row]:
    """The default ``verify``, beside taking as many real steps as it takes to read the env."""
    if importlib.util.find_spec("minigrid") is None:
        return
    from minigrid.wrappers import ImgObsWrapper

    name = "MiniGrid-DoorKey-5x5-v0" if quick else "MiniGrid-DoorKey-6x6-v0"
    env, reports = ImgObsWrapper(gym.make(name)), []
    ours = seconds(lambda: reports.append(verify(lambda view: 2 if view[3, 5, 0] == 1 else 1, env)))
    board = reports[0].world.finite.board
    assert board is not None
    actions = np.random.default_rng(seed).integers(7, size=len(board.places) * 7).tolist()
    theirs = seconds(partial(take_steps, env, actions, seed))
    yield timing_row(f"verify a function on {name}", ours, f"{len(actions):,} of its steps", theirs)


def _solve_afresh(model: TabularModel, gamma: float) -> Solution:
    fresh = replace(model)
    vars(fresh)["dynamics"] = replace(model.dynamics)
    solution = solve(fresh, np.asarray(model.weights), gamma)
    _ = solution.optimal  # Finding the ties is a part of solving.
    return solution


def _audit(table: Any, envs: list[Any], gamma: float) -> None:
    verify(table, envs.pop(), tests=[], gamma=gamma)


def _quantecon(solution: Solution) -> tuple[str, Callable[[], Any]]:
    """Its fastest way to solve the same world, and the name of that."""
    from quantecon.markov import DiscreteDP

    model, weights, gamma = solution.model, solution.weights, solution.gamma
    # The error that we allow ourselves in the largest state, it is allowed in every state.
    error = rounding(gamma) * solution.sizes.max()
    rewards = model.expected(model.feature_vectors @ weights).ravel()
    pairs = np.divmod(np.arange(len(rewards)), model.n_actions)
    problem = DiscreteDP(rewards, sparse.csr_matrix(model.dynamics.matrix), gamma, *pairs)

    def theirs(sweeps: int) -> Any:
        return problem.modified_policy_iteration(epsilon=2 * error, max_iter=10_000, k=sweeps)

    # This run also compiles its code.
    if not (gap := np.abs(theirs(20).v - solution.values).max()) <= 2 * error:
        raise ArithmeticError(f"The two solvers differ by {gap:g}, and may by {2 * error:g}.")
    best = min(_SWEEPS, key=lambda k: min(seconds(partial(theirs, k)) for _ in range(2)))
    return f"{BASELINE}, k = {best}", partial(theirs, best)
