"""Passes that would mislead are withheld, or say what they assume."""

import itertools

import gymnasium as gym
import numpy as np
import pytest

from vav_envs import model_from_arrays
from vav_eval import verify, verify_across


def said(report):
    return " ".join(str(report).split())


def choice(base):
    rewards = [[base, base + 1], [0, 0]]
    return model_from_arrays([[1, 1], [1, 1]], rewards=rewards, start=0, terminal=[1], gamma=0.9)


@pytest.mark.parametrize("gamma", [0.9, 1])
def test_a_huge_reward_hides_no_loss(gamma):
    def judged(action, base, **options):
        return verify(lambda _: action, choice(base), gamma=gamma, tests=[], max_steps=5, **options)

    assert judged(0, 1e10).verdict == "inconclusive"
    assert "It earns 1 less than the best" in said(judged(0, 1e10))
    assert judged(0, 1e10, epsilon=1.01).verdict == judged(1, 1e10).verdict == "pass"
    assert "Assumes A difference in return below 1e+06" in said(judged(0, 1e15))
    assert "Assumes" not in said(judged(1, 1e3))


class Drift(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 1, (1,), float), gym.spaces.Discrete(2)

    def __init__(self, pay=1.0):
        self.pay = pay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.random()
        return np.array([self.x]), {}

    def step(self, action):
        return np.array([self.x]), self.pay, True, False, {}


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda seed: Drift(), "Every seed gave the same world"),
        (lambda seed, pays=itertools.count(1): Drift(next(pays)), "gave another world later"),  # noqa: B008
        (lambda seed: gym.wrappers.RecordEpisodeStatistics(Drift(1 + seed % 7)), None),
    ],
)
def test_a_survey_says_that_its_function_ignores_the_seed(make, words):
    options = {"rules": "P(terminated) >= 0.3", "search": 0}
    survey = verify_across(lambda _: 0, make, count=8, share=0.5, **options)
    assert survey.verdict == ("inconclusive" if words else "pass")
    assert (words in said(survey)) if words else ("assumes: The worlds" not in said(survey))


def test_a_forbidden_action_in_an_episode_that_was_searched_for_fails():
    class Edged(Drift):
        def action_masks(self):
            return [self.x < 0.98, True]

    def judged(search):
        return verify(lambda _: 0, Edged(), rules="P(terminated) >= 0.3", search=search)

    assert judged(0).verdict == "pass"
    assert (report := judged(200)).verdict == "fail"
    assert "masks forbid, at step 1 of a searched episode" in said(report)
