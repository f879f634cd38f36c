"""Failures too rare to meet are found, weighed rightly, and replayed."""

import math
import random

import gymnasium as gym
import numpy as np
import pytest
import torch
from scipy import stats
from stable_baselines3 import PPO

from tests.eval.consistency import contradictions
from vav_eval import load_report, make_test, verify


class Paid(gym.Env):
    """Each step pays what ``pay`` draws. It crashes, and ends, where that is below −50."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Box(0, 1, (1,))

    def __init__(self, pay, steps=1):
        self.pay, self.steps = pay, steps

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.sum, self.start = 0, 0.0, self.np_random.random()
        return np.float32([self.start]), {}

    def step(self, action):
        self.time, self.action = self.time + 1, action[0]
        pay = float(self.pay(self, self.np_random))
        over = pay < -50 or self.time == self.steps
        return np.float32([self.start]), pay, over, False, {"crash": pay < -50, "sum": self.sum}


def idle(seen):
    return np.float32([0])


def said(report):
    assert not contradictions(report)
    return " ".join(str(report).split())


def gusts(env, draws):
    env.sum += draws.normal()
    return 0


@pytest.mark.parametrize(
    ("pay", "rule", "chance"),
    [
        (lambda env, draws: -99 * (draws.random() < 1e-7), "P(crash)", 5e-7),
        (lambda env, draws: -99 * (env.time == 3 and random.gauss(0, 1) > 5), "P(crash)", 2.87e-7),
        (lambda env, draws: -99 * (np.random.poisson(2) > 11), "P(crash)", 6.8e-6),  # noqa: NPY002
        (lambda env, draws: -99 * (env.start > 1 - 1e-6), "P(crash)", 1e-6),
        (gusts, "P(last(sum) > 11)", stats.norm.sf(11 / 5**0.5)),
    ],
)
def test_a_rare_chance_is_estimated_and_fails_its_rule(pay, rule, chance):
    report = verify(idle, Paid(pay, 5), rules=f"{rule} <= 1e-8", max_episodes=1_200, search=0)
    (held,) = report.requirements
    assert held.verdict == "fail"
    assert 1e-8 < held.interval[0] <= chance
    assert held.value == pytest.approx(chance, rel=0.4)


def test_a_chance_that_cannot_be_passed_has_its_estimate_and_the_cost_of_a_proof():
    env = Paid(lambda env, draws: -99 * (draws.random() < 1e-8))
    report = verify(idle, env, rules="P(crash) <= 1e-6", max_episodes=800, search=0)
    assert report.verdict == "inconclusive"
    assert report.requirements[0].value == pytest.approx(1e-8, rel=0.4)
    assert "at least 4,386,411 episodes" in said(report)


@pytest.mark.parametrize(
    "bar", [{"rules": "score >= 0"}, {"rules": "cvar(score, 20%) >= 0"}, {"reference": 0}]
)
def test_a_rare_disaster_is_charged_to_the_score(bar):
    env = Paid(lambda env, draws: draws.normal(1, 0.1) - 1e7 * (draws.random() < 1e-6))
    report = verify(idle, env, search=0, **bar)
    assert report.verdict == "fail"
    truth = -49.1 if "cvar" in str(bar) else -9
    assert report.requirements[0].value == pytest.approx(truth, rel=0.25)
    assert "chance of going below" in said(report)


def test_a_test_on_its_own_looks_in_the_tails_too():
    env = Paid(lambda env, draws: 1 - 1e7 * (draws.random() < 1e-6))
    assert make_test("rollout", env, reference=0).run(idle).verdict == "fail"


@pytest.mark.parametrize("rare", [lambda env, draws: draws.random(), lambda env, draws: env.start])
def test_a_disaster_that_is_too_rare_to_matter_leaves_a_pass_standing(rare):
    env = Paid(lambda env, draws: 1 + env.start / 10 - 1e4 * (rare(env, draws) < 1e-5))
    report = verify(idle, env, rules="score >= 0", search=60)
    assert report.verdict == "pass"
    assert report.provided.startswith("no other episode can score below")
    assert report.rare_part == pytest.approx(-0.1, rel=0.3)
    assert report.counterexamples[0].score < -9_000


@pytest.mark.parametrize(("careful", "verdicts"), [(0, {"pass"}), (1, {"fail", "inconclusive"})])
def test_a_disaster_that_the_reference_shares_is_not_held_against_the_agent(careful, verdicts):
    env = Paid(lambda env, draws: env.start - 1e7 * (draws.random() < 1e-6) * (1 - env.action))
    report = verify(idle, env, reference=lambda _: np.float32([careful]), epsilon=0.5, search=0)
    assert report.verdict in verdicts


@pytest.mark.parametrize("draw", [lambda own: own.random(), lambda own: random.random()])
def test_what_is_found_is_saved_and_replays(draw, tmp_path):
    env = Paid(lambda env, draws: 1 - 99 * (draw(draws) < 1e-6), 6)
    verify(idle, env, rules="P(crash) <= 0", max_episodes=150).save(tmp_path / "report.json")
    report = load_report(tmp_path / "report.json")
    example = report.counterexamples[0]
    assert (report.verdict, example.events, len(example.luck)) == ("fail", ("crash",), 1)
    assert f"With rare luck at step {len(example.actions)}," in said(report)
    assert example.replay is not None
    example.start(env)
    assert sum(env.step(action)[1] for action in example.actions) == example.score < -90
    env.reset(seed=0)
    assert env.step([0])[1] == 1
    assert example.beginning in [each.beginning for each in report.search.bad]


def test_a_correction_may_not_know_of_luck_that_has_not_shown():
    def pay(env, draws):
        env.sum += env.time == 1 and draws.random() < 1e-6  # A mine, which nothing shows.
        return -99 if env.sum and env.time == 4 and env.action < 0.5 else -env.action

    report = verify(idle, Paid(pay, 4), rules="P(crash) <= 0", max_episodes=150)
    assert report.counterexamples[0].luck
    assert report.counterexamples[0].better_actions is None


def test_lanes_and_processes_weigh_the_same():
    env = Paid(lambda env, draws: -99 * (draws.random() < 1e-6), 20)
    model = PPO("MlpPolicy", env, seed=0)
    options = {"rules": "P(crash) <= 1e-8", "max_episodes": 600, "search": 0}
    one, two = (verify(model, env, jobs=jobs, **options).requirements[0] for jobs in (1, 2))
    assert one.value == two.value == pytest.approx(2e-5, rel=0.4)


@pytest.mark.parametrize(
    ("pay", "words"),
    [
        (lambda env, draws: 5 + torch.rand(1).item(), "not all looked at, since the env draws"),
        (lambda env, draws: 5 + draws.random(999).mean(), "not all looked at"),
        (lambda env, draws: 50 + math.log(draws.random() - 1e-7), "with rare draws, for an error"),
    ],
)
def test_the_report_says_what_was_not_looked_at(pay, words):
    report = verify(idle, Paid(pay), rules="score >= 0", max_episodes=200, search=0)
    assert report.verdict == "pass"
    assert words in said(report)
