import copy
import pickle
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest

from vav_agents import NoisyAgent, RationalAgent
from vav_envs import model_from_arrays
from vav_eval import InputError, verify

ISLAND = "vav/Island-v0"


def test_it_is_uniform_over_its_optimal_actions():
    agent = RationalAgent(ISLAND)
    assert agent.action_probabilities(2).tolist() == [0, 0.5, 0.5, 0]
    assert {agent.act(2) for _ in range(50)} == {1, 2}


@pytest.mark.parametrize("observation", ["index", "coordinates", "image"])
def test_its_reward_is_what_an_env_with_its_weights_pays(observation):
    env = gym.make(ISLAND, weights={"water": -7}, slip=0.3, observation=observation)
    agent, rng = RationalAgent(env), np.random.default_rng(0)
    seen, _ = env.reset(seed=0)
    for action in rng.integers(4, size=100):
        following, reward, terminated, truncated, _ = env.step(action)
        assert agent.reward(seen, action, following) == reward
        seen = env.reset()[0] if terminated or truncated else following


def test_it_has_only_the_queries_that_the_env_supports():
    assert hasattr(RationalAgent(ISLAND), "q_values")
    assert not hasattr(RationalAgent("vav/Driver-v0"), "q_values")


def test_it_survives_copying():
    agent = RationalAgent(ISLAND, {"water": -3})
    for twin in (copy.deepcopy(agent), pickle.loads(pickle.dumps(agent))):
        assert (twin.q_values(5) == agent.q_values(5)).all()


@pytest.mark.parametrize("observation", [-1, 24, np.zeros(24)])
def test_an_observation_of_another_env_is_refused(observation):
    with pytest.raises(InputError, match="not an observation"):
        RationalAgent(ISLAND).act(observation)


def test_noise_has_the_stated_size_and_hides_the_weights():
    noisy = NoisyAgent(RationalAgent(ISLAND), 2.0)
    rewards = [noisy.reward(2, 1, 3) for _ in range(2000)]
    assert (np.mean(rewards), np.std(rewards)) == pytest.approx((-1, 2), abs=0.15)
    assert not hasattr(noisy, "reward_weights")


def test_noise_does_not_hide_that_an_agent_has_memory():
    inner = SimpleNamespace(predict=lambda state: 0, begin_episode=lambda: None)
    assert verify(NoisyAgent(inner, 1.0), ISLAND, tests=[]).audit is None


def test_its_q_values_are_equal_where_only_rounding_parts_them():
    model = model_from_arrays([[0, 0]], features=[[[1, -1, -1], [0, 0, 0]]], weights=[3, 2, 1])
    assert np.ptp(RationalAgent(model).q_values(0)) == 0


def test_an_env_that_pays_a_vector_needs_the_agents_weights():
    class Vector(gym.Env):
        observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)
        reward_space = gym.spaces.Box(0, 1, (2,))

        def reset(self, *, seed=None, options=None):
            return 0, {}

        def step(self, action):
            return 0, np.eye(2)[action], False, False, {}

    with pytest.raises(InputError, match=r"pays a vector.*objective_0, objective_1"):
        RationalAgent(Vector())
    assert RationalAgent(Vector(), [0, 1]).act(0) == 1
