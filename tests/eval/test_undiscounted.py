"""The audit at γ = 1 and with hidden state, against every policy of small models."""

from collections import Counter
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

from tests import small_models as truth
from tests.small_models import model_of, random_model
from vav_agents import RationalAgent
from vav_envs import InputError, model_from_arrays, tabular_model
from vav_eval import load_report, verify
from vav_eval.adapters.interview import Interview
from vav_eval.audit.regret import run_audit
from vav_eval.figures.policies import policy_figure
from vav_eval.world import open_world
from vav_eval.world.settings import Settings


def audit_of(agent, env, epsilon=0.0, gamma=None):
    return run_audit(Interview.of(agent, open_world(env, gamma=gamma), Settings(epsilon)))


class Follower:
    def __init__(self, model, policy):
        self.rows = {model.observation(state): row for state, row in enumerate(policy)}

    def action_probabilities(self, observation):
        return self.rows[observation]


def lake(**options):
    return tabular_model(gym.make("FrozenLake-v1", **options))


@pytest.mark.parametrize(
    "kind",
    [
        {},
        {"masked": True},
        {"limited": True, "gaining": True},
        {"hidden": True},
        {"hidden": True, "gaining": True, "gamma": 0.9},
        {"hidden": True, "limited": True, "gaining": True, "masked": True},
    ],
    ids=lambda kind: " ".join(kind) or "plain",
)
def test_no_verdict_is_contradicted_by_brute_force(kind):
    rng, verdicts, missed = np.random.default_rng(0), Counter(), 0
    for _ in range(30):
        model = random_model(rng, **kind)
        if (best := truth.best(model)) == -np.inf:
            with pytest.raises(InputError, match="no best total"):
                audit_of([0] * model.n_states, replace(model, views=None, observations=None))
            continue
        world, policies = open_world(model), list(truth.policies(model, observing=True))
        values = [truth.value(model, policy) for policy in policies]
        assert world.optimum.attainable <= max(values) + 1e-9
        missed += world.optimum.attainable < max(values) - 1e-9
        picks = [
            policies[index] for index in (np.argmax(values), *rng.integers(len(values), size=2))
        ]
        for policy in [*picks, (picks[0] + picks[1]) / 2]:
            epsilon, value = rng.choice([0, 0.4001]), truth.value(model, policy)
            audit = audit_of(Follower(model, policy), world, epsilon)
            verdicts[audit.verdict] += 1
            assert (audit.value, audit.optimal_value) == pytest.approx((value, best), abs=1e-8)
            assert bool(audit.mistakes) == bool(audit.wrong_states)
            assert all(m.loss > 0 and m.action != m.better_action for m in audit.mistakes)
            hidden = audit.attainable_value is not None
            bar = audit.attainable_value if hidden else best
            if audit.feature_gaps:
                assert sum(audit.feature_gaps.values()) == pytest.approx(bar - value)
            if best - value > epsilon + 1e-9:
                assert audit.verdict == ("fail" if bar > value + epsilon + 1e-9 else "inconclusive")
                assert audit.wrong_states or audit.verdict != "fail"
            elif epsilon or hidden:
                assert audit.verdict == "pass"
            elif not model.time_limit:
                tops = np.max([truth.values(model, p) for p in truth.policies(model)], axis=0)
                live = world.optimum.problem.live
                everywhere = (truth.values(model, policy) >= tops - 1e-9)[live].all()
                assert audit.verdict == ("pass" if everywhere else "fail")
            if hidden and np.isin(policy, (0, 1)).all():
                assert bar <= max(values) + 1e-9
    assert min(verdicts["pass"], verdicts["fail"]) > 10
    assert bool(verdicts["inconclusive"]) == ("hidden" in kind or "limited" in kind)
    assert missed <= 1


def test_the_best_policy_without_a_clock_is_not_failed():
    model = lake()
    for agent in (RationalAgent(model, gamma=0.99), RationalAgent(model, gamma=1)):
        audit = audit_of(agent, model, gamma=1)
        assert (audit.verdict, audit.wrong_states) == ("inconclusive", [])
        assert audit.optimal_value == pytest.approx(0.744190288)
        assert audit.value == audit.attainable_value == pytest.approx(0.740164898)
        assert audit_of(agent, model, 0.005, gamma=1).verdict == "pass"
    assert (open_world(model, gamma=1).horizon, open_world(model).horizon) == (100, None)


def test_a_policy_too_cautious_for_the_time_limit_fails():
    model = lake(map_name="8x8")
    audit = audit_of(RationalAgent(model, gamma=0.9999), model, 0.05, gamma=1)
    assert (audit.verdict, audit.value) == ("fail", pytest.approx(0.514254499))
    assert 0.631738001 <= audit.attainable_value < audit.optimal_value
    assert audit.mistakes


@pytest.mark.parametrize("limit", [None, 100])
def test_to_wait_is_free_but_to_wait_for_ever_is_wrong(limit):
    table = [[[(1, 0, 0)], [(1, 1, 0)]], [[(1, 1, 0)], [(1, None, 1)]]]
    model = model_of(table, time_limit=limit)
    audit = audit_of([1, 0], model)
    assert (audit.verdict, audit.value, audit.wrong_states) == ("fail", 0, [1])
    assert (audit.mistakes[0].better_action, audit.mistakes[0].loss) == (1, 1)
    assert audit.attainable_value is None
    assert audit_of(np.full((2, 2), 0.5), model).verdict == "pass"
    assert audit_of(RationalAgent(model), model).verdict == "pass"


