from itertools import combinations

import numpy as np
import pytest
from scipy.optimize import OptimizeResult

from vav_eval.polytope import programs


def distance_by_brute_force(cone, point):
    best = np.linalg.norm(point)
    for size in range(1, len(cone) + 1):
        for columns in combinations(cone.T, size):
            part = np.array(columns).T
            mix = np.maximum(np.linalg.lstsq(part, point)[0], 0)
            best = min(best, np.linalg.norm(point - part @ mix))
    return best


def lying(cone, point, maxiter):
    return np.ones(cone.shape[1]), 0.0


def giving_up(cone, point, maxiter):
    raise RuntimeError


@pytest.mark.parametrize("nnls", [programs.nnls, lying, giving_up])
def test_the_distance_to_a_cone_is_right_whatever_nnls_says(nnls, monkeypatch):
    monkeypatch.setattr(programs, "nnls", nnls)
    for problem in np.random.default_rng(0).integers(-1, 2, (60, 4, 7)).astype(float):
        cone, point = problem[:, 1:], problem[:, 0]
        mix, distance = programs.nearest_mix(cone, point)
        assert mix.min() >= 0
        assert distance == pytest.approx(distance_by_brute_force(cone, point), abs=1e-9)


def test_a_failed_linear_program_is_not_an_infeasible_one(monkeypatch):
    cost, rows = np.ones(1), np.array([[1.0], [-1.0]])
    assert programs.least_cost(cost, rows, np.array([3.0, -2.0])) == pytest.approx(2)
    assert programs.least_cost(cost, rows, np.array([1.0, -2.0])) == np.inf
    for claim in OptimizeResult(success=False, status=4), OptimizeResult(success=True, x=9 * cost):
        monkeypatch.setattr(programs, "linprog", lambda *_, claim=claim, **__: claim)
        assert programs.least_cost(cost, rows, np.array([3.0, -2.0])) is None
