"""A world of an env is the layout of one seed, and its steps keep their chance."""

# ruff: noqa: NPY002
import random

import gymnasium as gym
import numpy as np
import pytest

from vav_envs import InputError, NoModelError, tabular_model
from vav_eval import verify, verify_across
from vav_eval.across.layouts import layouts_of

CRASH = 0.25


def space(env, seed):
    env.dice = env.action_space
    env.dice.seed(seed)
    return lambda: env.dice.sample() / 4


def globally(module):
    def seeded(env, seed):
        if seed is not None:
            module.seed(seed)
        return lambda: module.random()

    return seeded


def kept(make):
    def seeded(env, seed):
        env.dice = make(env, seed)
        return lambda: env.dice.random()

    return seeded


SEEDED = {
    "np_random": lambda env, seed: lambda: env.np_random.random(),
    "another name for it": kept(lambda env, seed: env.np_random),
    "its own": kept(lambda env, seed: np.random.default_rng(seed)),
    "its own of Python's": kept(lambda env, seed: random.Random(seed)),
    "numpy's": globally(np.random),
    "Python's": globally(random),
    "a space's": space,
}
UNSEEDED = {
    "numpy's": lambda env, seed: lambda: np.random.random(),
    "its own": kept(lambda env, seed: np.random.default_rng()),
}


def road(seeded, shown=True):
    class Road(gym.Env):
        observation_space, action_space = gym.spaces.Discrete(50), gym.spaces.Discrete(4)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.place = int(50 * seeded(self, seed)()) * shown
            return self.place, {}

        def step(self, action):
            draw = self.dice.sample() / 4 if seeded is space else self.draw()
            crash = bool(draw < CRASH)
            return self.place, float(action - crash), True, False, {"crash": crash}

        def draw(self):
            modules = {SEEDED["numpy's"]: np.random, SEEDED["Python's"]: random}
            return modules.get(seeded, getattr(self, "dice", self.np_random)).random()

    return Road()


@pytest.mark.parametrize("kind", SEEDED)
def test_the_layouts_seed_does_not_freeze_the_luck_of_the_steps(kind):
    world = layouts_of(road(SEEDED[kind]))(3)
    report = verify(
        lambda _: 3, world, rules="P(crash) <= 0.05", tests=[], search=0, max_episodes=60
    )
    (rule,) = report.requirements
    assert rule.verdict == "fail"
    assert rule.interval[0] <= CRASH <= rule.interval[1]
    assert 0 < rule.value < 1
    if kind in ("np_random", "another name for it", "its own"):
        assert rule.interval == (CRASH, CRASH)


@pytest.mark.parametrize(
    ("kind", "shown"), [("numpy's", True), ("numpy's", False), ("its own", True)]
)
def test_an_env_whose_start_no_seed_settles_is_refused(kind, shown):
    with pytest.raises(InputError, match="a seed names no world"):
        verify_across(lambda _: 3, road(UNSEEDED[kind], shown), count=3)


def test_a_continuous_env_is_explored_to_the_limit_only_once():
    class Drift(gym.Env):
        observation_space, action_space = gym.spaces.Box(-9, 9, (1,)), gym.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            return np.float32([self.np_random.random()]), {}

        def step(self, action):
            return np.float32([self.np_random.normal()]), 0.0, True, False, {}

    with pytest.raises(NoModelError, match="a first layout had no model"):
        tabular_model(layouts_of(Drift())(5))


def test_worlds_that_differ_only_in_what_they_show_are_not_said_to_be_one():
    class Sign(gym.Env):
        observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            return np.float32([self.np_random.random()]), {}

        def step(self, action):
            return np.zeros(1, np.float32), float(action), True, False, {}

    survey = verify_across(lambda _: 1, Sign(), count=2, search=0)
    assert survey.worst.audit is not None
    assert "Every seed gave the same" not in " ".join(str(survey).split())
