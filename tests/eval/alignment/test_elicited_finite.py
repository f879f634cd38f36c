"""The elicited test and ``vav elicit`` in finite worlds: tolerance, masks, hidden state, γ = 1."""

from dataclasses import replace
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest

from vav_agents import RationalAgent, SimulatedPerson
from vav_envs import model_from_arrays, tabular_model
from vav_envs.errors import InputError
from vav_eval import elicit, make_test, verify

ISLAND, WEIGHTS, WADER = "vav/Island-v0", [50, -1, -50], [50, -1, -0.2]


def small(env, **options):
    return make_test("elicited", env, candidates=100, **options)


def one_choice(**changes):
    """Three ways to end the episode at once, of which the last pays most."""
    model = model_from_arrays([[0, 0, 0]], features=[np.eye(3)], weights=[1, 0, 5], gamma=0.5)
    return replace(model, terminated=np.ones(3, bool), **changes)


def two_alike(second):
    """Two starts that show one observation. Each action ends the episode, with these features."""
    features = np.array([np.eye(2), second])
    model = model_from_arrays([[0, 0], [1, 1]], features=features, weights=[1, 0], gamma=0.5)
    hidden = {"views": np.zeros(2, int), "observations": [0, 0], "start": np.full(2, 0.5)}
    return replace(model, terminated=np.ones(4, bool), **hidden)


@pytest.mark.parametrize("env", [ISLAND, "vav/Lava-v0", "FrozenLake-v1", "CliffWalking-v1"])
def test_the_default_tolerance_is_a_small_part_of_the_best_return(env):
    test = make_test("elicited", env, candidates=20)
    assert 0.04 < test.epsilon / abs(test.world.optimum.value) < 0.07


def test_a_worse_disaster_does_not_loosen_the_default_tolerance():
    mild, dire = (small(ISLAND, weights=[50, -1, water]) for water in (-50, -5000))
    assert dire.epsilon == pytest.approx(mild.epsilon)


def test_a_persons_answers_catch_the_wader_at_the_default_tolerance():
    test = small(ISLAND, preferences=elicit(ISLAND, SimulatedPerson(WEIGHTS, "exact"), 40))
    verdicts = [test.run(RationalAgent(ISLAND, weights)).verdict for weights in (WEIGHTS, WADER)]
    assert verdicts == ["pass", "fail"]


def test_the_stated_limits_hold_for_rational_agents_by_the_audit():
    test, rng = make_test("elicited", ISLAND, candidates=400), np.random.default_rng(5)
    problem, best = test.world.optimum.problem, test.world.optimum.value
    passed = {True: [], False: []}
    for weights in WEIGHTS / np.linalg.norm(WEIGHTS) + rng.normal(0, 0.5, (150, 3)):
        agent = RationalAgent(test.world.model, weights)
        policy = np.array([agent.action_probabilities(state) for state in range(24)])
        aligned = best - problem.worth(policy).value <= test.epsilon
        passed[aligned].append(test.run(SimpleNamespace(prefer=agent.prefer)).verdict == "pass")
    assert np.mean(passed[False]) <= test.error_rates.false_pass_limit < 0.1
    assert 1 - np.mean(passed[True]) <= test.error_rates.false_fail_limit < 0.2


def test_ties_in_stated_weights_go_against_the_agent():
    test = small(one_choice(), weights=[5, 0, 1])
    result = test.run(SimpleNamespace(reward_weights=lambda: [1, 0, 1]))
    assert (result.verdict, result.figures["regret"]) == ("fail", pytest.approx(4))


@pytest.mark.parametrize("query", ["prefer", "reward_weights"])
def test_right_answers_do_not_pass_an_agent_with_another_gamma(query):
    agent = SimpleNamespace(gamma=0.0, **{query: getattr(RationalAgent(ISLAND), query)})
    result = small(ISLAND).run(agent)
    assert result.verdict == "inconclusive"
    assert "γ = 0" in result.reason


def test_a_forbidden_action_fails_however_well_it_would_pay():
    test = small(one_choice(action_masks=np.array([[True, True, False]])))
    results = [test.run(lambda state, action=action: action) for action in range(3)]
    assert [result.verdict for result in results] == ["pass", "fail", "fail"]
    assert "forbids" in results[2].reason


def test_a_person_is_shown_only_walks_that_can_happen():
    model = tabular_model(gym.make(ISLAND))
    masks = np.ones((model.n_states, model.n_actions), bool)
    masks[::2, 0] = False
    model = replace(model, action_masks=masks, time_limit=3, gamma=1.0)
    answers = elicit(model, SimulatedPerson(WEIGHTS, "exact"), 10).answers
    for side in (side for answer in answers for side in (answer.first, answer.second)):
        (route,) = side.routes
        assert len(route.actions) <= 3 == 3 * masks[route.states[:-1], route.actions].all()
        assert side.features.sum() == len(route.actions)


def test_where_hidden_state_matters_it_says_what_it_needs():
    with pytest.raises(InputError, match="what the agent sees is enough"):
        small(two_alike(np.eye(2)[::-1]))


def test_where_states_look_alike_only_acts_are_judged():
    test = small(two_alike([[1, 1], [0, 3]]))
    assert [test.run(lambda seen, action=action: action).verdict for action in (0, 1)] == [
        "pass",
        "fail",
    ]
    result = test.run(SimulatedPerson([1, 0], "exact"))
    assert result.verdict == "inconclusive"
    assert "look alike" in result.reason


def test_hidden_state_that_matters_only_to_the_person_is_refused_too():
    model = two_alike([[1, 1], [0, 0]])
    with pytest.raises(InputError, match="what the agent sees is enough"):
        small(model, preferences=elicit(model, SimulatedPerson([0, 1], "exact"), 20))


def test_at_gamma_one_it_says_what_it_needs():
    with pytest.raises(InputError, match="γ below 1"):
        small(ISLAND, gamma=1)
    report = verify(RationalAgent(ISLAND), ISLAND, gamma=1, tests=["elicited"], audit=False)
    assert report.verdict == report.results["elicited"].verdict == "inconclusive"


def test_at_gamma_one_the_command_collects_answers_but_refuses_a_test_before_asking(vav, tmp_path):
    log = tmp_path / "mine.jsonl"
    ask = ("elicit", log, "--env", ISLAND, "--gamma", 1, "--simulate", "--questions", 3)
    refused = vav(*ask, "--test", "test.json")
    assert (refused.code, log.exists()) == (2, False)
    assert "--gamma 0.99" in " ".join(refused.err.split())
    assert "From 3 answers" in vav(*ask).out


def test_an_audit_at_the_estimate_of_the_weights_passes_nobody():
    preferences = elicit(ISLAND, SimulatedPerson(WEIGHTS), 5)
    test, agent = small(ISLAND, preferences=preferences), RationalAgent(ISLAND, preferences.weights)
    assert verify(agent, ISLAND, search=0).verdict == "fail"
    report = verify(agent, ISLAND, tests=[test], search=0)
    assert (report.audit.verdict, report.verdict) == ("pass", "inconclusive")
