import doctest
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from vav_envs import InputError, wrappers
from vav_envs.wrappers import (
    FeatureObservation,
    RecordFeatureCounts,
    RewardFeatures,
    RewardWeights,
    VectorReward,
)
from vav_eval import verify


def moved(observation, action, next_observation):
    return [observation != next_observation, 1]


def island():
    return gym.make("vav/Island-v0", slip=0.2)


def lake():
    return RewardFeatures(gym.make("FrozenLake-v1"), moved, ["moved", "time"], [2, -1])


def test_the_examples_in_the_docstrings_run():
    result = doctest.testmod(wrappers)
    assert (result.failed, result.attempted > 10) == (0, True)


@pytest.mark.parametrize("make", [island, lake])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda env: RewardWeights(env, -env.get_wrapper_attr("weights")),
        FeatureObservation,
        RecordFeatureCounts,
    ],
)
def test_wrapped_envs_pass_the_checkers_and_are_rebuilt_from_their_spec(make, wrap):
    sb3_checker = pytest.importorskip("stable_baselines3.common.env_checker")
    env = wrap(make())
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", ".*different from the unwrapped version")
        check_env(env, skip_render_check=True)
        sb3_checker.check_env(env)
    rebuilt = gym.make(env.spec)
    for each in (env, rebuilt):
        each.reset(seed=3)
    assert str(env.step(1)) == str(rebuilt.step(1))


def test_a_mapping_overrides_the_weights_of_the_wrapper_below():
    env = RewardWeights(RewardWeights(island(), {"water": -2}), {"goal": 3})
    assert env.weights.tolist() == [3, -1, -2]
    assert env.unwrapped.weights.tolist() == [50, -1, -50]


def test_feature_counts_give_the_discounted_return_in_every_episode():
    env = RecordFeatureCounts(island())
    env.action_space.seed(0)
    for seed in range(5):
        env.reset(seed=seed)
        rewards, info = [], {}
        while "feature_counts" not in info:
            _, reward, _, _, info = env.step(env.action_space.sample())
            rewards.append(reward)
        expected = 0.95 ** np.arange(len(rewards)) @ rewards
        assert env.unwrapped.weights @ info["feature_counts"] == pytest.approx(expected)


def test_vector_rewards_work_with_mo_gymnasium_in_both_directions():
    mo = pytest.importorskip("mo_gymnasium")
    vector = VectorReward(gym.make("vav/Island-v0"))
    env = mo.wrappers.LinearReward(vector, np.array([1.0, 2.0, 3.0]))
    env.reset(options={"state": 2})
    _, reward, _, _, info = env.step(3)
    assert reward == 3
    assert info["vector_reward"] in vector.reward_space
    treasure = RewardWeights(mo.make("deep-sea-treasure-v0"), [10, 1])
    treasure.reset()
    assert treasure.step(1)[1] == pytest.approx(6)


def test_features_see_the_old_observation_of_an_env_that_changes_it_in_place():
    class Counting(gym.Env):
        observation_space, action_space = gym.spaces.Box(0, 9, (1,)), gym.spaces.Discrete(1)

        def reset(self, seed=None, options=None):
            self.count = np.zeros(1, np.float32)
            return self.count, {}

        def step(self, action):
            self.count += 1
            return self.count, 0, False, False, {}

    env = RewardFeatures(Counting(), lambda old, action, new: new - old, ["gain"], [1])
    env.reset()
    assert [env.step(0)[1] for _ in range(2)] == [1, 1]


@pytest.mark.parametrize("wrap", [VectorReward, FeatureObservation, RecordFeatureCounts])
def test_an_env_without_features_is_pointed_to_reward_features(wrap):
    with pytest.raises(InputError, match="RewardFeatures"):
        wrap(gym.make("FrozenLake-v1"))


@pytest.mark.parametrize("answer", [[1], [1, np.nan], None, "ab", [[1, 2]]])
def test_a_feature_function_that_answers_badly_is_named(answer):
    env = RewardFeatures(gym.make("FrozenLake-v1"), lambda *step: answer, ["a", "b"], [1, 1])
    env.reset(seed=0)
    with pytest.raises(InputError, match="one finite number for each of a, b"):
        env.step(0)


class Corridor(gym.Env):
    """Six steps, whatever is done. Action 1 is fast and costs fuel."""

    observation_space, action_space = gym.spaces.Discrete(7), gym.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.at = 0
        return 0, {}

    def step(self, action):
        self.at += 1
        info = {"parts": {"speed": 1 + int(action), "fuel": np.array([-3.0 * action])}, "a.b": 2}
        info |= {"label": "far"} | ({"arrived": True} if self.at == 6 else {})
        return self.at, 7.0, self.at == 6, False, info


def features_of_an_episode(env, action=1):
    env.reset(seed=0)
    rows, ended = [], False
    while not ended:
        _, reward, *ends, info = env.step(action)
        assert reward == pytest.approx(env.weights @ info["features"])
        rows.append(info["features"].tolist())
        ended = any(ends)
    return rows


