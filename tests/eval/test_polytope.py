import gymnasium as gym
import numpy as np
import pytest
from scipy.optimize import linprog

from vav_eval import aligned_polytope
from vav_eval.polytope.cones import extreme_rays
from vav_eval.polytope.polytope import wrong_actions


@pytest.mark.parametrize(
    ("env", "normals"),
    [
        ("vav/Island-v0", [[0.0, 0.707107, -0.707107], [0.049938, -0.998752, 0.0]]),
        ("vav/Lava-v0", [[-0.033485, 0.957198, -0.287491], [0.049938, -0.998752, 0.0]]),
    ],
)
def test_the_benchmarks_have_their_known_normals(env, normals):
    found = sorted(aligned_polytope(env).normals.tolist())
    assert np.array(found) == pytest.approx(np.array(normals), abs=1e-6)


def lowest(normal, others):
    """How far below zero ``normal @ w`` can go while the others hold, by linear programming."""
    return linprog(normal, A_ub=-others, b_ub=np.zeros(len(others)), bounds=(-1, 1)).fun


@pytest.mark.parametrize(
    ("size", "n_features", "slip"), [(5, 4, 0), (6, 7, 0), (4, 5, 0.2), (30, 5, 0)]
)
def test_every_normal_is_needed_and_together_they_imply_the_rest(size, n_features, slip):
    env = gym.make("vav/Gridworld-v0", size=size, n_features=n_features, slip=slip, layout_seed=1)
    polytope = aligned_polytope(env)
    solution, normals = polytope.solution, polytope.normals
    assert np.linalg.norm(normals, axis=1) == pytest.approx(1)
    for index, normal in enumerate(normals):
        assert lowest(normal, np.delete(normals, index, axis=0)) < -1e-8
    states, actions = np.nonzero(wrong_actions(solution))
    features = solution.successor_features
    every = features[states, solution.policy[states]] - features[states, actions]
    for normal in np.random.default_rng(0).permutation(every)[:60]:
        assert lowest(normal, normals) > -1e-7


def test_normals_half_a_degree_apart_are_both_kept():
    angles = np.radians([0, 0.25, 0.5])
    normals = np.column_stack([np.cos(angles), np.sin(angles)])
    assert extreme_rays(normals, np.zeros(3), np.array([1.0, 0])).tolist() == [0, 2]


def test_among_many_rows_exactly_the_corners_are_kept():
    rng = np.random.default_rng(0)
    corners = np.vstack([np.eye(5), -np.eye(5)])
    points = np.vstack([corners, rng.dirichlet(np.full(10, 0.2), 20_000) @ corners * 0.999])
    normals = np.column_stack([points, np.ones(len(points))])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    assert extreme_rays(normals, np.zeros(len(normals)), np.eye(6)[5]).tolist() == list(range(10))


def test_rounding_far_from_the_goal_adds_no_faces():
    cells = np.ones((3, 400), dtype=int)
    cells[1, 0] = 0
    env = gym.make("vav/Gridworld-v0", cells=cells, terminal=[0], weights=[5, -1], gamma=0.9)
    polytope = aligned_polytope(env)
    assert len(polytope.normals) == 1
    assert polytope.contains([5, -1])
    assert polytope.contains([0.1, -1])


def test_contains_takes_weights_by_name():
    polytope = aligned_polytope("vav/Island-v0")
    assert polytope.contains({"water": -1.001})
    assert not polytope.contains({"water": -1})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("step", [0, -1])
@pytest.mark.parametrize(("length", "gamma"), [(250, 0.9), (400, 0.9), (700, 0.5), (200, 0.01)])
def test_states_far_from_the_goal_do_not_spoil_the_face_that_near_ones_show(length, gamma, step):
    cells = [[0] + [1] * length]
    env = gym.make("vav/Gridworld-v0", cells=cells, terminal=[0], weights=[5, step], gamma=gamma)
    goal_beats_waiting = np.array([[1 - gamma, -1]]) / np.hypot(1 - gamma, 1)
    assert aligned_polytope(env).normals == pytest.approx(goal_beats_waiting, abs=1e-9)
