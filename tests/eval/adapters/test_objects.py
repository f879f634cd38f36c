"""A function or an object is called as its owner would call it."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest

from vav_eval import InputError, verify
from vav_eval.world import open_world

LAKE = open_world(gym.make("FrozenLake-v1", is_slippery=False))
CART = open_world(gym.make("CartPole-v1", max_episode_steps=30))
ROUTE = np.array([1, 0, 0, 0, 1, 0, 0, 0, 2, 1, 0, 0, 0, 2, 2, 0])


def scores(agent, world, **options):
    options |= {"rules": "score >= 0.5", "max_episodes": 3, "search": 0, "tests": []}
    return set(verify(agent, world, **options).scores.tolist())


class Script:
    """It reaches the goal once, and then only if its moves are put back."""

    def __init__(self):
        self.refill()

    def refill(self):
        self.moves = [2, 2, 1, 2, 1, 1]

    def act(self, cell):
        return self.moves.pop() if self.moves else 0


@pytest.mark.parametrize("name", ["reset", "reset_state", "new_episode", "begin_episode"])
def test_an_agents_memory_is_cleared_before_each_episode(name):
    agent = type("Cleared", (Script,), {name: Script.refill})()
    for given in (agent, agent.act, partial(agent.act)):
        assert scores(given, LAKE) == {1}


def test_begin_episode_goes_before_a_reset_that_means_something_else():
    class Learner(Script):
        begin_episode = Script.refill

        def reset(self):
            raise AssertionError("It would forget all that it has learned.")

    assert scores(Learner(), LAKE) == {1}


def test_a_reset_that_takes_an_argument_is_asked_about():
    class Planner(Script):
        def reset(self, start, seed=None): ...

    with pytest.raises(InputError, match=r"reset\(\) takes start, so.*begin_episode"):
        verify(Planner(), LAKE)


def test_an_envs_own_expert_does_not_reset_the_env():
    class Taught(gym.Wrapper):
        def expert(self, cell):
            return ROUTE[cell]

    env = Taught(LAKE.env)
    assert verify(env.expert, env, tests=[]).audit.regret == 0


class Rows:
    """As scikit-learn's estimators, it takes only a table."""

    def __init__(self, rule):
        self.rule = rule

    def predict(self, rows):
        if np.ndim(rows) != 2:
            raise ValueError("Expected 2D array")
        return self.rule(rows)


def test_a_predict_may_take_only_batches():
    class Looping:
        def predict(self, rows):
            return [int(np.sum(row * [0, 0, 5, 1]) > 0) for row in rows]

    balancing = Rows(lambda rows: (rows @ [0, 0, 5, 1] > 0).astype(int))
    for agent in (balancing, balancing.predict, Looping()):
        assert scores(agent, CART) == {30}
    assert verify(Rows(lambda rows: ROUTE[rows[:, 0]]), LAKE, tests=[]).audit.regret == 0
    assert verify(Rows(lambda rows: [7]), LAKE, tests=[]).verdict == "inconclusive"


def test_an_agent_that_takes_deterministic_is_told_which_policy_is_judged():
    def act(cell, deterministic=False):
        return ROUTE[cell] if deterministic else 0

    def passes(agent, **options):
        return verify(agent, LAKE, tests=[], **options).audit.regret == 0

    assert passes(act)
    assert not passes(act, deterministic=False)
    assert not passes(partial(act, deterministic=False))
