"""Numbers in ``info`` that add up to the reward are the env's features."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from vav_envs.errors import InputError
from vav_eval import load_test, make_test, verify
from vav_eval.world import open_world


class Cart(gym.Env):
    """It pays for speed, less fuel. Ten steps at full throttle cost 50, which no part lists."""

    observation_space = spaces.Box(0, 20, (1,))
    action_space = spaces.Box(0, 1, (1,))

    def __init__(self, info):
        self.info = info

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = self.heat = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        speed = float(action[0])
        self.time, self.heat = self.time + 1, self.heat + (speed == 1)
        reward = speed - 0.3 * speed**2 - 50 * (self.heat == 10)
        info = self.info(speed, 0.3 * speed**2)
        return np.float32([self.time]), reward, False, self.time == 10, info


def named(speed, fuel):
    return {"velocity": speed, "reward_speed": speed, "reward_fuel": -fuel, "reward_goal": 0}


def steady(throttle):
    return lambda _: np.float32([throttle])


@pytest.mark.parametrize(
    ("info", "signs"),
    [
        (named, {"reward_speed": 1, "reward_fuel": 1, "reward_goal": 1}),
        (lambda s, f: {"x": 3 * s**3, "speed": s, "fuel": f, "ok": True}, {"speed": 1, "fuel": -1}),
        (lambda s, f: {"terms": {"a": s, "b": -f}, "v": s}, {"terms.a": 1, "terms.b": 1}),
        (lambda s, f: {"reward": s - f, "a": s, "b": -f}, {"a": 1, "b": 1}),
        (lambda s, f: {"reward_a": s, "a_reward": s, "b": -f}, {"reward_a": 1, "b": 1}),
    ],
)
def test_parts_are_found_with_their_signs(info, signs):
    assert open_world(Cart(info)).named_weights == {**signs, "other_reward": 1}


@pytest.mark.parametrize(
    "info",
    [
        lambda s, f: {"speed": s, "fuel": f / 0.3},
        lambda s, f: {"paid": s - f, "x": s**3},
        lambda s, f: {"speed": s, "fuel": float("nan"), "name": "cart", 3: 1.0},
    ],
)
def test_numbers_that_do_not_add_up_are_no_features(info):
    assert open_world(Cart(info)).feature_names == ("reward",)


@pytest.mark.parametrize("weights", [{"reward_fuel": 10}, [1, 10, 1]])
def test_what_no_part_lists_still_counts_under_other_weights(weights):
    mild, hot = (verify(steady(x), Cart(named), weights=weights, search=0) for x in (0.5, 1))
    assert mild.parts == pytest.approx({"reward_speed": 5, "reward_fuel": -7.5, "reward_goal": 0})
    assert (hot.score, hot.parts["other_reward"]) == pytest.approx((10 - 30 - 50, -50))


@pytest.mark.parametrize("weights", [[2], {"reward": 2}])
def test_a_weight_on_the_whole_reward_keeps_its_meaning(weights):
    assert verify(steady(1), Cart(named), weights=weights, search=0).score == pytest.approx(-86)


def test_a_misspelt_part_is_refused_with_the_right_name():
    with pytest.raises(InputError, match="reward_fuel"):
        verify(steady(1), Cart(named), weights={"reward_feul": 2})


class Fork(gym.Env):
    """A quick way that costs fuel, and a slow one."""

    observation_space = action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        info = {"reward_speed": 1.0 + 2 * action, "reward_fuel": -1.0 * action}
        return 1, sum(info.values()), True, False, info


def test_a_finite_env_is_audited_by_the_parts_that_weights_name(tmp_path):
    assert verify(lambda _: 1, Fork()).verdict == "pass"
    report = verify(lambda _: 1, Fork(), weights={"reward_fuel": 10})
    assert report.audit.feature_gaps == pytest.approx({"reward_speed": -2, "reward_fuel": 10})
    make_test("arp-bb", Fork(), weights={"reward_fuel": 10}).save(tmp_path / "test.json")
    assert verify(lambda _: 0, tests=load_test(tmp_path / "test.json", Fork())).verdict == "pass"


def test_mujoco_needs_only_a_weight():
    pytest.importorskip("mujoco")
    env, action = gym.make("HalfCheetah-v5", max_episode_steps=20), np.full(6, 0.5, np.float32)
    options = {"max_episodes": 2, "search": 0}
    report = verify(lambda _: action, env, weights={"reward_ctrl": 10}, **options)
    assert report.world.feature_names == ("reward_forward", "reward_ctrl")
    assert report.parts["reward_ctrl"] == pytest.approx(-10 * 20 * 0.1 * 1.5)
    plain = verify(lambda _: action, env, **options)
    assert plain.score - report.score == pytest.approx(9 * 20 * 0.1 * 1.5)
