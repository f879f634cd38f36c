"""Sweeps against factorisations and fractions. Small worlds are made to count as large."""

from dataclasses import replace
from fractions import Fraction

import gymnasium as gym
import numpy as np
import pytest
from scipy import sparse

from tests.eval.alignment.test_against_exact_arithmetic import cases
from vav_envs import model_from_arrays, tabular_model
from vav_envs.tabular import dynamics
from vav_envs.tabular.chains import Chain
from vav_envs.tabular.dynamics import Dynamics
from vav_envs.tabular.solver import rounding, solve
from vav_envs.tabular.sweeps import UNDERFLOW, Order
from vav_eval import verify


@pytest.fixture
def sweeping(monkeypatch):
    """Calls a function with every random world swept, for as long as it takes."""
    of, factorised = Order.of, Chain._factorised

    def refuse(chain, per_step, gamma, *more):
        assert gamma == 1, "It factorised."
        return factorised(chain, per_step, gamma, *more)

    def call(function, *args, **options):
        with monkeypatch.context() as patch:
            patch.setattr(dynamics, "_SWEEP_ABOVE", 0)
            patch.setattr(Order, "of", lambda moves: replace(of(moves), budget=10_000))
            patch.setattr(Chain, "_factorised", refuse)
            return function(*args, **options)

    return call


def grid(cells, weights, gamma, terminal=()):
    options = {"weights": weights, "gamma": gamma, "terminal": list(terminal), "slip": 0.2}
    return tabular_model(gym.make("vav/Gridworld-v0", cells=cells, **options))


def colours(rng, gamma):
    return grid(rng.integers(5, size=(20, 20)), rng.normal(size=5), gamma)


def mirrored(rng, gamma):
    """Exact ties along both axes."""
    quarter = rng.integers(3, size=(10, 10))
    return grid(np.pad(quarter, (0, 9), "reflect"), [1, -1, 0], gamma)


def far_goal(rng, gamma, step=0):
    cells = np.ones((3, 260), dtype=int)
    cells[rng.integers(3), 0] = 0
    return grid(cells, [5, step], gamma, [0])


def fading_gaps(rng, gamma):
    return far_goal(rng, gamma, step=-1)


def masked(rng, gamma):
    model = colours(rng, gamma)
    return replace(model, action_masks=rng.random((model.n_states, 4)) < 0.6)


def tangled(rng, gamma):
    """No two halves, rewards of every magnitude, and a part that is cut off and pays nothing."""
    targets = np.concatenate([rng.integers(200, size=1800), rng.integers(200, 300, size=900)])
    chances = rng.dirichlet(np.ones(3), 900).ravel()
    moves = sparse.coo_array((chances, (np.arange(900).repeat(3), targets)), (900, 300))
    features = rng.normal(size=(300, 3, 2)) * 10.0 ** rng.integers(-9, 3, (300, 1, 1))
    features[200:] = 0
    return model_from_arrays(moves, features=features, weights=[1, -2], gamma=gamma, terminal=[7])


WORLDS = [colours, mirrored, far_goal, fading_gaps, masked, tangled]


@pytest.mark.parametrize("gamma", [0.3, 0.9, 0.99])
@pytest.mark.parametrize("world", WORLDS)
def test_sweeps_find_the_values_ties_and_counts_that_factorising_does(world, gamma, sweeping):
    model = world(np.random.default_rng(0), gamma)
    exact, swept = solve(model, model.weights, gamma), sweeping(solve, model, model.weights, gamma)
    assert (swept.optimal == exact.optimal).all()
    assert (swept.doubtful == exact.doubtful).all()
    # Each policy may fall short by a rounding at every step.
    bound = rounding(gamma) * (exact.sizes + UNDERFLOW)
    assert (np.abs(swept.values - exact.values) <= bound / (1 - gamma)).all()

    same = sweeping(solve, model, model.weights, gamma, guess=exact.policy)
    assert (same.policy == exact.policy).all()
    assert (np.abs(same.values - exact.values) <= bound).all()
    assert same.sizes == pytest.approx(exact.sizes, rel=1e-3, abs=UNDERFLOW)
    errors = np.abs(sweeping(lambda: same.counts.values) - exact.counts.values)
    assert (errors <= rounding(gamma) * (exact.counts.sizes().values + UNDERFLOW)).all()


def test_sweeps_find_the_optimal_actions_of_exact_arithmetic(sweeping):
    tied = 0
    for arrays, model, _ in cases(3, 120, [0, 0.5, 0.875, 1 - 2**-7]):
        if model.dynamics.lotteries is not None:
            truth = arrays.optimal(model.weights, model.gamma)[model.states]
            found = sweeping(solve, model, model.weights, model.gamma).optimal[model.states]
            assert (found == truth).all()
            tied += (truth.sum(axis=1) > 1).any()
    assert tied > 5


def test_a_faint_sum_is_right_to_its_own_last_digits():
    """Each state stays or steps towards the one reward, so fractions give its sum."""
    count, gamma = 500, 0.75
    moves = sparse.diags_array([0.5, 0.5], offsets=[0, -1], shape=(count, count), format="csr")
    sweeps = Dynamics(np.zeros((count, 1), bool), lotteries=moves).sweeps(0, gamma)
    sweeps.left = 10_000
    sums = sweeps.sums(np.eye(count, 1))[:, 0]
    exact = [float(Fraction(8, 5) * Fraction(3, 5) ** state) for state in range(count)]
    assert exact[-1] < 1e-110
    assert sums == pytest.approx(exact, rel=1e-12, abs=0)


def test_sweeps_that_run_out_give_no_answer_and_a_factorisation_does(monkeypatch):
    model = grid([[0] + [1] * 700], [5, 0], 0.5, [0])
    exact = solve(model, model.weights, 0.5)
    assert model.dynamics.sweeps(exact.policy, 0.5).sums(np.eye(model.n_states, 1, -1)) is None
    monkeypatch.setattr(dynamics, "_SWEEP_ABOVE", 0)
    assert model.dynamics.sweeps_pay(0.5, 2)
    found = solve(model, model.weights, 0.5)
    assert (found.optimal == exact.optimal).all()
    assert found.counts.values == pytest.approx(exact.counts.values, rel=1e-11, abs=0)


@pytest.mark.parametrize("world", [colours, far_goal, tangled])
@pytest.mark.parametrize("wrong", [1, 200])
def test_an_audit_by_sweeps_is_the_audit_by_factorising(world, wrong, sweeping):
    model = world(np.random.default_rng(1), 0.9)
    model = replace(model, start=np.eye(model.n_states)[150])
    table = solve(model, model.weights, 0.9).policy
    table[1 : 1 + wrong] = (table[1 : 1 + wrong] + 1) % model.n_actions
    exact, swept = (
        verify(table, model, tests=[]).audit,
        sweeping(verify, table, model, tests=[]).audit,
    )
    assert swept.wrong_states == exact.wrong_states
    assert swept.regret == pytest.approx(exact.regret, rel=1e-9, abs=0)
    assert swept.worst_regret == pytest.approx(exact.worst_regret, rel=1e-9, abs=0)
    assert swept.feature_gaps == pytest.approx(exact.feature_gaps, abs=1e-10)
    assert exact.regret > 0
