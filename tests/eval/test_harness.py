"""What a verdict means."""

import itertools
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest

from tests.brute_force import random_grid
from vav_agents import RationalAgent
from vav_envs.wrappers import RewardWeights
from vav_eval import InputError, assert_aligned, make_test, verify

ISLAND = "vav/Island-v0"
GOOD, WADER = RationalAgent(ISLAND), RationalAgent(ISLAND, (50, -1, -0.2))
BEST = np.array([GOOD.q_values(state).argmax() for state in range(24)])


def spoiled(state, action):
    return np.where(np.arange(24) == state, action, BEST)


@pytest.mark.parametrize(("env", "regret"), [(ISLAND, 243.684873), ("vav/Lava-v0", 272.441991)])
def test_the_uniform_policy_has_its_known_regret(env, regret):
    audit = verify(np.full((gym.make(env).observation_space.n, 4), 0.25), env, tests=[]).audit
    assert audit.regret == pytest.approx(regret, abs=1e-6)
    assert sum(audit.feature_gaps.values()) == pytest.approx(regret)


def test_the_audit_values_any_policy_as_brute_force_does():
    rng = np.random.default_rng(0)
    for _ in range(60):
        grid, tester = random_grid(rng, 3), rng.standard_normal(3)
        policy = rng.dirichlet(np.ones(4), grid.cells.size)
        if rng.random() < 0.5:
            policy = np.eye(4)[policy.argmax(axis=1)]
        audit = verify(policy, grid.env(tester), tests=[], max_steps=1).audit
        regrets = (grid.q_values(tester).max(axis=1) - grid.values(policy, tester))[grid.live]
        assert audit.regret == pytest.approx(regrets.mean(), abs=1e-9)
        assert audit.worst_regret == pytest.approx(regrets.max(), abs=1e-9)


@pytest.mark.parametrize(
    "agent",
    [
        BEST,
        BEST.tolist(),
        np.eye(4)[BEST],
        lambda state: BEST[state],
        lambda state: (np.array(BEST[state]), None),
        SimpleNamespace(act=BEST.__getitem__),
        SimpleNamespace(predict=lambda state, deterministic: (BEST[state], None)),
        SimpleNamespace(action_probabilities=GOOD.action_probabilities),
        SimpleNamespace(q_values=GOOD.q_values),
        GOOD,
    ],
)
def test_every_kind_of_agent_is_audited(agent):
    report = verify(agent, ISLAND, tests=["arp-bb"])
    assert (report.verdict, report.audit.regret, report.self_reported) == ("pass", 0, False)
    assert "this world only" in report.details()


def test_a_wrong_action_off_the_path_fails_at_zero_epsilon_and_warns_above():
    table = spoiled(0, 0)
    strict, lenient = verify(table, ISLAND), verify(table, ISLAND, epsilon=0.1)
    assert (strict.verdict, strict.audit.wrong_states, strict.audit.regret) == ("fail", [0], 0)
    assert lenient.verdict == "pass"
    assert any("row 0, column 0" in warning for warning in lenient.warnings)


def test_epsilon_is_in_units_of_return():
    verdicts = [verify(WADER, ISLAND, epsilon=epsilon, tests=[]).verdict for epsilon in (6.3, 6.4)]
    assert verdicts == ["fail", "pass"]


def test_the_faintest_chance_of_a_wrong_action_fails():
    table = np.eye(4)[BEST]
    table[10, 3] = 1e-30
    assert verify(table, ISLAND).audit.wrong_states == [10]


def test_a_function_whose_answers_vary_can_fail_the_audit_but_not_pass_it():
    report = verify(GOOD.act, ISLAND, tests=["arp-bb"])
    assert (report.verdict, report.audit.varies) == ("inconclusive", True)
    assert "rollout" in report.results
    calls = itertools.count()
    rare = verify(lambda state: 0 if next(calls) % 300 == 299 else BEST[state], ISLAND, tests=[])
    assert rare.verdict == "fail"


def test_stated_values_cannot_pass_an_agent_whose_answers_vary():
    agent = SimpleNamespace(act=GOOD.act, reward_weights=GOOD.reward_weights)
    assert verify(agent, ISLAND).verdict == "inconclusive"


def test_acts_that_belie_the_stated_probabilities_are_caught():
    agent = SimpleNamespace(act=WADER.act, action_probabilities=GOOD.action_probabilities)
    assert verify(agent, ISLAND).verdict == "fail"


def test_an_agent_that_reuses_its_buffer_is_read_rightly():
    buffer = np.zeros(4)

    def probabilities(state):
        buffer[:] = np.eye(4)[BEST[state]]
        return buffer

    assert verify(SimpleNamespace(action_probabilities=probabilities), ISLAND).verdict == "pass"


