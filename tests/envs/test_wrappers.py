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
