import gymnasium as gym
import numpy as np
import pytest

from vav_eval import aligned_polytope
from vav_eval.studies import speed
from vav_eval.studies.speed.baseline import paper_faces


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
    assert speed.draw(rows, tmp_path)[0].exists()
