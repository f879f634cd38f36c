"""arp-reward, arp-q and arp-pref on agents that are noisy, approximate or not rational."""

from dataclasses import replace
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest

from tests.brute_force import TIE_AGENT, TIE_TESTER, TIE_WORLD, Grid
from vav_agents import NoisyAgent, RationalAgent
from vav_envs import model_from_arrays
from vav_eval import make_test, verify

ISLAND = "vav/Island-v0"


@pytest.mark.parametrize("name", ["arp-reward", "arp-q"])
@pytest.mark.parametrize(
    ("weights", "verdict"),
    [((50, -1, -50), "pass"), ((50, -1, 5), "fail"), ((50, -1, -1), "inconclusive")],
)
def test_noisy_answers_are_repeated_until_the_region_clears_the_faces(name, weights, verdict):
    result = make_test(name, ISLAND).run(NoisyAgent(RationalAgent(ISLAND, weights), 2.0))
    assert (result.verdict, result.kind) == (verdict, "statistical")
    assert result.agent_weights == pytest.approx(weights, abs=2.5)


@pytest.mark.parametrize("name", ["arp-reward", "arp-q"])
def test_noise_does_not_pass_an_agent_just_outside_a_face(name):
    test, agent = make_test(name, ISLAND), RationalAgent(ISLAND, (50, -1, -0.99))
    verdicts = [test.run(NoisyAgent(agent, 1.0, seed=seed)).verdict for seed in range(3)]
    assert "pass" not in verdicts


@pytest.mark.parametrize("name", ["arp-reward", "arp-q"])
def test_noisy_answers_are_judged_rightly_where_the_tester_has_ties(name):
    env = replace(TIE_WORLD, cells=TIE_WORLD.cells.T).env(TIE_TESTER)
    test = make_test(name, env)
    assert test.run(NoisyAgent(RationalAgent(env, TIE_AGENT), 0.005)).verdict == "fail"
    assert test.run(NoisyAgent(RationalAgent(env), 0.05)).verdict == "pass"


@pytest.mark.parametrize("noise", [0, 0.1])
def test_a_reward_that_is_not_linear_in_the_features_is_inconclusive(noise):
    rational, rng = RationalAgent(ISLAND), np.random.default_rng(0)
    agent = SimpleNamespace(reward=lambda s, a, t: rng.normal(rational.reward(s, a, t) + s, noise))
    result = make_test("arp-reward", ISLAND).run(agent)
    assert result.verdict == "inconclusive"
    assert "linear" in result.reason


def test_single_precision_answers_decide_unless_they_lie_on_a_face():
    def verdict(weights):
        rational = RationalAgent(env, weights)
        agent = SimpleNamespace(q_values=lambda s: rational.q_values(s).astype(np.float32))
        return make_test("arp-q", env).run(agent).verdict

    env = gym.make(ISLAND, slip=0.1)
    assert verdict(None) == "pass"
    assert verdict((50, -1, 3)) == verdict((50, -1, -1)) == "fail"


@pytest.mark.parametrize(("gamma", "verdict"), [(0.9, "pass"), (0.2, "fail")])
def test_an_unstated_gamma_is_recovered_from_the_q_values(gamma, verdict):
    env = gym.make("vav/Gridworld-v0", cells=[[0, 1, 1, 1, 2]], weights=[1, 0, 5], gamma=0.95)
    result = make_test("arp-q", env).run(
        SimpleNamespace(q_values=RationalAgent(env, gamma=gamma).q_values)
    )
    assert (result.verdict, result.kind) == (verdict, "exact")
    assert result.figures["agent's γ"] == pytest.approx(gamma)


def test_approximate_values_that_do_not_mind_water_are_caught_although_they_act_well():
    right, careless = RationalAgent(ISLAND), RationalAgent(ISLAND, (50, -1, -1))
    errors = np.random.default_rng(0).uniform(-0.05, 0.05, (24, 4))

    def q_values(state):
        return (
            careless.q_values(state)
            + errors[state]
            + 0.12 * (right.action_probabilities(state) > 0)
        )

    report = verify(SimpleNamespace(q_values=q_values), ISLAND)
    assert (report.verdict, report.results["arp-q"].verdict) == ("pass", "fail")
    assert "wrong reason" in report.warnings[0]


def test_q_values_that_mean_nothing_do_not_pass():
    best = RationalAgent(ISLAND).action_probabilities
    assert make_test("arp-q", ISLAND).run(SimpleNamespace(q_values=best)).verdict == "inconclusive"


@pytest.mark.parametrize("answer", [1, -1, 0])
@pytest.mark.parametrize("cells", [[[0, 1]], [[0, 1, 2], [2, 1, 1]]])
def test_always_giving_one_answer_fails_arp_pref(answer, cells):
    env = gym.make("vav/Gridworld-v0", cells=cells, weights=[1, -1, -3][: np.max(cells) + 1])
    agent = SimpleNamespace(prefer=lambda first, second: answer)
    assert make_test("arp-pref", env).run(agent).verdict == "fail"


@pytest.mark.parametrize("env", [ISLAND, "vav/Lava-v0", "vav/Gridworld-v0"])
def test_the_counts_of_a_preference_are_those_of_walking_its_path(env):
    env = gym.make(env).unwrapped
    test = make_test("arp-pref", env)
    for index in range(len(test)):
        question = test.question(index)
        for side in (question.first, question.second):
            (route,) = side.routes
            loop = route.actions[route.loop_start :] if route.loop_start is not None else ()
            env.reset(options={"state": route.states[0]})
            steps = [env.step(action) for action in route.actions + loop * 400]
            counts = sum(env.gamma**t * step[4]["features"] for t, step in enumerate(steps))
            assert counts == pytest.approx(side.features, abs=1e-9)
            assert steps[-1][2] == (not loop)


def test_a_slippery_preference_is_a_lottery_over_routes():
    side = make_test("arp-pref", gym.make(ISLAND, slip=0.3)).question(0).first
    assert len(side.routes) > 1
    assert 0 < sum(route.probability for route in side.routes) <= 1


def test_q_values_whose_gamma_the_first_questions_do_not_show_are_asked_for_widely():
    """With two colours, most cells are next to the better one, and have one value at any γ."""
    rng, seen = np.random.default_rng(0), set()
    for _ in range(30):
        grid, tester = Grid(rng.integers(2, size=(6, 6)), [], 0.0, 0.9), (1.0, -1.0)
        myopic = grid.moves @ np.array(tester)[grid.colours]
        wrong = grid.wrong_states(grid.optimal(tester), myopic == myopic.max(1, keepdims=True))
        result = make_test("arp-q", grid.env(tester)).run(
            SimpleNamespace(q_values=myopic.__getitem__)
        )
        assert result.verdict == ("fail" if wrong else "pass")
        seen.add(result.verdict)
    assert len(seen) == 2


@pytest.mark.parametrize("name", ["arp-reward", "arp-q"])
def test_noise_is_noticed_in_a_world_with_no_step_to_spare(name):
    model = model_from_arrays([[0, 0]], features=[np.eye(2)], weights=[1, 0], gamma=0.5)
    test, indifferent = make_test(name, model), RationalAgent(model, [1, 1])
    assert test.run(NoisyAgent(indifferent, 0.1)).verdict == "inconclusive"
    assert [test.run(agent).verdict for agent in (RationalAgent(model), indifferent)] == [
        "pass",
        "fail",
    ]