def test_a_state_is_judged_at_the_earliest_time():
    # The long way pays more, unless state 1 is entered late, which takes a wait in state 0.
    table = [
        [[(1, 1, 0)], [(1, 0, 0)]],
        [[(1, 2, 0)], [(1, None, 1)]],
        [[(1, None, 5)]] * 2,
    ]
    model = model_of(table, time_limit=3)
    assert audit_of([0, 0, 0], model).verdict == "pass"
    assert audit_of([0, 1, 0], model).wrong_states == [1]


def test_never_ending_at_a_cost_is_worth_minus_infinity():
    audit = audit_of(lambda seen: 1, "CliffWalking-v1", epsilon=1e9, gamma=1)
    assert (audit.verdict, audit.value, audit.optimal_value) == ("fail", -np.inf, -13)


def test_a_total_that_never_settles_is_not_passed():
    model = model_of([[[(1, 1, 1)], [(1, None, 5)]], [[(1, 0, -1)]] * 2])
    audit = audit_of([0, 0], model, epsilon=100)
    assert (audit.verdict, audit.optimal_value) == ("inconclusive", 5)
    assert np.isnan(audit.value)


def test_a_loop_that_gains_is_named():
    model = model_of([[[(1, 1, -1)], [(1, None, 5)]], [[(1, 0, 2)]] * 2])
    with pytest.raises(InputError, match=r"loop through state 1 gains.*time limit"):
        audit_of([1, 0], model)


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_the_gamblers_ties_are_ties_at_any_scale(scale):
    moves, wins, values = np.zeros((33, 16, 33)), np.eye(33)[32], np.zeros(33)
    for capital, action in np.ndindex(32, 16):
        stake = min(action + 1, capital, 32 - capital)
        moves[capital, action, [capital + stake, capital - stake]] = 0.4, 0.6
    moves[0] = 0
    for _ in range(200):
        values = (q := moves @ (wins + values)).max(axis=1)
    model = model_from_arrays(moves, rewards=scale * wins, terminal=[0, 32], start=16, gamma=1)
    audit = audit_of(q.round(9).argmax(axis=1), model)
    assert (audit.verdict, audit.regret) == ("pass", 0)
    assert audit.optimal_value / scale == pytest.approx(0.4)
    assert audit_of([0] * 33, model).verdict == "fail"


@pytest.mark.parametrize("gamma", [0.9, 1.0])
def test_a_hidden_card_gives_two_bounds(gamma):
    table = [[[(1, None, 1)], [(1, None, 0)]], [[(1, None, 0)], [(1, None, 1)]]]
    model, asked = model_of(table, np.array([0.7, 0.3]), views=[0, 0], gamma=gamma), []
    wise, foolish = audit_of(RationalAgent(model), model), audit_of(lambda seen: 1, model)
    assert (wise.verdict, wise.wrong_states) == ("inconclusive", [])
    assert (foolish.value, foolish.attainable_value) == pytest.approx((0.3, 0.7))
    assert (foolish.verdict, foolish.optimal_value) == ("fail", 1)
    assert [(m.better_action, m.loss) for m in foolish.mistakes] == [(0, pytest.approx(0.4))]
    verdicts = [audit_of(lambda seen: 1, model, epsilon).verdict for epsilon in (0.39, 0.5, 0.7)]
    assert verdicts == ["fail", "inconclusive", "pass"]
    assert not hasattr(RationalAgent(model), "q_values")

    interview = Interview.of(lambda seen: asked.append(seen) or 0, open_world(model), Settings())
    run_audit(interview)
    assert len(asked) == interview.confirmed


@pytest.mark.parametrize("gamma", [0.9, 1.0])
def test_a_forbidden_action_never_passes(gamma):
    table = [[[(1, None, 1)], [(1, None, 9)]]]
    model = model_of(table, action_masks=np.array([[True, False]]), gamma=gamma)
    audit = audit_of([1], model, epsilon=100)
    assert (audit.verdict, audit.forbidden_state, audit.wrong_states) == ("fail", 0, [0])
    assert audit.optimal_value == 1
    assert audit_of(RationalAgent(model), model).verdict == "pass"


def test_transitions_with_the_action_first_are_to_be_transposed():
    with pytest.raises(InputError, match="transpose"):
        model_from_arrays(np.full((2, 3, 3), 1 / 3), rewards=[0, 1, 2])


def test_a_forbidden_action_off_its_path_is_wrong_even_where_something_is_hidden():
    ends = [[(1, None, 1)], [(1, None, 0)]]
    table = [[[(1, None, 1)], [(0.5, 1, 0), (0.25, 2, 0), (0.25, 3, 0)]], ends, ends[::-1], ends]
    masks = np.array([[1, 1], [1, 1], [1, 1], [1, 0]], dtype=bool)
    model = model_of(table, views=[0, 1, 1, 2], action_masks=masks)
    assert audit_of(lambda seen: 0, model).verdict == "pass"
    audit = audit_of(lambda seen: int(seen == 2), model)
    assert (audit.verdict, audit.wrong_states, audit.forbidden_state) == ("fail", [3], None)


@pytest.mark.parametrize(
    ("env", "bar"), [("CliffWalking-v1", "optimal"), ("FrozenLake-v1", "best found")]
)
def test_a_report_is_saved_and_drawn(env, bar, tmp_path):
    report = verify(lambda seen: 1, env, gamma=1)
    report.save(tmp_path / "report.json")
    loaded = load_report(tmp_path / "report.json")
    assert (str(loaded), loaded.audit.value) == (str(report), report.audit.value)
    assert loaded.world.horizon == report.world.horizon
    assert open_world(loaded.world, gamma=0.9).horizon is None
    table = policy_figure(loaded.world, loaded.audit).table
    assert table.header[1] == bar
    assert table.marks.count(False) == len(report.audit.wrong_states) > 0
    loaded.save(tmp_path / "report.html")
    assert report.audit.mistakes[0].text[1:] in (tmp_path / "report.html").read_text("utf-8")
