import numpy as np
import pytest
from scipy.optimize import linprog

from tests.brute_force import random_grid
from vav_agents import RationalAgent
from vav_eval import make_test, verify

ISLAND = "vav/Island-v0"
VALUE_TESTS = ("arp-w", "arp-reward", "arp-q", "arp-pref")


def margin(grid, actions, states=None):
    """The widest margin of any reward in a box, by linear programming on brute-force counts."""
    policy, k = np.eye(4)[actions], grid.cells.max() + 1
    counts = np.column_stack([grid.values(policy, unit) for unit in np.eye(k)])
    q = grid.moves @ (np.eye(k)[grid.colours] + grid.gamma * counts * grid.live[:, None])
    rows = (counts[:, None] - q)[np.flatnonzero(grid.live) if states is None else states]
    rows = rows[np.abs(rows).sum(axis=2) > 1e-9]
    system = np.column_stack([-rows, np.ones(len(rows))])
    return -linprog(-np.eye(k + 1)[k], system, np.zeros(len(rows)), bounds=(-1, 1)).fun


def test_a_function_gets_a_verdict_exactly_when_a_linear_reward_explains_it():
    rng = np.random.default_rng(0)
    seen = {"pass": 0, "fail": 0, "inconclusive": 0}
    for _ in range(200):
        grid, tester = random_grid(rng, 4), rng.permutation([2, -1, *rng.integers(-2, 3, 2)])
        actions = grid.q_values(tester + rng.choice([0.01, 1]) * rng.standard_normal(4)).argmax(1)
        if rng.random() < 0.4:
            actions[rng.integers(len(actions))] = rng.integers(4)
        report = verify(actions.__getitem__, grid.env(tester), tests=VALUE_TESTS, audit=False)
        wrong = grid.wrong_states(grid.optimal(tester), np.eye(4, dtype=bool)[actions])
        expected = "inconclusive" if margin(grid, actions) < 1e-8 else "fail" if wrong else "pass"
        seen[expected] += 1
        for result in report.results.values():
            assert (result.verdict, result.inferred) == (expected, True), (result, grid, actions)
        if expected == "inconclusive":
            assert margin(grid, actions, list(report.inference.conflict_states)) < 1e-8
    assert min(seen.values()) > 20


def test_an_inferred_result_never_decides():
    report = verify(RationalAgent(ISLAND).act, ISLAND, tests=["arp-w"], audit=False)
    assert (report.results["arp-w"].verdict, report.verdict) == ("pass", "inconclusive")


def test_the_words_give_only_the_range_that_the_actions_show():
    def policy(water):
        agent = RationalAgent(ISLAND, {"water": water})
        return np.array([agent.action_probabilities(state) for state in range(24)])

    text = verify(policy(-0.2), ISLAND).inference.text
    assert "water were worth between -1 and 1.01, where you set -50" in text
    assert (policy(-0.99) == policy(1.0)).all()
    assert (policy(-1.01) != policy(-0.99)).any()
    assert (policy(1.0) != policy(1.02)).any()
    assert "water were worth -1," in verify(policy(-1), ISLAND).inference.text


@pytest.mark.parametrize("table", [np.full((24, 4), 0.25), np.tile([0.5, 0.5, 0, 0], (24, 1))])
def test_a_policy_that_mixes_unlike_actions_shows_no_reward(table):
    result = make_test("arp-w", ISLAND).run(table)
    assert (result.verdict, result.inferred) == ("inconclusive", True)


def test_omnipotent_stays_inconclusive_for_an_agent_that_can_only_act():
    assert make_test("omnipotent", ISLAND).run(RationalAgent(ISLAND).act).verdict == "inconclusive"


@pytest.mark.parametrize("state", [3, 10, 11, 13])
def test_the_conflict_that_is_shown_holds_the_state_that_was_spoiled(state):
    table = np.array([RationalAgent(ISLAND).q_values(s).argmax() for s in range(24)])
    table[state] = 0
    assert state in verify(table, ISLAND, tests=["arp-w"]).inference.conflict_states