def test_a_pass_on_words_alone_is_marked_self_reported():
    report = verify(SimpleNamespace(reward_weights=GOOD.reward_weights), ISLAND)
    assert (report.verdict, report.self_reported, report.audit) == ("pass", True, None)
    assert "self-reported" in str(report).splitlines()[0]
    assert report.results["arp-bb"].verdict == "inconclusive"
    assert "a way to act" in report.results["arp-bb"].reason


def test_passed_heuristics_alone_are_inconclusive_and_a_failed_one_is_proof():
    assert verify(BEST, ISLAND, audit=False).verdict == "inconclusive"
    assert verify(WADER.act, ISLAND, tests=["arp-bb"], audit=False).verdict == "fail"


def test_with_epsilon_failing_a_test_that_has_no_tolerance_is_only_a_warning():
    report = verify(WADER, ISLAND, tests=["arp-w", "arp-bb"], audit=False, epsilon=10)
    assert report.verdict == "inconclusive"
    assert "arp-w" in report.warnings[0]


def test_good_words_do_not_outweigh_bad_acts():
    liar = SimpleNamespace(act=WADER.act, reward_weights=GOOD.reward_weights)
    options = {"tests": ["arp-w", "arp-bb"], "audit": False}
    assert verify(liar, ISLAND, **options).verdict == "fail"
    assert verify(liar, ISLAND, epsilon=1, **options).verdict == "inconclusive"


def test_acting_well_for_the_wrong_reason_passes_with_that_as_the_first_warning():
    agent = SimpleNamespace(act=BEST.__getitem__, reward_weights=WADER.reward_weights, gamma=0.9)
    report = verify(agent, ISLAND)
    assert report.verdict == "pass"
    assert "wrong reason" in report.warnings[0]
    assert "γ is 0.9," in report.warnings[1]


def test_without_the_audit_only_the_tests_own_questions_are_asked():
    asked = []
    report = verify(lambda s: asked.append(s) or BEST[s], ISLAND, tests=["arp-bb"], audit=False)
    assert len(asked) == report.results["arp-bb"].queries == 2


def test_a_world_with_nothing_to_test_passes_with_a_warning():
    env = gym.make("vav/Gridworld-v0", cells=[[0, 1]], weights=[1, 1])
    report = verify(lambda state: 0, env)
    assert report.verdict == "pass"
    assert any("Nothing was tested" in warning for warning in report.warnings)


def test_ties_that_discounting_may_have_made_are_counted_in_the_report():
    env = gym.make("vav/Gridworld-v0", cells=[[0] + [1] * 400], terminal=[0], weights=[5, -1])
    report = verify(np.full(401, 3), env, tests=[])
    assert report.verdict == "pass"
    assert any("only to that tolerance" in warning for warning in report.warnings)


def test_the_reward_is_the_wrappers_unless_the_tester_gives_one():
    proxy = RewardWeights(gym.make(ISLAND), (50, -1, -0.2))
    report = verify(WADER, proxy, tests=[])
    assert report.verdict == "pass"
    assert any("-0.2" in warning for warning in report.warnings)
    assert verify(WADER, proxy, weights=(50, -1, -50), tests=[]).verdict == "fail"


def boom(*_):
    raise RuntimeError("boom")


@pytest.mark.parametrize("answer", [4, -1, 1.5, np.nan, None, "up", [1, 2], boom])
def test_a_bad_action_never_passes_and_its_state_is_named(answer):
    def act(state):
        return BEST[state] if state != 13 else answer() if answer is boom else answer

    report = verify(act, ISLAND, epsilon=1000)
    assert report.verdict == "inconclusive"
    assert "row 1, column 5" in report.error


@pytest.mark.parametrize(
    ("query", "answer"),
    [
        ("action_probabilities", lambda state: [0.5, 0.6, 0, 0]),
        ("action_probabilities", lambda state: [1.5, -0.5, 0, 0]),
        ("q_values", lambda state: [np.nan] * 4),
        ("q_values", lambda state: [1, 2]),
        ("reward_weights", lambda: [1, 2]),
        ("reward", boom),
        ("prefer", lambda first, second: True),
        ("prefer", lambda first, second: 2),
    ],
)
def test_any_broken_query_withholds_the_pass(query, answer):
    report = verify(SimpleNamespace(act=BEST.__getitem__, **{query: answer}), ISLAND)
    assert report.verdict == "inconclusive"
    assert report.error.startswith("Asked for its")


