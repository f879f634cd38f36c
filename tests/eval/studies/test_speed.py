import gymnasium as gym
import numpy as np
import pytest

from vav_envs.tabular.solver import solve
from vav_eval import aligned_polytope
from vav_eval.studies import speed
from vav_eval.studies.speed.baseline import paper_faces
from vav_eval.studies.speed.worlds import car_rental


@pytest.mark.parametrize("seed", range(4))
def test_the_baseline_finds_the_faces_that_we_do(seed):
    env = gym.make("vav/Gridworld-v0", size=5, n_features=5, layout_seed=seed).unwrapped
    theirs, ours = paper_faces(env.layout, env.weights, env.gamma)[0], aligned_polytope(env).normals
    assert len(theirs) == len(ours)
    assert (theirs @ ours.T).max(axis=1) == pytest.approx(np.ones(len(ours)))


def test_a_benchmark_reports_itself_beside_its_baseline(tmp_path):
    rows = speed.run({"benchmark": "maze", "quick": True, "seed": 0})
    assert rows[0]["times faster"] == rows[0]["baseline seconds"] / rows[0]["seconds"]
    assert "value iteration" in str(speed.summarise(rows)[0])
    assert "install vav[speed]" in speed.summarise(rows)[0].title
    assert speed.draw(rows, tmp_path)[0].exists()


def test_the_car_rental_has_the_optimum_of_the_textbook():
    model = car_rental()
    solution = solve(model, model.weights, model.gamma)
    moves = solution.policy.reshape(21, 21) - 5
    assert (moves[20, 0], moves[0, 20], moves[0, 0], moves[20, 20]) == (5, -4, 0, 0)
    assert solution.values[0] == pytest.approx(420, abs=2)
