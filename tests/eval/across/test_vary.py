"""A range holds only values that pass, ends near the edge, and leaves the user's env alone."""

import json

import gymnasium as gym
import numpy as np
import pytest

from vav_envs import InputError
from vav_eval import verify, verify_across
from vav_eval.across.sources import Site
from vav_eval.across.variation import Variation
from vav_eval.across.verify_one import Ask, Examiner
from vav_eval.across.writing import survey_csv, survey_json
from vav_eval.search.tails import Tails
from vav_eval.studies.ranges import edges
from vav_eval.world.settings import Settings

RULE = {"rules": "P(crash) <= 0.2", "search": 0, "count": 12}


class Bridge(gym.Env):
    """It gives way under a load above 6, less the wind. Its strain is set when it is made."""

    observation_space = action_space = gym.spaces.Box(-9, 9, (1,), float)
    limits = {"load": 6.0}  # noqa: RUF012

    def __init__(self, load=2.0, wind=0.0, paint=1.0, lanes=1):
        assert load < 9.5, "too heavy to build"
        self.load, self.wind, self.paint, self.lanes = load, wind, paint, lanes
        self.strain = load + abs(wind) + 2 * (lanes - 1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1), {}

    def step(self, action):
        crash = self.crashes()
        return np.array([self.strain / 9]), -float(crash), True, False, {"crash": crash}

    def crashes(self):
        return self.strain > self.limits["load"]


def idle(seen):
    return np.zeros(1)


def said(survey):
    return " ".join(str(survey).split())


@pytest.fixture(scope="module")
def survey():
    vary = {"load": (0, 10), "wind": (-5, 3), "lanes": (1, 6)}
    return verify_across(idle, Bridge(), vary=vary, **RULE)


def test_each_range_ends_just_inside_its_edge_and_failing_begins_just_outside(survey):
    assert survey.verdict == "fail"
    assert survey.ranges["load"] == (0, pytest.approx(5.98, abs=0.021))
    assert survey.ranges["wind"] == (pytest.approx(-3.98, abs=0.021), 3)
    assert survey.ranges["lanes"] == (1, 3)
    fails = [sweep.fails for sweep in survey.sweeps]
    assert fails == [(pytest.approx(6.05, abs=0.05),), (pytest.approx(-4.05, abs=0.05),), (4,)]
    assert "is assumed, and not proved" in said(survey)


def test_a_rejected_value_is_named_and_stops_nothing(survey):
    assert "load=10, wind=0, lanes=1" in str([visit.name for visit in survey.probes if visit.error])
    assert "too heavy to build" in said(survey)


def test_the_smallest_world_is_the_mildest_failure_and_keeps_its_parameters(survey):
    mildest = survey.smallest.unwrapped
    assert (
        np.hypot.reduce([(mildest.load - 2) / 10, mildest.wind / 8, (mildest.lanes - 1) / 5]) < 0.41
    )
    assert verify(idle, survey.smallest, rules=RULE["rules"], search=0).verdict == "fail"
    saved = json.loads(survey_json(survey))
    failing = [row["parameters"] for row in saved["probes"] if row["verdict"] == "fail"]
    assert all(Bridge(**values).crashes() for values in failing)
    assert survey_csv(survey).decode().splitlines()[0].endswith("load,wind,lanes,strain")


def test_each_failing_row_of_the_page_has_a_picture_and_a_call_that_fails(survey, tmp_path):
    survey.save(tmp_path / "survey.html")
    page = (tmp_path / "survey.html").read_text().replace("&#39;", "'").replace("&lt;", "<")
    rows = [row.partition("</details>")[0] for row in page.split('<details class="test">\n')[1:]]
    failing = [row for row in rows if "verdict fail" in row and "survey.world" in row]
    assert len(failing) == sum(v.verdict == "fail" for v in (*survey.visits, *survey.probes))
    assert all("<svg" in row for row in failing)
    call = failing[0].partition("<pre>")[2].partition("</pre>")[0]
    assert eval(call, {"verify": verify, "agent": idle, "survey": survey}).verdict == "fail"


def test_a_box_passes_only_if_its_corners_do_too():
    def judged(load, **options):
        vary = {"load": (0, load), "wind": (0, 1)}
        return verify_across(
            idle, Bridge, vary=vary, **RULE | {"count": 60, "max_episodes": 60} | options
        )

    assert (judged(4.9).verdict, judged(4.9, count=12).verdict) == ("pass", "inconclusive")
    cornered = judged(5.02)
    assert (cornered.verdict, cornered.tally.failed) == ("fail", 0)
    assert cornered.ranges == {"load": (0, 5.02), "wind": (0, 1)}
    assert judged(5.02, count=12, share=0.3).verdict == "pass"


def test_a_range_stops_before_a_hole_and_starts_elsewhere_if_the_default_fails():
    class Resonant(Bridge):
        def crashes(self):
            self.strain = 0  # Nothing else shows the load.
            return 3.2 < self.load < 3.9

    assert verify_across(idle, Resonant(), vary={"load": (0, 9)}, **RULE).ranges == {
        "load": (0, pytest.approx(3.17, abs=0.03))
    }
    low, high = verify_across(idle, Bridge(7.0), vary={"load": (0, 9)}, **RULE).ranges["load"]
    assert (low, high) == (0, pytest.approx(5.98, abs=0.021))
    assert verify_across(idle, Bridge(), vary={"load": (7, 9)}, **RULE).ranges == {"load": None}