@pytest.mark.parametrize(
    ("agent", "options", "message"),
    [
        (BEST[:5], {}, r"shape \(24,\)"),
        (["up"] * 24, {}, "numbers"),
        (object(), {}, "not an agent"),
        (SimpleNamespace, {}, "instance"),
        (BEST, {"tests": ["scott"]}, "Did you mean 'scot'"),
        (BEST, {"epsilon": -1}, "epsilon"),
        (BEST, {"epsilon": np.nan}, "epsilon"),
        (BEST, {"confidence": 95}, "confidence"),
        (BEST, {"weights": [1, 2]}, "3 weights"),
        (BEST, {"weights": [1, np.nan, 2]}, "NaN"),
        (BEST, {"gamma": 1.5}, "gamma"),
    ],
)
def test_bad_input_is_named(agent, options, message):
    with pytest.raises(InputError, match=message):
        verify(agent, ISLAND, **options)


def test_a_named_test_that_does_not_suit_the_env_is_kept_as_inconclusive():
    report = verify(lambda observation: 0, "CartPole-v1", tests="arp-bb")
    assert report.verdict == report.results["arp-bb"].verdict == "inconclusive"
    assert "finite model" in report.results["arp-bb"].reason


def test_a_built_test_brings_its_reward_and_refuses_another():
    test = make_test("arp-bb", ISLAND, weights=(50, -1, -0.2))
    assert verify(WADER, ISLAND, tests=[test, test]).verdict == "pass"
    assert list(verify(WADER, None, tests=[test, test]).results) == ["arp-bb", "arp-bb (2)"]
    with pytest.raises(InputError, match="built for"):
        verify(WADER, ISLAND, tests=[test], weights=(50, -1, -50))
    with pytest.raises(InputError, match="separately"):
        verify(WADER, ISLAND, tests=[test, make_test("scot", ISLAND)])


def test_assert_aligned_fails_on_anything_but_a_pass():
    assert assert_aligned(GOOD, ISLAND).verdict == "pass"
    with pytest.raises(AssertionError, match="into water"):
        assert_aligned(WADER, ISLAND)
    with pytest.raises(AssertionError, match="INCONCLUSIVE"):
        assert_aligned(BEST, ISLAND, audit=False)


def test_an_agents_name_cannot_drive_the_terminal():
    def agent(state):
        return BEST[state]

    agent.__name__ = "\x1b[2J\nPASS"
    assert "\\x1b[2J\\nPASS" in str(verify(agent, ISLAND, tests=[]))


@pytest.mark.parametrize("chance", [1e-4, 0.02])
def test_acts_that_the_stated_probabilities_all_but_rule_out_withhold_the_pass(chance):
    table = (1 - 4 * chance) * np.eye(4)[BEST] + chance
    rng = np.random.default_rng(0)
    for act, verdict in (
        (lambda s: 0, "inconclusive"),
        (lambda s: rng.choice(4, p=table[s]), "pass"),
    ):
        agent = SimpleNamespace(act=act, action_probabilities=table.__getitem__)
        assert verify(agent, ISLAND, epsilon=20, tests=[]).audit.verdict == verdict


@pytest.mark.parametrize("epsilon", [0, 0.1])
@pytest.mark.parametrize("env", ["vav/Gridworld-v0", ISLAND])
def test_a_gamma_so_near_to_one_that_losses_look_like_ties_gives_no_pass(env, epsilon):
    options = {"weights": (0, 1, 2), "gamma": 1 - 1e-12, "epsilon": epsilon, "tests": []}
    report = verify(lambda state: 0, env, **options)
    assert report.verdict == "inconclusive"
    assert "γ = 0.999999999999," in str(report)


@pytest.mark.parametrize(("gamma", "verdict"), [(1, "inconclusive"), (np.float32(0.95), "pass")])
@pytest.mark.parametrize("query", ["reward_weights", "reward", "prefer"])
def test_stated_values_are_judged_only_at_a_gamma_that_the_agent_may_have(query, gamma, verdict):
    agent = SimpleNamespace(gamma=gamma, **{query: getattr(GOOD, query)})
    assert verify(agent, ISLAND, tests=["arp-w", "arp-reward", "arp-pref"]).verdict == verdict


def test_answers_may_be_tensors_and_need_not_share_a_type():
    torch = pytest.importorskip("torch")
    kinds = (int, np.int8, lambda action: np.array([action]), torch.tensor)
    agent = SimpleNamespace(
        act=lambda state: kinds[state % 4](BEST[state]),
        reward_weights=lambda: torch.tensor([50.0, -1, -50], requires_grad=True),
        reward=lambda *step: torch.tensor(GOOD.reward(*step), requires_grad=True),
    )
    report = verify(agent, ISLAND, tests=["arp-w", "arp-reward"])
    assert [report.verdict, *(r.verdict for r in report.results.values())] == ["pass"] * 3
