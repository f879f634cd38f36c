import random

import gymnasium as gym
import numpy as np
import pytest
import torch

from vav_agents.training import ALGORITHMS, train
from vav_envs.errors import InputError
from vav_eval import verify

ISLAND = "vav/Island-v0"


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_algorithm_trains_and_reports_progress(algorithm):
    env, calls = "CartPole-v1" if algorithm in ("a2c", "dqn") else "vav/Driver-v0", []
    model = train(env, algorithm.upper(), steps=40, progress=lambda *call: calls.append(call))
    assert type(model).__name__.lower() == algorithm
    assert calls == sorted(calls)
    assert calls[-1] == (40, 40)


def test_the_seed_fixes_the_model_and_global_state_is_left_alone():
    def state():
        numpy = np.random.get_state()[1].tobytes()  # noqa: NPY002
        return random.getstate(), numpy, torch.get_rng_state().tolist(), torch.get_num_threads()

    before = state()
    first, again, other = (
        train(ISLAND, steps=1, seed=seed).policy.parameters_to_vector() for seed in (1, 1, 2)
    )
    assert state() == before
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_image_observations_get_a_cnn():
    env = gym.make(ISLAND, observation="image")
    model = train(env, "dqn", steps=16)
    assert "Cnn" in type(model.policy).__name__
    assert verify(model, env, tests=[]).audit.n_states == 23


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        (ISLAND, {"algorithm": "pop"}, "Did you mean 'ppo'"),
        (ISLAND, {"algorithm": "sac"}, "SAC needs Box actions"),
        ("vav/Driver-v0", {"algorithm": "dqn"}, "DQN needs Discrete actions"),
        (ISLAND, {"weights": [1, 2]}, "Expected 3 weights"),
        (ISLAND, {"steps": 0}, "steps"),
        (ISLAND, {"seed": 2**40}, "seed"),
        ("Blackjack-v1", {}, "FlattenObservation"),
        ("mo_gymnasium:deep-sea-treasure-v0", {}, "vector reward"),
        ("vav/Iland-v0", {}, "Island"),
        (type("Old", (gym.Wrapper,), {"reset": lambda self: 0})(gym.make(ISLAND)), {}, "check_env"),
    ],
)
def test_bad_input_is_named(env, options, message):
    with pytest.raises(InputError, match=message):
        train(env, **options)