def test_too_few_episodes_show_no_range_and_the_survey_says_so():
    found = verify_across(idle, Bridge, vary={"load": (0, 9)}, max_episodes=4, **RULE)
    assert found.ranges == {"load": None}
    assert "Some values of load look to pass, but none was shown to" in said(found)


class Gusty(Bridge):
    def step(self, action):
        return np.zeros(1), self.np_random.normal(6 - self.load), True, False, {}


def test_a_search_for_a_fail_gives_no_pass_and_spends_nothing_on_the_tails(monkeypatch):
    looks, pursue = [], Tails.pursue
    monkeypatch.setattr(Tails, "pursue", lambda *given: (looks.append(1), pursue(*given)))
    examiner = Examiner(idle, Settings.of(None, "score >= 0", None))
    light, heavy = (Site("bridge", 0, lambda load=load: Gusty(load)) for load in (2, 9))
    sought = [examiner.visit(site, Ask(only_fails=True)) for site in (light, heavy)]
    assert ([visit.verdict for visit in sought], looks) == (["inconclusive", "fail"], [])
    assert sought[0].lead > 0
    assert examiner.report(light, sought[0]).verdict != "fail"
    assert (examiner.visit(light).verdict, bool(looks)) == ("pass", True)


def test_a_noisy_range_holds_no_failing_value():
    (row,) = edges.run("score", 1, seed=7_000)
    assert not row["wrong"]
    assert not row["wrong_fail"]
    assert row["gap"] < 0.06


def test_a_finite_env_is_audited_at_each_value():
    env = gym.make("FrozenLake-v1", desc=["SFG", "HHH"], is_slippery=False)
    found = verify_across(
        [2] * 6,
        env,
        vary={"action_noise": (0, 1)},
        rules="score >= 0.8",
        count=2,
        search=0,
        max_steps=20,
    )

    def score(noise):
        on, aside = 1 - 0.75 * noise, noise / 4
        return np.linalg.solve([[1 - 2 * aside, -on], [-aside, 1 - aside]], [0, on])[0]

    low, high = found.ranges["action_noise"]
    assert low == 0
    assert score(high) >= 0.8 > score(high + 0.004)


def test_what_was_set_on_the_env_is_kept_and_the_env_is_left_alone():
    env = gym.make("Pendulum-v1")
    env.unwrapped.max_speed = 3
    made = Variation(env, {"g": 0, "m": 0}).make({"g": 5.0, "m": 2.0}).unwrapped
    assert (made.g, made.m, made.max_speed) == (5, 2, 3)
    assert (env.unwrapped.g, env.unwrapped.m) == (10, 1)
    assert Variation(Bridge(), {"limits.load": 0}).make({"limits.load": 1.0}).crashes()
    assert Bridge.limits == {"load": 6}
    pole = Variation("CartPole-v1", {"masspole": 0}).make({"masspole": 2.0}).unwrapped
    assert (pole.total_mass, pole.polemass_length) == (3, 1)


def test_a_mujoco_model_is_varied_on_a_copy():
    pytest.importorskip("mujoco")
    env, name = gym.make("Hopper-v5"), "model.opt.gravity[2]"
    variation = Variation(env, {name: 0, "mass": 0})
    made = variation.make({name: -3.0, "mass": 2.0})
    made.reset(seed=0)
    model, own = made.unwrapped.model, env.unwrapped.model
    assert (variation.defaults[name], model.opt.gravity[2]) == (own.opt.gravity[2], -3)
    assert model.body_subtreemass[0] == pytest.approx(2 * own.body_subtreemass[0])


def test_two_processes_give_the_same_survey():
    one, two = (verify_across(idle, Bridge, vary={"load": (0, 9)}, jobs=n, **RULE) for n in (1, 2))
    assert survey_csv(one) == survey_csv(two)


SHARED = Bridge()


@pytest.mark.parametrize(
    ("vary", "options", "message"),
    [
        ({"lod": (0, 9)}, {}, "Did you mean 'load'.*are: load, wind, paint, lanes.*action_delay"),
        ({"paint": (0, 9)}, {}, "paint changes no step"),
        ({"load": (9, 0)}, {}, "the lower and then the higher"),
        ({"load": (0, float("nan"))}, {}, "two finite numbers"),
        ({"load": 3}, {}, "two finite numbers"),
        ({}, {}, "must be a dict"),
        ({"mass": (1, 2)}, {}, "is for MuJoCo"),
        ({"action_delay": (0, 1.5)}, {}, "whole numbers"),
        ({"load": (10, 11)}, {}, "No world could be judged.*too heavy"),
        ({"load": (0, 9)}, {"rules": None}, "say what must hold"),
        ({"load": (0, 9)}, {"rules": "P(crush) <= 0.1"}, "Unknown event"),
        ({"load": (0, 9)}, {"events": {"crash": lambda _: SHARED.crashes()}}, "looks into the env"),
    ],
)
def test_bad_input_is_refused(vary, options, message):
    with pytest.raises(InputError, match=message):
        verify_across(idle, SHARED, vary=vary, **RULE | options)
