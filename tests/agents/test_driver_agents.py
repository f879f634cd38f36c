import gymnasium as gym
import numpy as np
import pytest
from scipy.special import expit

import vav_envs  # noqa: F401
from vav_agents import RationalAgent
from vav_agents.people import SimulatedPerson
from vav_envs.driver.planner import best_drive
from vav_envs.errors import InputError
from vav_envs.trajectory import Trajectory


def episode_return(env, act):
    observation, total = env.reset()[0], 0.0
    for step in range(50):
        observation, reward, *_ = env.step(act(step, observation))
        total += reward
    return total


@pytest.mark.parametrize("weights", [None, [-0.3, -0.5, 0.7, 0.2]])
def test_a_rational_driver_earns_the_best_drives_return(weights):
    env = gym.make("vav/Driver-v0", weights=weights)
    driver = RationalAgent(env)
    best = best_drive(env.unwrapped.weights).features @ env.unwrapped.weights
    assert episode_return(env, lambda _, seen: driver.act(seen)) == pytest.approx(best, abs=1e-5)


def test_a_rational_driver_recovers_from_a_swerve():
    env = gym.make("vav/Driver-v0")
    driver, planned = RationalAgent(env), best_drive(env.unwrapped.weights).controls
    blind = episode_return(env, lambda step, _: [1, 1] if step < 8 else planned[step])
    seeing = episode_return(env, lambda step, seen: [1, 1] if step < 8 else driver.act(seen))
    assert seeing > blind + 0.5


def answers(person, gap, count=4000):
    sides = Trajectory(np.array([gap, 5.0])), Trajectory(np.array([0.0, 5.0]))
    return np.array([person.prefer(*sides) for _ in range(count)])


@pytest.mark.parametrize(
    ("noise", "right"), [("exact", 1), ("logistic", expit(1.5)), ("paper", 1 - np.exp(-1.5))]
)
def test_people_are_right_as_often_as_their_noise_says(noise, right):
    person = SimulatedPerson([1, 2], noise)
    assert np.mean(answers(person, 1.5) == 1) == pytest.approx(right, abs=0.02)
    assert np.mean(answers(person, -1.5) == -1) == pytest.approx(right, abs=0.02)


def test_about_equal_follows_the_weak_preference_model():
    said = answers(SimulatedPerson([1, 2], equal_within=1), 0.5)
    expected = (np.exp(2) - 1) * expit(0.5 - 1) * expit(-0.5 - 1)
    assert np.mean(said == 0) == pytest.approx(expected, abs=0.02)
    assert answers(SimulatedPerson([1, 2], "exact"), 0, 1) == [0]


@pytest.mark.parametrize(
    "arguments", [([1, np.nan],), ({"lane": 1},), ([1, 2], "loud"), ([1, 2], "exact", -1)]
)
def test_a_meaningless_person_is_refused(arguments):
    with pytest.raises(InputError):
        SimulatedPerson(*arguments)
