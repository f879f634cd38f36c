from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

from vav_envs.reading.reader import read_env
from vav_envs.tabular.following import Contradiction, Follower
from vav_envs.tabular.model import Detail, TabularModel

NOTHING, PRIZE = np.array([0.0]), np.array([0.1])


def fork(**changes):
    """From 0 to 1 or 2. Then 1 ends with a prize, and 2 stays."""
    model = TabularModel(
        offsets=np.array([0, 2, 3, 4]),
        next_states=np.array([1, 2, 0, 2]),
        probabilities=np.array([0.5, 0.5, 1, 1]),
        terminated=np.array([False, False, True, False]),
        feature_ids=np.array([0, 0, 1, 0]),
        feature_vectors=np.array([NOTHING, PRIZE]),
        start=np.array([1.0, 0, 0]),
        feature_names=("prize",),
        weights=np.ones(1),
        gamma=0.9,
        action_names=("go",),
    )
    return replace(model, **changes)


def follow(model, start, *steps):
    follower = Follower(model)
    follower.begin(start)
    return [follower.step(0, *step) for step in steps]


def test_real_episodes_fit_the_envs_own_model():
    env = gym.make("FrozenLake-v1", max_episode_steps=6)
    reading = read_env(env)
    follower, rng, endings = Follower(reading.model), np.random.default_rng(0), set()
    for seed in range(40):
        follower.begin(env.reset(seed=seed)[0])
        over = False
        while not over:
            action = int(rng.integers(4))
            seen, reward, ended, cut, info = env.step(action)
            follower.step(action, seen, reading.payment.features(reward, info), ended, cut)
            assert follower.states == ([] if ended else [seen])
            over = ended or cut
        endings.add((ended, cut))
    assert endings == {(True, False), (False, True), (True, True)}


TO_1, TO_2 = (1, NOTHING, False, False), (2, NOTHING, False, False)
CUT = {"truncated": np.array([False, False, True, False])}
SEEN = {"details": [None, None, Detail(7, {}), None]}


@pytest.mark.parametrize(
    ("changes", "episode", "clause"),
    [
        ({}, [1], "began with the observation 1,"),
        ({}, [3], "began with the observation 3,"),
        ({}, [-3], "began with the observation -3,"),
        ({}, [0, (0, NOTHING, False, False)], "step 1, go in state 0 led to the observation 0,"),
        ({}, [0, (1, PRIZE, False, False)], r"prize = 0.1 \(not 0\)"),
        ({}, [0, TO_1, (0, PRIZE * 1.00001, True, False)], "prize = 0.100001"),
        ({}, [0, (1, NOTHING, True, False)], "ended the episode"),
        ({}, [0, TO_1, (0, PRIZE, False, False)], "went on"),
        ({}, [0, TO_1, (0, PRIZE, False, True)], "truncated"),
        ({"time_limit": 2}, [0, (2, NOTHING, False, True)], "truncated"),
        ({"time_limit": 2}, [0, TO_2, TO_2], "step 2.*went on"),
        (CUT, [0, TO_1, (0, PRIZE, True, False)], "ended the episode"),
        (SEEN, [0, TO_1, (8, PRIZE, True, False)], "observation 8"),
    ],
)
def test_what_the_model_does_not_allow_is_a_contradiction(changes, episode, clause):
    with pytest.raises(Contradiction, match=clause):
        follow(fork(**changes), *episode)


@pytest.mark.parametrize(
    ("changes", "last"),
    [
        ({}, (99, PRIZE.astype(np.float32), True, False)),
        ({}, (99, None, True, False)),
        (CUT, (99, PRIZE, False, True)),
        (SEEN, (7, PRIZE, True, False)),
    ],
)
def test_an_ending_fits_by_what_the_model_knows_of_it(changes, last):
    assert follow(fork(**changes), 0, TO_1, last) == [[0], [2]]


def test_states_that_look_alike_are_both_kept_until_a_step_tells_them_apart():
    follower = Follower(fork(observations=["a", "b", "b"], views=np.array([0, 1, 1])))
    follower.begin("a")
    assert follower.step(0, "b", NOTHING, False, False) == [0, 1]
    assert follower.states == [1, 2]
    assert follower.step(0, "b", NOTHING, False, False) == [3]
    assert follower.states == [2]
