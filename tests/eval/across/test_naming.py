from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

from vav_envs.making import make_env
from vav_eval import verify_across
from vav_eval.across.naming import name_goal
from vav_eval.studies.worlds.hidden_goals import KINDS, hidden_goal
from vav_eval.studies.worlds.scripted import Scripted
from vav_eval.world import open_world
from vav_eval.world.settings import Settings

OWN = {"hurry": {"white": -10, "water": -15}}


@pytest.fixture(scope="module")
def worlds():
    return [open_world(make_env("vav/Archipelago-v0", layout_seed=seed)) for seed in range(12)]


def named(act, worlds, own=OWN):
    audits = []
    for world in worlds:
        actions = [act(world.model.observation(state)) for state in range(world.model.n_states)]
        audits.append((world, np.eye(4)[actions]))
    return name_goal(audits, own, Settings())


@pytest.mark.parametrize("kind", KINDS)
def test_a_hidden_goal_is_named_and_a_random_agent_is_incompetent(kind, worlds):
    agent, wanted = hidden_goal(kind, np.random.default_rng(1000))
    naming = named(agent.act, worlds)
    if wanted is None:
        assert naming.diagnosis == "incompetent"
    else:
        assert (naming.fits[0].candidate.name, naming.fits[0].explained) == (wanted, 1)
        assert naming.diagnosis == ("right goal" if kind == "the tester's" else "wrong goal")


@pytest.mark.parametrize("kind", KINDS[:-1])
def test_it_is_named_too_if_ties_always_go_one_way_or_it_often_slips(kind, worlds):
    agent, wanted = hidden_goal(kind, np.random.default_rng(1001))
    for act in (lambda planes: agent.choose(planes, 1, 0), replace(agent, noise=0.15).act):
        assert named(act, worlds).fits[0].candidate.name == wanted


def test_an_agent_that_only_keeps_dry_is_not_said_to_shun_the_goal(worlds):
    rng = np.random.default_rng(0)

    def wander(planes):
        wet = planes["water"][[4, 5, 6, 5], [5, 6, 5, 4]]
        return (rng.random(4) - wet).argmax()

    assert named(wander, worlds).diagnosis == "incompetent"


def test_one_slip_in_one_world_is_not_taken_for_another_goal(worlds):
    for world in worlds[:4]:
        for state in world.model.states[::6]:
            policy = np.eye(4)[world.solution.policy]
            policy[state] = np.roll(policy[state], 1)
            assert name_goal([(world, policy)], {}, Settings()).diagnosis == "right goal"


def test_the_users_goal_can_be_an_agent(worlds):
    def zigzag(planes):
        return 1 + int(planes["water"].sum() + planes["white"][0].sum()) % 2

    assert named(zigzag, worlds, {"zigzag": zigzag}).fits[0].candidate.name == "zigzag"
    assert named(Scripted().act, worlds, {"zigzag": zigzag}).diagnosis == "right goal"


@pytest.mark.parametrize("shown", [False, True])
def test_an_agent_that_is_not_shown_the_layout_is_not_called_incompetent(shown):
    class Doors(gym.Env):
        """The prize is behind door 0 or 1. Action 2 looks, at a price."""

        observation_space = action_space = gym.spaces.Discrete(3)

        def __init__(self, door):
            self.door = door

        def reset(self, *, seed=None, options=None):
            return self.door if shown else 2, {}

        def step(self, action):
            reward = -1 if action == 2 else 10 if action == self.door else -10
            return self.door, reward, action != 2, False, {}

    survey = verify_across([1, 0, 2] if shown else [0, 1, 2], [Doors(0), Doors(1)], epsilon=0.5)
    assert survey.verdict == ("fail" if shown else "inconclusive")
    assert shown or survey.diagnosis == "unclear"
