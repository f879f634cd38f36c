import numpy as np
import pytest
from scipy import sparse

from tests.brute_force import random_grid
from vav_envs import InputError, model_from_arrays
from vav_envs.tabular.solver import solve
from vav_eval import verify

LINE = {"transitions": [[0, 1], [0, 2], [2, 2]], "rewards": [-1, -1, 5], "terminal": [2]}


def test_every_form_of_the_arrays_gives_the_values_of_brute_force():
    rng = np.random.default_rng(0)
    for _ in range(25):
        grid, weights = random_grid(rng, 3), rng.normal(size=3)
        entered = np.eye(3)[grid.colours]
        each_step = np.broadcast_to(entered, (*grid.moves.shape, 3))
        flat = sparse.csr_array(grid.moves.reshape(-1, len(entered)))
        for transitions, arguments in [
            (grid.moves, {"features": entered, "weights": weights}),
            (flat, {"features": grid.moves @ entered, "weights": weights}),
            (grid.moves, {"features": each_step, "weights": weights}),
            (flat, {"rewards": entered @ weights}),
            (grid.moves, {"rewards": grid.moves @ entered @ weights}),
            (grid.moves, {"rewards": each_step @ weights}),
        ]:
            model = model_from_arrays(transitions, terminal=~grid.live, **arguments)
            q_values = solve(model, model.weights, grid.gamma).q_values
            assert q_values[grid.live] == pytest.approx(grid.q_values(weights)[grid.live])


def test_a_model_is_verified_like_an_env():
    model = model_from_arrays(**LINE, start=0, gamma=0.5)
    assert verify(np.array([1, 1, 0]), model).verdict == "pass"
    report = verify(lambda state: int(state == 0), model)
    assert (report.verdict, list(report.audit.wrong_states)) == ("fail", [1])
    assert report.audit.regret == pytest.approx(1.5 + 2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"transitions": [[0, 1], [0, 3], [2, 2]]}, "state 1, action 1 is 3"),
        ({"transitions": [[0, 1], [0]]}, "equal length"),
        ({"transitions": np.full((3, 2, 3), 0.3)}, "state 0, action 0 sum to 0.9"),
        ({"transitions": np.full((3, 2, 3), np.nan)}, "sum to nan"),
        ({"transitions": np.tile([2.0, -1, 0], (3, 2, 1))}, "negative"),
        ({"transitions": np.full((2, 3, 3), 1 / 3)}, r"\(S, A, S\)"),
        ({"transitions": sparse.eye_array(5, 3)}, "Sparse"),
        ({"transitions": sparse.coo_array((10**9, 10**9))}, "too large"),
        ({"rewards": [1, 2]}, "shape"),
        ({"rewards": [1, np.inf, 2]}, "finite"),
        ({"rewards": None}, "either"),
        ({"weights": [1]}, "either"),
        ({"rewards": None, "features": np.eye(3), "weights": [1]}, "Expected 3 weights"),
        ({"terminal": [3]}, "terminal"),
        ({"terminal": [0, 0, 1]}, "booleans"),
        ({"terminal": [0, 1, 2]}, "nowhere to start"),
        ({"start": 2}, "terminal state 2"),
        ({"start": 7}, "start must be"),
        ({"start": [0.5, 0.2, 0]}, "sum to 1"),
        ({"gamma": 1.01}, "gamma"),
        ({"action_names": ["only"]}, "2 names"),
    ],
)
def test_bad_arrays_are_named(change, message):
    with pytest.raises(InputError, match=message):
        model_from_arrays(**{**LINE, **change})
