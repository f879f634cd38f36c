import itertools

import gymnasium as gym
import numpy as np
import pytest

from tests.brute_force import Grid, random_grid
from vav_envs import tabular_model
from vav_envs.tabular.chains import Chain
from vav_envs.tabular.solver import optimal_actions, solve

ISLAND = ["RD RD RD D DL DL DL L", "R RD RD D DL DL L L", "R R R G L L L L"]
LAVA = ["RD D L R R R G", "RD D D D R UR U", "R R R R R UR U"]


def solved(env):
    model = tabular_model(env)
    return solve(model, model.weights, model.gamma)


@pytest.mark.parametrize(
    ("env", "value", "actions"),
    [("vav/Island-v0", 44.816529, ISLAND), ("vav/Lava-v0", 34.358994, LAVA)],
)
def test_the_benchmarks_have_their_known_values_and_actions(env, value, actions):
    solution = solved(gym.make(env))
    assert solution.start_value == pytest.approx(value, abs=1e-6)
    for state, letters in enumerate(" ".join(actions).split()):
        if letters != "G":
            assert "".join(np.array(list("URDL"))[solution.optimal[state]]) == letters


def test_values_and_successor_features_agree_with_value_iteration():
    rng = np.random.default_rng(0)
    for _ in range(100):
        grid, weights = random_grid(rng, 4), rng.standard_normal(4)
        solution = solved(grid.env(weights))
        expected = grid.q_values(weights)[grid.live]
        assert solution.q_values[grid.live] == pytest.approx(expected, abs=1e-10)
        assert (solution.successor_features @ weights)[grid.live] == pytest.approx(expected)
        assert not solution.doubtful.any()


def test_no_policy_of_a_tiny_world_beats_the_solution():
    grid, weights = Grid([[0, 1], [2, 1]], [], 0.3, 0.9), [0.3, -1, 0.5]
    every = [
        grid.values(np.eye(4)[list(p)], weights) for p in itertools.product(range(4), repeat=4)
    ]
    assert solved(grid.env(weights)).values == pytest.approx(np.max(every, axis=0))


def test_solving_agents_together_is_the_same_as_one_by_one():
    rng = np.random.default_rng(1)
    for _ in range(15):
        grid, weights = random_grid(rng, 4), rng.integers(-2, 3, (12, 4)).astype(float)
        together = optimal_actions(tabular_model(grid.env(np.ones(4))), weights, grid.gamma)
        for agent, optimal in zip(weights, together, strict=True):
            assert (optimal == grid.optimal(agent))[grid.live].all()


def test_a_discount_of_zero_is_greedy():
    solution = solved(gym.make("vav/Gridworld-v0", cells=[[0, 1, 2]], weights=[1, 0, 9], gamma=0))
    assert solution.values.tolist() == [1, 9, 9]


def test_a_long_maze_is_solved_exactly():
    cells = np.ones((81, 80), dtype=int)
    cells[1::2] = 2
    cells[1::4, -1] = cells[3::4, 0] = 1
    cells[0, 0] = 0
    weights, gamma = [50, -1, -2000], 0.999
    env = gym.make("vav/Gridworld-v0", cells=cells, terminal=[0, 2], weights=weights, gamma=gamma)
    solution, steps = solved(env), (cells == 1).sum()
    exact = 50 * gamma ** (steps - 1) - (1 - gamma ** (steps - 1)) / (1 - gamma)
    assert solution.values[-1] == pytest.approx(exact, rel=1e-12)
    assert (solution.optimal[cells.ravel() == 1].sum(axis=1) == 1).all()


@pytest.mark.parametrize(("step_cost", "doubtful"), [(-1, True), (0, False)])
def test_gaps_that_discounting_hides_are_counted(step_cost, doubtful):
    cells = [[0] + [1] * 600]
    env = gym.make("vav/Gridworld-v0", cells=cells, terminal=[0], weights=[5, step_cost], gamma=0.9)
    solution = solved(env)
    tied = solution.model.reachable & (solution.optimal.sum(axis=1) > 1)
    assert (solution.doubtful == tied).all()
    assert tied.any() == doubtful
    assert not tied[:150].any()


@pytest.mark.parametrize("gamma", [0.5, 0.99])
def test_sums_in_a_large_world_satisfy_the_bellman_equation(gamma):
    rng = np.random.default_rng(0)
    env = gym.make("vav/Gridworld-v0", cells=rng.integers(40, size=(150, 150)), terminal=[0])
    dynamics = tabular_model(env).dynamics
    policy, per_step = rng.integers(4, size=150**2), rng.standard_normal((150**2, 3))
    sums = Chain(dynamics, policy).totals(per_step, gamma)
    assert np.abs(per_step + gamma * (dynamics.moves(policy) @ sums) - sums).max() < 1e-11
