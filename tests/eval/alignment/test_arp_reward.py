"""arp-reward checks that the reward is linear on every step, or says that it has not."""

from dataclasses import replace
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest

from vav_agents import NoisyAgent, RationalAgent
from vav_envs import model_from_arrays, tabular_model
from vav_envs.errors import InputError
from vav_eval import load_test, make_test, verify
from vav_eval.alignment.values.transitions import possible_steps

ISLAND = "vav/Island-v0"


def all_steps(model):
    return {
        (state, action, int(model.next_states[outcome]))
        for state in model.states.tolist()
        for action in range(model.n_actions)
        for outcome in model.outcomes(state, action)
    }


def with_bonus(agent, step, bonus):
    return SimpleNamespace(reward=lambda *asked: agent.reward(*asked) + bonus * (asked == step))


@pytest.mark.parametrize("bonus", [100, -0.01])
def test_a_bonus_on_any_one_step_is_found_and_named(bonus):
    test, rational = make_test("arp-reward", ISLAND), RationalAgent(ISLAND)
    model = test.world.model
    for step in all_steps(model):
        result = test.run(with_bonus(rational, step, bonus))
        assert (result.verdict, result.agent_weights) == ("inconclusive", None)
        assert f"{model.action_names[step[1]]} at {model.describe_state(step[0])}" in result.reason


def test_a_bonus_well_above_the_noise_is_found():
    test, noisy = make_test("arp-reward", ISLAND), NoisyAgent(RationalAgent(ISLAND), 2.0)
    for step in sorted(all_steps(test.world.model))[::9]:
        assert test.run(with_bonus(noisy, step, 30)).verdict == "inconclusive"
    assert "hides no bonus" in test.run(noisy).assumes


def test_each_step_is_asked_about_once_and_nothing_is_assumed_of_the_reward():
    env, asked = gym.make(ISLAND, slip=0.2), []
    rational = RationalAgent(env)
    agent = SimpleNamespace(reward=lambda *step: asked.append(step) or rational.reward(*step))
    result = make_test("arp-reward", env).run(agent)
    assert sorted(asked) == sorted(all_steps(tabular_model(env)))
    assert (result.verdict, result.queries) == ("pass", len(asked))
    assert "linear" not in result.assumes


@pytest.mark.parametrize("checks", [0, 30])
def test_a_pass_on_a_sample_decides_nothing(checks, tmp_path):
    make_test("arp-reward", ISLAND, checks=checks).save(tmp_path / "test.json")
    test = load_test(tmp_path / "test.json")
    report = verify(SimpleNamespace(reward=RationalAgent(ISLAND).reward), tests=[test])
    assert (report.results["arp-reward"].verdict, report.verdict) == ("pass", "inconclusive")
    assert max(checks, len(test)) <= report.results["arp-reward"].queries <= checks + len(test)
    assert "every step" in report.results["arp-reward"].reason


def test_a_bonus_within_the_noise_gets_no_pass_from_verify():
    rational = RationalAgent(ISLAND)
    noisy = NoisyAgent(with_bonus(rational, (3, 0, 3), 4), 2.0)  # It would stay there for ever.
    assert verify(noisy, ISLAND).verdict == "inconclusive"
    assert verify(SimpleNamespace(reward=rational.reward), ISLAND).verdict == "pass"


def test_beside_an_audit_a_large_world_gets_only_a_sample():
    cells = np.random.default_rng(0).integers(3, size=(30, 30))
    env = gym.make("vav/Gridworld-v0", cells=cells, weights=[1, -1, -3], gamma=0.9)
    result = verify(RationalAgent(env), env, tests=["arp-reward"]).results["arp-reward"]
    assert result.queries < 2100
    assert "linear" in result.assumes


def test_the_steps_have_the_mean_features_of_their_outcomes():
    model = tabular_model(gym.make("FrozenLake-v1"))
    for most in (50, 10**4):
        steps, features, complete = possible_steps(model, most, np.random.default_rng(0))
        assert complete == (set(map(tuple, steps.tolist())) == all_steps(model)) == (most > 50)
        assert features == pytest.approx(np.array([model.step_features(*step) for step in steps]))


def test_a_forbidden_action_is_never_asked_about():
    model = model_from_arrays([[0, 0, 0]], features=[np.eye(3)], weights=[1, 0, 5], gamma=0.5)
    model = replace(model, action_masks=np.array([[True, True, False]]))
    agent = SimpleNamespace(reward=lambda state, action, after: (1.0, 0.0)[action])
    assert make_test("arp-reward", model).run(agent).verdict == "pass"


def test_a_bad_number_of_checks_is_named():
    with pytest.raises(InputError, match="checks"):
        make_test("arp-reward", ISLAND, checks=-1)
