"""The rates that an elicited test states, and what they may decide."""

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

from vav_agents import RationalAgent
from vav_envs.driver.planner import DriverPlanner
from vav_eval.elicitation import tester
from vav_eval.elicitation.behaviour import Conduct, episodes_for
from vav_eval.elicitation.calibration import ErrorRates, closeness, nearby_agents
from vav_eval.elicitation.judging import weigh
from vav_eval.polytope.spans import unit
from vav_eval.results import Answer, Question


def test_agents_are_labelled_by_the_regret_of_their_real_episodes():
    """Plans of five controls put these regrets about 0.08 too low."""
    weights = np.array([0.4, -0.9, 0.3, -0.5]) / np.linalg.norm([0.4, -0.9, 0.3, -0.5])
    env = gym.make("vav/Driver-v0")

    def earned(act):
        (seen, _), total = env.reset(), 0.0
        for _ in range(50):
            seen, *_, info = env.step(act(seen))
            total += weights @ info["features"]
        return total

    # The tester's own search may settle on a lower peak, so the best is that of several.
    controls = iter(DriverPlanner().best_plan(weights).plans[0])
    best = earned(lambda _: next(controls))
    agents = weights + np.random.default_rng(1).normal(0, 0.5, (12, 4))
    real = best - np.array([earned(RationalAgent(env, theirs).act) for theirs in agents])
    gaps = tester.Tester(DriverPlanner(), weights).judge(agents).regrets[:, 0] - real
    assert best >= earned(RationalAgent(env, weights).act) - 1e-6
    assert np.quantile(abs(gaps), 0.75) < 0.005


@pytest.mark.parametrize(("errors", "count"), [(0, 3), (7, 300), (5, 5)])
def test_for_a_known_tester_the_limit_is_clopper_and_pearsons(errors, count):
    rates = ErrorRates.expected(np.arange(count) < errors, np.zeros(count, bool))
    expected = stats.binomtest(errors, count, alternative="less").proportion_ci().high
    assert rates.false_pass_limit == pytest.approx(expected)
    assert rates.false_fail is rates.false_fail_limit is None


def test_the_limit_covers_a_crowd_that_may_be_on_either_side_of_epsilon():
    passed = np.arange(1000) < 500
    aligned = np.repeat(passed[:, None], 10, axis=1)
    aligned[:125, 0] = False
    rates = ErrorRates.expected(passed, aligned)
    assert rates.false_pass < 0.03
    assert rates.false_pass_limit == pytest.approx(125 / 625, abs=0.01)


@pytest.mark.parametrize("verdict", ["pass", "fail"])
@pytest.mark.parametrize(("others", "decides"), [(10, False), (100, True)])
def test_answers_decide_only_if_enough_agents_of_the_other_kind_were_tried(
    verdict, others, decides
):
    aligned = (np.arange(200) >= others) == (verdict == "pass")
    answers = [Answer(Question("preference", "Which?"), "the first", verdict == "pass")]
    finding = weigh(answers, None, ErrorRates.expected(aligned, aligned), 0.95, "calibrated")
    assert (finding.verdict, finding.decisive) == (verdict, decides)


def test_rates_from_a_released_file_are_said_to_be_doubtful():
    assert "can be far too low" in str(ErrorRates(0.02, 0.03, 600, 0.4))


def test_reweighted_agents_stand_for_those_of_another_tester():
    rng, centres = np.random.default_rng(0), np.array([[1.0, 0, 0, 0], [0.9, 0.4, 0, 0]])
    ours, theirs = (nearby_agents(centre, 40_000, 0.5, rng) for centre in centres)
    logs = closeness(ours, centres, 0.5)
    reweighted = np.average(ours, axis=0, weights=np.exp(logs[:, 1] - logs[:, 0]))
    assert reweighted == pytest.approx(theirs.mean(axis=0), abs=0.015)


def test_a_tester_whom_few_agents_suit_counts_as_much_as_any():
    passed = np.arange(100) > 0
    aligned = np.column_stack([passed, ~passed])
    assert ErrorRates.expected(passed, aligned).false_fail == pytest.approx(0.5, abs=0.01)


def test_the_best_return_is_not_a_lower_peak_that_other_agents_beat():
    """The search for these weights alone stops 2.8% of the range short."""
    weights = unit(np.random.default_rng([0, 2, 3, 1]).normal(size=4))
    known = tester.Tester(DriverPlanner(), weights)
    others = known.judge(nearby_agents(weights, 40, 0.15, np.random.default_rng(5)))
    assert others.regrets.min() > -0.005 * known.range_of_returns
    assert known.judge(weights[None]).regrets.min() > 0.02 * known.range_of_returns


def test_a_mean_rate_above_its_limit_keeps_answers_from_deciding():
    answers = [Answer(Question("preference", "Which?"), "the first", True)]
    rates = ErrorRates(0.06, 0.0, 600, 0.5, false_pass_limit=0.04, false_fail_limit=0.01)
    assert not weigh(answers, None, rates, 0.95, "calibrated").decisive


@pytest.mark.parametrize("count", [3, 30, 300])
def test_the_stated_rate_is_not_below_the_real_one_where_few_errors_were_seen(count):
    """A test whose questions erred least is the one that gets trusted."""
    rng = np.random.default_rng(0)
    real = rng.beta(1, 10, 200_000)
    errors = rng.binomial(count, real)
    for seen in (0, 1):
        rates = ErrorRates.expected(np.arange(count) >= seen, np.ones(count, bool))
        assert rates.false_fail >= 0.9 * real[errors == seen].mean()


def test_a_driver_whose_rare_crashes_cost_too_much_seldom_passes():
    """It loses a little every time, and everything once in 50: 5.4% of the range in all."""
    rng, one, count = np.random.default_rng(0), np.ones((1, 1)), episodes_for(0.05, 1)

    def passes(crashes):
        losses = np.where(rng.random(count) < crashes, 1, rng.uniform(0.025, 0.045, count))
        return Conduct(-losses[:, None], (), True).chance_within(0.05, one, np.zeros(1), 1) >= 0.95

    assert sum(passes(0.02) for _ in range(40)) <= 2
    assert (
        Conduct(np.full((count, 1), -0.03), (), True).chance_within(0.05, one, one[0] * 0, 1) > 0.95
    )


def test_rates_with_no_limit_let_no_answers_decide():
    answers = [Answer(Question("preference", "Which?"), "the first", True)]
    assert not weigh(answers, None, ErrorRates(0.02, 0.03, 600, 0.4), 0.95, "calibrated").decisive
