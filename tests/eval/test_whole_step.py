"""A function of one argument gets a step, and must not take it for an observation or a reward."""

import gymnasium as gym
import pytest

from vav_envs import InputError
from vav_envs.wrappers import RewardFeatures
from vav_eval import verify, verify_reward

HOLES = (5, 7, 11, 12)


@pytest.mark.parametrize(
    "mistaken",
    [
        lambda cell: cell in HOLES,
        lambda cell: cell in set(HOLES),
        lambda reward: reward != 0,
        lambda done: 1 if done else 0,
    ],
)
def test_it_is_refused_as_an_event_a_feature_and_a_proxy(mistaken):
    lake, told = gym.make("FrozenLake-v1", is_slippery=False), "the whole step"
    with pytest.raises(InputError, match=told):
        verify([1] * 16, lake, rules="P(hole) <= 0", events={"hole": mistaken}, tests=[])
    with pytest.raises(InputError, match=told):
        verify([1] * 16, RewardFeatures(lake, mistaken, ["hole"], [-1]), rules="P(hole) <= 0")
    with pytest.raises(InputError, match=told):
        verify_reward(mistaken, lake)
