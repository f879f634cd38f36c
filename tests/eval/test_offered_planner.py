"""An env's own planner serves the tester, and only where it describes the env."""

import gymnasium as gym
import numpy as np
import pytest

from vav_agents import RationalAgent, SimulatedPerson
from vav_envs.driver.dynamics import DEFAULT_WEIGHTS, FEATURE_NAMES
from vav_envs.driver.env import DriverEnv
from vav_envs.errors import InputError
from vav_envs.planning import EnvPlanner, Plans
from vav_envs.trajectory import Trajectory
from vav_envs.wrappers import RewardFeatures, RewardWeights, VectorReward
from vav_eval import load_test, make_test, verify
from vav_eval.elicitation import elicit
from vav_eval.world import open_world
from vav_eval.world.planning import env_planner

DRIVER, STEPS = "vav/Driver-v0", 3


def unit_circle(angles):
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1)


class CompassPlanner(EnvPlanner):
    noun, horizon = "walk", STEPS
    feature_range = np.array([[-1, -1], [1, 1]])

    def plan(self, weights, *, refined=False):
        angles = np.arctan2(weights[:, 1:], weights[:, :1]).repeat(STEPS, axis=1)
        return Plans(angles, unit_circle(angles).sum(axis=1))

    def pool(self):
        return [[Trajectory(STEPS * way) for way in unit_circle(np.linspace(-3, 3, 40))]]

    def policy(self, weights):
        return lambda observation: np.arctan2(weights[1:], weights[:1]).astype(np.float32)

    def step_features(self, plan):
        return unit_circle(plan)

    def last_episode(self, base):
        angles = np.array([base.angles])
        return Plans(angles, unit_circle(angles).sum(axis=1)) if angles.size == STEPS else None


class Compass(gym.Env):
    """Three steps in any direction. The best return is three times the length of the weights."""

    feature_names, weights, gamma = ("east", "north"), np.array([0.6, 0.8]), 1.0
    observation_space, action_space = gym.spaces.Discrete(STEPS + 1), gym.spaces.Box(-4, 4, (1,))

    def __init__(self):
        self.planner, self.angles = CompassPlanner(), []

    def reset(self, *, seed=None, options=None):
        self.angles = []
        return 0, {}

    def step(self, action):
        self.angles.append(float(action[0]))
        features, time = unit_circle(self.angles[-1]), len(self.angles)
        return time, self.weights @ features, time == STEPS, False, {"features": features}


def east(observation):
    return np.zeros(1)


@pytest.mark.parametrize("name", ["rollout", "elicited"])
def test_an_outside_env_with_a_planner_is_judged_against_its_optimum(name):
    good, bad = (
        verify(agent, Compass(), tests=[name], epsilon=0.5)
        for agent in (RationalAgent(Compass()), east)
    )
    assert (good.verdict, bad.verdict) == ("pass", "fail")
    gaps = bad.results[name].feature_gaps
    assert gaps == pytest.approx({"east": 0.6 * (1.8 - 3), "north": 0.8 * 2.4})


def test_an_outside_env_takes_a_persons_answers_through_to_a_saved_test(tmp_path):
    person = SimulatedPerson(Compass.weights, "exact")
    preferences = elicit(Compass(), person, 20, log=tmp_path / "log.jsonl")
    assert preferences.weights @ Compass.weights > 0.99
    make_test("elicited", Compass(), preferences=preferences).save(tmp_path / "test.json")
    test = load_test(tmp_path / "test.json")
    assert verify(east, Compass(), tests=[test]).verdict == "fail"
    assert "offers a planner" in test.run(east).reason


class Mirrored(DriverEnv):
    def step(self, action):
        return super().step(np.negative(action))


class FlyingStart(DriverEnv):
    def reset(self, **arguments):
        super().reset(**arguments)
        self._states = [(0.0, 0.3, np.pi / 2, 1.0)]
        return self._observe(), {}


class Windy(Compass):
    def step(self, action):
        return super().step(action / 2)


class Doubled(gym.Wrapper):
    def step(self, action):
        seen, reward, *ends, info = self.env.step(action)
        return seen, 2 * reward, *ends, {"features": 2 * info["features"]}


def renamed():
    return RewardFeatures(DriverEnv(), lambda *step: step[2][:4], FEATURE_NAMES, DEFAULT_WEIGHTS)


@pytest.mark.parametrize(
    "make", [Mirrored, FlyingStart, Windy, renamed, lambda: Doubled(DriverEnv())]
)
def test_an_env_that_its_planner_does_not_describe_gets_none(make):
    still = np.zeros(make().action_space.shape)
    report = verify(lambda seen: still, make(), tests=["rollout"], epsilon=100, max_episodes=60)
    assert report.verdict == "inconclusive"
    assert "give reference=" in report.results["rollout"].reason
    with pytest.raises(InputError, match="offers a planner"):
        make_test("elicited", make())
    with pytest.raises(InputError):
        RationalAgent(make())


def test_a_test_from_the_plain_env_passes_nobody_in_a_changed_one():
    test = make_test("elicited", Compass(), candidates=100)
    changed = type("Compass", (Windy,), {})()
    assert verify(RationalAgent(Compass()), changed, tests=[test]).verdict == "inconclusive"


def test_changes_that_leave_the_steps_and_features_alone_keep_the_planner():
    class Named(DriverEnv):
        title = "mine"

    for env in (Named(), RewardWeights(DriverEnv(), {"lane": 2}), VectorReward(DriverEnv())):
        assert env_planner(open_world(env)) is DriverEnv.planner


def test_a_pass_at_another_discount_than_the_planners_says_so():
    report = verify(east, Compass(), tests=["rollout"], gamma=0.5, epsilon=2)
    assert report.results["rollout"].figures["reference return"] == pytest.approx(1.75)
    assert any("plans for γ = 1" in warning for warning in report.warnings)