def test_keys_of_info_come_first_nested_or_not_and_count_as_zero_where_a_step_lacks_them():
    keys = ["parts.speed", ("parts", "fuel"), "a.b", "arrived"]
    env = RewardFeatures(
        Corridor(),
        lambda step: [step.reward, step.next_observation - step.observation, step.terminated],
        ["own", "moved", "end"],
        range(7),
        info_keys=keys,
    )
    assert env.feature_names[:2] == ("parts.speed", "parts.fuel")
    assert features_of_an_episode(env) == [[2, -3, 2, 0, 7, 1, 0]] * 5 + [[2, -3, 2, 1, 7, 1, 1]]


def test_keys_of_info_can_be_renamed_and_are_rebuilt_from_a_spec():
    env = RewardFeatures(gym.make("FrozenLake-v1"), None, ["p"], {"p": 3}, info_keys=["prob"])
    assert features_of_an_episode(gym.make(env.spec))[0] == [pytest.approx(1 / 3)]


@pytest.mark.parametrize("repeats", [(3,), (2, 3), (4,)])
def test_keys_of_info_add_up_over_the_frames_of_a_skip(repeats):
    env = Corridor()
    for count in repeats:
        env = gym.wrappers.RepeatAction(env, count)
    env = RewardFeatures(env, info_keys=["parts.fuel", "arrived"], weights=[1, 1])
    assert np.sum(features_of_an_episode(env), axis=0).tolist() == [-18, 1]


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("fuel", "never appeared.*Did you mean 'parts.fuel'.*'parts.speed'.*'arrived'"),
        ("parts", "holds other keys.*'parts.speed', 'parts.fuel'"),
        ("label", "'far' and not one finite number"),
    ],
)
def test_a_key_that_gives_no_number_is_refused_by_an_episode_and_by_verify(key, message):
    with pytest.raises(InputError, match=message):
        features_of_an_episode(RewardFeatures(Corridor(), info_keys=[key], weights=[1]))
    with pytest.raises(InputError, match=message):
        verify(lambda _: 0, RewardFeatures(Corridor(), info_keys=[key], weights=[1]))


def test_a_key_that_never_appears_is_refused_under_a_short_time_limit_outside():
    env = RewardFeatures(gym.make("Pendulum-v1").unwrapped, info_keys=["cost"], weights=[-1])
    with pytest.raises(InputError, match="'cost', which never appeared"):
        verify(lambda _: np.zeros(1), gym.wrappers.TimeLimit(env, 5), rules="P(cost) <= 0.2")


def test_a_key_that_never_appears_is_refused_where_episodes_never_end():
    env = RewardFeatures(gym.make("CliffWalking-v1"), info_keys=["cost"], weights=[1])
    with pytest.raises(InputError, match=r"in 1,000 steps\. It had 'prob'"):
        features_of_an_episode(env, 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"weights": [1]}, "give info_keys"),
        ({"info_keys": "prob", "weights": [1]}, "must be a list"),
        ({"info_keys": ["prob"]}, "give one for prob"),
        ({"info_keys": ["prob"], "names": ["a", "b"], "weights": [1, 1]}, "one name for each"),
        ({"fn": lambda a, b: 0, "names": ["a"], "weights": [1]}, "or of one step"),
        ({"fn": moved, "names": ["prob"], "info_keys": ["prob"], "weights": [1, 1]}, "used twice"),
    ],
)
def test_arguments_that_do_not_fit_together_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        RewardFeatures(gym.make("FrozenLake-v1"), **arguments)


@pytest.mark.parametrize(("fuel", "verdict"), [(0.1, "pass"), (1, "fail")])
def test_the_weights_of_the_parts_decide_an_audit(fuel, verdict):
    env = RewardFeatures(Corridor(), info_keys=["parts.speed", "parts.fuel"], weights=[1, fuel])
    report = verify(lambda _: 1, env, gamma=1)
    assert (report.verdict, report.score) == (verdict, pytest.approx(12 - 18 * fuel))
    assert report.audit.regret == pytest.approx(max(0, 18 * fuel - 6))


@pytest.mark.parametrize("limit", [None, 9])
def test_a_key_that_comes_only_at_the_end_leaves_the_audit(limit):
    class Walk(gym.Env):
        observation_space, action_space = gym.spaces.Discrete(5), gym.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            self.place = 2
            return 2, {}

        def step(self, action):
            self.place += 2 * action - 1
            last = {"is_success": self.place == 4} if self.place in (0, 4) else {}
            return self.place, 0.0, bool(last), False, {"time": 1, **last}

    walk = gym.wrappers.TimeLimit(Walk(), limit) if limit else Walk()
    env = RewardFeatures(walk, info_keys=["is_success", "time"], weights=[10, -1])
    report = verify(lambda _: 1, env, gamma=1, tests=[])
    assert (report.verdict, report.audit.value) == ("pass", 8)
    assert verify(lambda _: 0, env, gamma=1, tests=[]).audit.regret == 10
