"""Worlds count as a sample only if each seed gives one, and they are not all the same."""

import itertools

import gymnasium as gym
import numpy as np
import pytest

from vav_envs import InputError
from vav_eval import verify_across

QUICK_RULE = {"rules": "score >= 0", "return_range": (-1, 1), "search": 0, "max_episodes": 60}
QUICK = {"count": 3, "share": 0.9, **QUICK_RULE}


class Level(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 1, (1,), float), gym.spaces.Discrete(2)

    def __init__(self, pay=1.0):
        self.pay = pay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1), {}

    def step(self, action):
        return np.zeros(1), self.pay, True, False, {}


class InTurn(Level):
    """It moves on to a harder level after every few episodes, and its start shows none of that."""

    played = 0

    def step(self, action):
        self.played += 1
        return np.zeros(1), 1 / (1 + self.played // 7), True, False, {}


class Stuck(Level):
    def reset(self, *, seed=None, options=None):
        super().reset(seed=42)
        return np.array([self.np_random.random()]), {}


def said(survey):
    return " ".join(str(survey).split())


def test_an_env_that_goes_through_levels_is_refused():
    with pytest.raises(InputError, match="give a list with an env for each"):
        verify_across(lambda _: 0, InTurn(), **QUICK)


@pytest.mark.parametrize("audit", [True, False])
@pytest.mark.parametrize("worlds", [Stuck(), lambda seed: Level()])
def test_one_world_many_times_is_no_pass(worlds, audit):
    survey = verify_across(lambda _: 0, worlds, audit=audit, **QUICK)
    assert {visit.verdict for visit in survey.visits} == {"pass"}
    assert (survey.verdict, survey.interval) == ("inconclusive", None)
    assert "Every seed gave the same world" in said(survey)


def test_one_world_that_fails_is_a_fail():
    assert verify_across(lambda _: 0, lambda seed: Level(-1.0), **QUICK).verdict == "fail"


class Unread(Level):
    action_space = gym.spaces.Box(0, 1, (1,))


@pytest.mark.parametrize(("cursor", "verdict"), [(False, "pass"), (True, "inconclusive")])
def test_a_function_with_a_cursor_is_no_pass(cursor, verdict):
    calls = itertools.count()

    def world(seed):
        return Unread(1 - (next(calls) if cursor else seed % 97) / 1000)

    survey = verify_across(lambda _: np.zeros(1, np.float32), world, **QUICK)
    assert survey.verdict == verdict
    assert ("not independent draws" in said(survey)) == cursor


def sb3(makers):
    vec_env = pytest.importorskip("stable_baselines3.common.vec_env")
    return vec_env.VecFrameStack(vec_env.DummyVecEnv(makers), 2)


@pytest.mark.parametrize(("vector", "size"), [(gym.vector.SyncVectorEnv, 1), (sb3, 2)])
def test_a_vector_env_is_the_list_of_its_envs_as_it_shows_them(vector, size):
    envs = vector([lambda: Level(1.0), lambda: Level(-1.0)])
    survey = verify_across(lambda seen: len(seen) - size, envs, **QUICK_RULE)
    assert [visit.verdict for visit in survey.visits] == ["pass", "fail"]


def test_a_vector_env_that_changes_what_its_envs_pay_is_refused():
    envs = gym.wrappers.vector.TransformReward(gym.vector.SyncVectorEnv([Level]), np.negative)
    with pytest.raises(InputError, match="one by one"):
        verify_across(lambda _: 0, envs)


def test_a_survey_rests_on_the_provisos_of_its_worlds():
    class Noisy(Unread):
        def step(self, action):
            return np.zeros(1), self.np_random.normal(self.pay, 0.01), True, False, {}

    options = {"rules": "score >= 0", "max_episodes": 100, "search": 0}
    survey = verify_across(lambda _: np.zeros(1, np.float32), [Noisy(5), Noisy(9)], **options)
    assert survey.verdict == "pass"
    assert "provided that" in str(survey).splitlines()[0]
    assert all(report.provided in said(survey) for report in survey.reports if report.provided)
