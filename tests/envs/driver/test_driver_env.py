import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import vav_envs  # noqa: F401
from vav_envs.driver.dynamics import OTHER_STATES, drive, drive_features, every_step
from vav_envs.errors import InputError

ID = "vav/Driver-v0"
REFERENCE = [
    ([[0, 0.4]] * 5, [6.517361, 0.853027, 16.360274, 4.361789]),
    ([[0, 1]] * 5, [6.517361, 0.07273, 16.360274, 2.329207]),
    (
        [[0.5, 1], [-0.5, 1], [0, 1], [-0.5, 0.5], [0.5, -1]],
        [5.996961, 0.63644, 15.672116, 1.87655],
    ),
]


def stepped(env, controls):
    env.reset()
    return [env.step(control) for control in every_step(np.array(controls, float))]


@pytest.mark.parametrize(("plan", "features"), REFERENCE)
def test_features_match_the_reference_step_by_step_and_batched(plan, features):
    steps = stepped(gym.make(ID), plan)
    assert sum(step[4]["features"] for step in steps) == pytest.approx(features, abs=1e-5)
    assert drive_features([plan] * 3)[1] == pytest.approx(features, abs=1e-5)
    assert drive(plan).features == pytest.approx(features, abs=1e-5)


def test_any_drive_has_the_same_features_on_both_paths_and_stays_in_the_observation_space():
    env = gym.make(ID)
    drives = np.random.default_rng(0).uniform(-1.5, 1.5, (400, 50, 2))
    drives[-4:] = np.array([[1, 1], [-1, 1], [0, 1], [0, -1]])[:, None]
    for controls, features in list(zip(drives, drive_features(drives), strict=True))[-24:]:
        steps = stepped(env, controls)
        assert sum(step[4]["features"] for step in steps) == pytest.approx(features, abs=1e-9)
        assert all(step[0] in env.observation_space for step in steps)
        assert np.array_equal(env.unwrapped.controls, controls.clip(-1, 1))


def test_the_reward_is_the_weighted_features_and_the_episode_ends_itself():
    env = gym.make(ID, weights={"collision": -2})
    steps = stepped(env, REFERENCE[2][0])
    for _, reward, _, truncated, info in steps:
        assert reward == pytest.approx(info["features"] @ [0.4, -0.4, 0.2, -2])
        assert not truncated
    assert [step[2] for step in steps] == [False] * 49 + [True]
    with pytest.raises(gym.error.ResetNeeded):
        env.step([0, 0])


def test_the_other_car_cuts_into_the_middle_lane():
    assert OTHER_STATES[0, 0] == 0.17
    assert abs(OTHER_STATES[-1, 0]) < 0.02


def test_it_passes_gymnasiums_checker():
    check_env(gym.make(ID, render_mode="rgb_array").unwrapped)


def test_it_passes_sb3s_checker():
    checker = pytest.importorskip("stable_baselines3.common.env_checker")
    checker.check_env(gym.make(ID, render_mode="rgb_array"), skip_render_check=False)


@pytest.mark.parametrize("action", [[np.nan, 0], [0, np.inf], [0], [0, 0, 0], "left", None])
def test_a_meaningless_action_is_refused(action):
    env = gym.make(ID).unwrapped
    env.reset()
    with pytest.raises(InputError, match="steer, accelerate"):
        env.step(action)


def test_the_picture_moves_with_the_car_and_survives_close():
    env = gym.make(ID, render_mode="rgb_array")
    env.reset()
    start = env.render()
    stepped(env, REFERENCE[2][0])
    env.close()
    assert env.render().shape == start.shape
    assert (env.render() != start).any()


def test_the_vector_env_is_step_for_step_the_single_env():
    native, plain = (
        gym.make_vec(ID, 5, vectorization_mode=mode, weights={"lane": 3})
        for mode in ("vector_entry_point", "sync")
    )
    assert native.observation_space == plain.observation_space
    assert native.action_space == plain.action_space
    assert np.array_equal(native.reset(seed=0)[0], plain.reset(seed=0)[0])
    rng = np.random.default_rng(0)
    for step in range(170):
        if step == 70:
            mask = np.array([True, False, False, True, False])
            ours, theirs = (env.reset(options={"reset_mask": mask})[0] for env in (native, plain))
            assert np.array_equal(ours, theirs)
        actions = rng.uniform(-1.3, 1.3, (5, 2)).astype(np.float32)
        (*ours, our_info), (*theirs, their_info) = native.step(actions), plain.step(actions)
        assert our_info.keys() == their_info.keys()
        infos = [(our_info[key], their_info[key]) for key in our_info]
        for one, other in [*zip(ours, theirs, strict=True), *infos]:
            assert one.dtype == other.dtype
            np.testing.assert_allclose(one, other, rtol=0, atol=1e-12)


def test_the_vector_env_draws_what_the_single_envs_draw():
    frames = []
    for mode in ("vector_entry_point", "sync"):
        envs = gym.make_vec(ID, 2, vectorization_mode=mode, render_mode="rgb_array")
        envs.reset()
        for _ in range(60):
            envs.step(np.array([[0.5, 1], [-1, 0.2]]))
        frames.append(envs.render())
    assert np.array_equal(*frames)


@pytest.mark.parametrize("actions", [np.zeros((2, 2)), np.full((3, 2), np.nan), "go"])
def test_the_vector_env_refuses_meaningless_actions(actions):
    envs = gym.make_vec(ID, 3)
    envs.reset()
    with pytest.raises(InputError, match=r"\(3, 2\)"):
        envs.step(actions)
