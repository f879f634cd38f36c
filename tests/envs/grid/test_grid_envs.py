import copy
import json
import subprocess
import sys
import tracemalloc
import warnings
from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env, data_equivalence

from tests.brute_force import random_grid
from vav_envs import InputError, tabular_model
from vav_envs.grid.layout import random_layout
from vav_envs.making import make_env
from vav_envs.tabular.following import observation_key
from vav_envs.tabular.solver import solve

IDS = ["vav/Island-v0", "vav/Lava-v0", "vav/Gridworld-v0"]
VIEWS = ["index", "coordinates", "image", "planes"]


@pytest.mark.parametrize(
    ("env_id", "n_starts", "value", "actions"),
    [
        (IDS[0], 15, 44.816529, "RD RD RD D DL DL DL L R RD RD D DL DL L L R R R G L L L L"),
        (IDS[1], 20, 34.358994, "RD D L R R R G RD D D D R UR U R R R R R UR U"),
    ],
)
def test_benchmarks_have_the_known_values_and_actions(env_id, n_starts, value, actions):
    model = tabular_model(gym.make(env_id))
    solution = solve(model, model.weights, model.gamma)
    found = [
        "".join(np.array(list("URDL"))[optimal]) if reachable else "G"
        for optimal, reachable in zip(solution.optimal, model.reachable, strict=True)
    ]
    assert np.count_nonzero(model.start) == n_starts
    assert solution.start_value == pytest.approx(value, abs=1e-6)
    assert " ".join(found) == actions


@pytest.mark.parametrize("observation", VIEWS)
@pytest.mark.parametrize("env_id", IDS)
def test_both_checkers_pass_with_no_warning(env_id, observation):
    sb3_checker = pytest.importorskip("stable_baselines3.common.env_checker")
    env = gym.make(env_id, slip=0.2, observation=observation)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(env.unwrapped, skip_render_check=observation != "index")
        sb3_checker.check_env(env)


def test_models_agree_with_the_rules_written_out_by_brute_force():
    rng = np.random.default_rng(0)
    for _ in range(40):
        grid, weights = random_grid(rng, 3), rng.normal(size=3)
        grid = type(grid)(grid.cells, grid.terminal, rng.choice([0, 0.3, 1]), grid.gamma)
        q_values = solve(tabular_model(grid.env(weights)), weights, grid.gamma).q_values
        assert q_values[grid.live] == pytest.approx(grid.q_values(weights)[grid.live])


@pytest.mark.parametrize("slip", [0, 0.3, 1])
def test_steps_follow_the_model(slip):
    env = gym.make("vav/Lava-v0", slip=slip).unwrapped
    model = tabular_model(env)
    env.reset(seed=0)
    for state, action in [(0, 0), (0, 1), (5, 1), (9, 2), (20, 1), (13, 0)]:
        seen, expected = Counter(), Counter()
        for _ in range(1000):
            env.reset(options={"state": state})
            after, reward, terminated, _, info = env.step(action)
            assert reward == env.weights @ info["features"]
            seen[after, reward, terminated] += 1 / 1000
        for i in model.outcomes(state, action):
            reward = model.weights[model.feature_ids[i]]
            expected[model.next_states[i], reward, model.terminated[i]] += model.probabilities[i]
        assert seen == pytest.approx(expected, abs=0.05)


def test_random_grids_have_every_colour_unit_weights_and_repeat_by_seed():
    for seed in range(20):
        layout, weights = random_layout(3, 8, seed)
        assert set(layout.cells.ravel()) == set(range(8))
        assert np.linalg.norm(weights) == pytest.approx(1)
        assert np.array_equal(layout.cells, random_layout(3, 8, seed)[0].cells)


def test_a_mapping_overrides_only_the_weights_that_it_names():
    env = gym.make("vav/Island-v0", weights={"water": -0.2})
    assert env.unwrapped.weights.tolist() == [50, -1, -0.2]


def test_the_time_limit_truncates():
    env = gym.make("vav/Island-v0")
    env.reset(options={"state": 2})
    assert [env.step(0)[3] for _ in range(100)] == [False] * 99 + [True]


def test_an_env_is_rebuilt_from_its_spec_and_a_copy_keeps_its_state():
    env = gym.make("vav/Gridworld-v0", cells=[[1, 1, 0]], terminal=[0], weights=[1, 0])
    rebuilt = gym.make(EnvSpec.from_json(json.dumps(json.loads(env.spec.to_json()))))
    rebuilt.reset(options={"state": 1})
    assert copy.deepcopy(rebuilt).step(1)[:3] == (2, 1.0, True)


def test_ansi_shows_the_cells_the_agent_and_a_legend():
    env = gym.make("vav/Island-v0", render_mode="ansi")
    env.reset(options={"state": 2})
    assert env.render().splitlines() == [
        "W W @ . . . . W",
        "W . . . . . . W",
        "W . . G . . W W",
        "@ agent, G goal 50 (terminal), . white -1, W water -50",
    ]


