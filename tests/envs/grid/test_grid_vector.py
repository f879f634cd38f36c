import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence

from vav_envs import InputError
from vav_envs.grid.vector import GridVectorEnv


def assert_same(native, looped):
    *arrays, info = native
    *expected_arrays, expected_info = looped
    assert info.keys() == expected_info.keys()
    pairs = zip(arrays, expected_arrays, strict=True)
    for got, expected in [*pairs, *((info[key], expected_info[key]) for key in info)]:
        assert data_equivalence(got, expected, exact=True)


def both(env_id, count, **arguments):
    native = gym.make_vec(env_id, count, **arguments)
    assert isinstance(native, GridVectorEnv)
    return native, gym.make_vec(env_id, count, vectorization_mode="sync", **arguments)


@pytest.mark.parametrize(
    ("env_id", "count", "arguments"),
    [
        ("vav/Island-v0", 5, {}),
        ("vav/Island-v0", 1, {"slip": 1.0, "observation": "image"}),
        ("vav/Lava-v0", 5, {"slip": 0.3, "observation": "coordinates", "weights": {"lava": -2}}),
        ("vav/Gridworld-v0", 3, {"size": (2, 7), "slip": 0.1, "max_episode_steps": 2}),
        ("vav/Gridworld-v0", 3, {"cells": [[0, 1]], "terminal": [0], "max_episode_steps": -1}),
        ("vav/Lava-v0", 2, {"observation": "planes", "sight": 8}),
        ("vav/Archipelago-v0", 3, {"size": 3, "slip": 0.2, "max_episode_steps": 9}),
        ("vav/Archipelago-v0", 2, {"goal": "corner", "observation": "image"}),
        ("vav/Archipelago-v0", 2, {"size": 3, "layout_seed": 4}),
    ],
)
def test_native_steps_are_those_of_the_single_envs(env_id, count, arguments):
    native, looped = both(env_id, count, **arguments)
    assert native.observation_space == looped.observation_space
    assert native.action_space == looped.action_space
    assert_same(native.reset(seed=7), looped.reset(seed=7))
    for actions in np.random.default_rng(0).integers(4, size=(600, count)):
        assert_same(native.step(actions), looped.step(actions))


def test_every_kind_of_reset_matches():
    native, looped = both("vav/Lava-v0", 3, slip=0.5)
    mask, actions = np.array([True, False, True]), np.array([1, 2, 3], dtype=np.uint8)
    for seed, options in [
        ([4, 4, 9], {}),
        (None, {}),
        ([None, 1, None], {"state": 8}),
        (3, {"reset_mask": mask}),
    ]:
        assert_same(*(env.reset(seed=seed, options=dict(options)) for env in (native, looped)))
        for _ in range(20):
            assert_same(native.step(actions), looped.step(actions))


@pytest.mark.parametrize("env_id", ["vav/Island-v0", "vav/Archipelago-v0"])
def test_each_env_is_rendered(env_id):
    native, looped = both(env_id, 2, render_mode="ansi")
    native.reset(seed=0)
    looped.reset(seed=0)
    assert native.render() == looped.render()


@pytest.mark.parametrize("actions", [[0, 4], [-1, 0], [0.5, 1], [0], 1])
def test_bad_actions_are_refused(actions):
    envs = gym.make_vec("vav/Island-v0", 2)
    envs.reset(seed=0)
    with pytest.raises(InputError):
        envs.step(actions)
