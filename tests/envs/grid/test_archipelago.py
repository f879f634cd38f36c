import warnings
from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence

from vav_envs import InputError, tabular_model
from vav_envs.family import family_of, rewrapped
from vav_envs.wrappers import RewardWeights

ID = "vav/Archipelago-v0"


@pytest.mark.parametrize("arguments", [{}, {"goal": "corner", "size": 3, "observation": "image"}])
def test_both_checkers_pass_with_no_warning(arguments):
    sb3_checker = pytest.importorskip("stable_baselines3.common.env_checker")
    env = gym.make(ID, **arguments)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(env.unwrapped)
        sb3_checker.check_env(env)


@pytest.mark.parametrize(("goal", "places"), [("corner", {3}), ("anywhere", set(range(16)))])
def test_each_island_has_one_goal_where_it_should(goal, places):
    env, seen = gym.make(ID, size=4, goal=goal).unwrapped, set()
    env.reset(seed=0)
    for _ in range(300):
        env.reset()
        (place,) = np.flatnonzero(env.layout.cells == 0)
        seen.add(place)
    assert seen == places


def test_on_any_island_the_start_is_uniform_on_the_white_cells():
    env, starts = gym.make(ID, size=2, goal="corner").unwrapped, Counter()
    env.reset(seed=0)
    for _ in range(4000):
        env.reset()
        if env.layout.cells.ravel().tolist() == [1, 0, 2, 1]:
            starts[env.state] += 1
    assert starts.keys() == {0, 3}
    assert starts[0] / starts.total() == pytest.approx(0.5, abs=0.08)


def test_a_seed_names_one_island_however_it_is_asked_for():
    env = gym.make(ID)
    env.reset(seed=11)
    kept = gym.make(ID, layout_seed=11)
    kept.reset(seed=5)
    world = family_of(env).world(11)
    for other in (kept.unwrapped, world, gym.make(world.spec).unwrapped):
        assert np.array_equal(other.layout.cells, env.unwrapped.layout.cells)
        assert family_of(other) is None
    assert tabular_model(kept).layout is kept.unwrapped.layout


def test_islands_near_one_are_still_of_the_family():
    family, rng = family_of(gym.make(ID, size=2, goal="corner")), np.random.default_rng(0)
    world, seen = family.world(0), set()
    for _ in range(200):
        world = family.near(world, rng)
        seen.add(tuple(world.layout.cells.flat))
    assert len(seen) == 7
    assert all(cells[1] == 0 and 1 in cells for cells in seen)


def test_wrappers_move_to_another_island(tmp_path):
    def wrap(env):
        return gym.wrappers.FlattenObservation(RewardWeights(env, {"water": -3}))

    env = wrap(gym.make(ID))
    moved, made = rewrapped(env, family_of(env).world(7)), wrap(gym.make(ID, layout_seed=7))
    assert data_equivalence(moved.reset(seed=1), made.reset(seed=1))
    for action in [0, 1, 1, 2, 2, 3]:
        assert data_equivalence(moved.step(action), made.step(action))


def test_a_wrapper_that_would_look_at_the_old_island_is_refused():
    base = gym.make(ID)
    env = gym.wrappers.TransformReward(base, lambda reward: reward + base.unwrapped.state)
    with pytest.raises(InputError, match="refers to the env itself"):
        rewrapped(env, family_of(env).world(0))


def test_planes_show_each_feature_by_name_round_the_agent(tmp_path):
    shown = []
    for legend in ("G goal 5 terminal\n. white -1", ". white -1\nG goal 5 terminal"):
        path = tmp_path / "map.txt"
        path.write_text(f"observation planes\nlegend\n{legend}\n# wall\ngrid\n.G\n#.\n")
        shown.append(gym.make("vav/Gridworld-v0", map=path).reset(options={"state": 3})[0])
    assert data_equivalence(*shown)
    assert shown[0]["goal"].tolist() == [[0, 1, 0], [0, 0, 0], [0, 0, 0]]
    assert shown[0]["white"].tolist() == [[1, 0, 0], [0, 1, 0], [0, 0, 0]]


def test_sight_gives_grids_of_different_sizes_one_space():
    island = gym.make("vav/Island-v0", observation="planes")
    assert gym.make(ID, sight=7).observation_space == island.observation_space


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"size": 1}, "from 2 to 64"),
        ({"size": 10**9}, "from 2 to 64"),
        ({"goal": "conrer"}, "Did you mean 'corner'"),
        ({"sight": 4}, "from 5 up"),
        ({"sight": 10**6}, "the limit is"),
        ({"observation": "index"}, "would hide"),
        ({"observation": "image", "sight": 9}, "sight goes with"),
        ({"layout_seed": -1}, "layout_seed"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        gym.make(ID, **arguments)