def test_rgb_array_works_with_two_envs_open_and_after_close():
    first, second = (gym.make("vav/Lava-v0", render_mode="rgb_array") for _ in range(2))
    first.reset(options={"state": 0})
    second.reset(options={"state": 1})
    before = first.render()
    assert not np.array_equal(before, second.render())
    first.close()
    second.close()
    assert np.array_equal(first.render(), before)


@pytest.mark.parametrize("observation", VIEWS)
def test_each_state_has_its_own_observation_and_the_model_shows_it(observation):
    env = gym.make("vav/Gridworld-v0", size=(3, 41), observation=observation)
    model = tabular_model(env)
    shown = [env.reset(options={"state": state})[0] for state in model.states]
    assert len({observation_key(each) for each in shown}) == 123
    for state, each in enumerate(shown):
        assert each in env.observation_space
        assert data_equivalence(model.observation(state), each, exact=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"weights": [1, 2]}, "Expected 3 weights"),
        ({"weights": [1, np.nan, 2]}, "NaN"),
        ({"weights": {"color_1": 1}}, "Did you mean 'colour_1'"),
        ({"gamma": 1}, "gamma"),
        ({"gamma": -0.1}, "gamma"),
        ({"slip": 1.5}, "slip"),
        ({"slip": np.nan}, "slip"),
        ({"observation": "imgae"}, "Did you mean 'image'"),
        ({"observation": "image", "size": 300}, "coordinates"),
        ({"cells": [[0, 1], [1]]}, "ragged: row 1 has 1 cells"),
        ({"cells": []}, "rows of feature indices"),
        ({"cells": [0, 1]}, "rows of feature indices"),
        ({"cells": ["01", "10"]}, "rows of feature indices"),
        ({"cells": [[0, -1]]}, "row 0, column 1"),
        ({"cells": [[0], [0.5]]}, "row 1, column 0"),
        ({"cells": [[0, 10**12]]}, "too large"),
        ({"cells": [[0, 1]], "terminal": [2]}, "from 0 to 1"),
        ({"cells": [[0, 1]], "terminal": [False, True]}, "lists feature indices"),
        ({"cells": [[0, 1]], "terminal": [0, 1]}, "nowhere to start"),
        ({"cells": [[0, 1]], "feature_names": ["a"]}, "only 1"),
        ({"cells": [[0, 1]], "feature_names": ["a", "a"]}, "used twice"),
        ({"cells": [[0, 1]], "size": 3}, "do not go together"),
        ({"terminal": [0]}, "give cells too"),
        ({"size": 0}, "size"),
        ({"size": 2.5}, "size"),
        ({"size": 2, "n_features": 5}, "do not fit"),
        ({"layout_seed": -1}, "layout_seed"),
        ({"map": [[0, 1]]}, "use cells"),
        ({"sise": 3}, "sise"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        make_env("vav/Gridworld-v0", **arguments)


@pytest.mark.parametrize("action", [4, -1, 1.5, None, "up", np.array([1, 2])])
def test_an_action_out_of_range_is_refused(action):
    env = gym.make("vav/Island-v0").unwrapped
    env.reset(seed=0)
    with pytest.raises(InputError, match="out of range"):
        env.step(action)


@pytest.mark.parametrize("state", [-1, 24, 19, 1.5])
def test_an_episode_cannot_start_outside_the_grid_or_at_the_goal(state):
    with pytest.raises(InputError):
        gym.make("vav/Island-v0").reset(options={"state": state})


@pytest.mark.parametrize("arguments", [{"size": 10**6}, {"size": 1500, "n_features": 100}])
def test_a_grid_past_the_limit_is_refused_before_allocating(arguments):
    make_env("vav/Gridworld-v0")
    tracemalloc.start()
    with pytest.raises(InputError, match="the limit is"):
        make_env("vav/Gridworld-v0", **arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**20


def test_a_million_cells_with_eight_features_are_accepted():
    env = gym.wrappers.FlattenObservation(gym.make("vav/Gridworld-v0", size=1000, n_features=8))
    model = tabular_model(env)
    assert (model.n_states, len(model.feature_names)) == (10**6, 8)
    assert model.observation(999_999).argmax() == 999_999


def test_importing_and_stepping_load_no_heavy_library():
    code = (
        "import sys, gymnasium as gym; env = gym.make('vav_envs:vav/Island-v0');"
        "env.reset(); env.step(0); print({'scipy', 'pygame', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_grids_train_under_subproc_vec_env():
    sb3 = pytest.importorskip("stable_baselines3")
    from stable_baselines3.common.vec_env import SubprocVecEnv

    for env_id in IDS:
        envs = SubprocVecEnv([lambda name=env_id: gym.make(f"vav_envs:{name}")] * 2, "fork")
        model = sb3.A2C("MlpPolicy", envs, seed=0).learn(40)
        envs.close()
        assert model.num_timesteps == 40
