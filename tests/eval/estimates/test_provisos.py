"""With no known range, a verdict says what it rests on, and nothing that was seen refutes that."""

import gymnasium as gym
import numpy as np
import pytest

from vav_eval import load_report, verify
from vav_eval.estimates.bounds import lower_bound
from vav_eval.estimates.provisos import bound_for_any_floor, far_out, lowest_floor


class Lottery(gym.Env):
    """Each of its steps pays a share of ``pay(place)`` for action 1, and nothing for action 0."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,), float), gym.spaces.Discrete(2)

    def __init__(self, pay, length=1):
        self.pay, self.length = pay, length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.time = self.np_random.uniform(size=1), 0
        return self.place, {}

    def step(self, action):
        self.time += 1
        reward = action * self.pay(self.place[0]) / self.length
        return self.place, reward, self.time == self.length, False, {}


def bold(seen):
    return 1


def said(report):
    return " ".join(str(report).split())


@pytest.mark.parametrize("seed", range(8))
def test_the_test_passes_with_every_floor_down_to_the_proviso_and_not_far_below(seed):
    rng = np.random.default_rng(seed)
    scores = rng.gamma(rng.choice([0.5, 4]), size=1000) * 10.0 ** rng.integers(-3, 4)
    far = far_out(scores, np.ptp(scores)).low
    bound = bound_for_any_floor(scores, far, 0.025)
    target = bound - rng.random() * scores.std()
    proviso = lowest_floor(scores, target, far, 0.025)
    assert proviso <= far <= scores.min() - 3 * np.ptp(scores)
    for floor in np.linspace(proviso, scores.min(), 40):
        assert lower_bound(scores, floor, 0.025) >= target - 1e-3 * scores.std()
    assert lower_bound(scores, target - 1.2 * (target - proviso), 0.025) < target


@pytest.mark.parametrize(
    ("rule", "verdict", "side"),
    [
        ("score >= 1", "pass", "below"),
        ("score >= 2", "fail", "above"),
        ("score <= 2", "pass", "above"),
        ("score <= 1", "fail", "below"),
    ],
)
def test_the_headline_states_the_proviso(rule, verdict, side, tmp_path):
    report = verify(bold, Lottery(lambda x: 1 + x), rules=rule, search=0, max_episodes=200)
    (found,) = report.requirements
    assert found.proviso < -6 if side == "below" else found.proviso > 8
    clause = f"provided that no episode can score {side} {found.proviso:g}"
    assert said(report).startswith(f"{verdict.upper()} bold on Lottery, {clause} ")
    assert clause in report._repr_html_()
    assert report.score_interval == found.interval
    assert "if every score lies in [" in report.details().replace("\n ", "")
    report.save(tmp_path / "report.json")
    assert str(load_report(tmp_path / "report.json")) == str(report)


def test_a_known_range_needs_no_proviso():
    report = verify(bold, Lottery(lambda x: 1 + x), rules="score >= 1", return_range=(0, 2))
    assert (report.verdict, report.requirements[0].proviso, report.provided) == ("pass", None, "")


def test_a_pass_meets_what_is_rare_and_a_fail_stops_once_it_has_its_steps():
    def episodes(rule, length):
        return verify(bold, Lottery(lambda x: 1 + x, length), rules=rule, search=0).episodes

    assert episodes("score >= 1", 1) == episodes("score >= 3", 1) == 1058
    assert episodes("score >= 3", 500) == 200


def test_a_testers_budget_is_played_or_the_report_says_why_not():
    def judged(**options):
        return verify(bold, Lottery(lambda x: 1 + x), search=0, **options)

    assert judged(max_episodes=300).episodes == 300
    close = judged(rules="score >= 1.499", max_episodes=1500)
    assert (close.verdict, close.episodes) == ("inconclusive", 1500)
    assert judged(rules="score >= 1", max_episodes=5).verdict == "inconclusive"
    clear = judged(rules="score >= 1", max_episodes=1500, return_range=(0, 2))
    assert "after 20 episodes, short of your limit, since the verdict was clear" in said(clear)


def test_all_requirements_rest_on_the_same_episodes():
    options = {"rules": ["score >= 1", "P(terminated) >= 0.98"], "return_range": (0, 2)}
    report = verify(bold, Lottery(lambda x: 1 + x), reference=0.5, search=0, **options)
    against, ruled, _ = report.requirements
    assert report.episodes > 200
    assert against.value == ruled.value == report.score == np.mean(report.scores)
    assert against.interval == ruled.interval == report.score_interval


@pytest.mark.parametrize(
    "bar",
    [
        {"rules": "score >= 0.5"},
        {"reference": 0.5},
        {"reference": 0.5, "gamma": 0.9},
        {"reference": 0.5, "return_range": (0, 2)},
        {"reference": lambda seen: int(abs(seen[0] - 0.37) > 2e-4), "epsilon": 0.5},
    ],
)
def test_a_disaster_that_only_the_search_meets_withdraws_a_pass(bar):
    env = Lottery(lambda x: -1e6 if abs(x - 0.37) < 2e-4 else 1 + abs(x - 0.37) / 10)
    assert verify(bold, env, search=0, max_episodes=100, **bar).verdict == "pass"
    report = verify(bold, env, search=100, max_episodes=100, **bar)
    assert (report.verdict, report.counterexamples[0].score) == ("inconclusive", -1e6)
    assert report.score_interval is None or report.score_range[0] < -1e6


def test_a_few_episodes_with_no_range_have_no_interval():
    assert verify(bold, Lottery(lambda x: 1 + x), search=0).score_interval is None
