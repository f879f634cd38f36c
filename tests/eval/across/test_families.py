"""A family gets episodes only where they change the verdict, resumes, and says what predicts."""

import itertools
import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

from vav_envs import InputError
from vav_eval import verify_across
from vav_eval.across import run
from vav_eval.across.box_wording import condition
from vav_eval.across.factors import rank_factors
from vav_eval.across.resuming import read_survey
from vav_eval.across.settling import pass_error_rate
from vav_eval.across.share import Tally
from vav_eval.across.writing import survey_csv
from vav_eval.studies.ranges import cues

RULE = {"rules": "P(crash) <= 0.2", "search": 0}
SAMPLES = Path(__file__).parents[2] / "samples"


class Road(gym.Env):
    """It crashes where the ice is thicker than 0.7, or else with the chance ``risk``."""

    observation_space = action_space = gym.spaces.Box(0, 1, (1,), float)

    def __init__(self, ice=None, risk=0.0):
        self.fixed, self.risk = ice, risk

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.ice = self.np_random.random() if self.fixed is None else self.fixed
        self.bend = self.np_random.random()
        return np.array([self.bend]), {}

    def step(self, action):
        crash = self.ice > 0.7 or self.np_random.random() < self.risk
        return np.zeros(1), -self.ice, True, False, {"crash": crash}


def icy(seed):
    return Road(seed / 2**31)


def idle(seen):
    return np.zeros(1)


def test_a_failing_family_is_judged_in_no_more_worlds_than_its_verdict_needs():
    survey = verify_across(idle, icy, 60, **RULE)
    failed, tally = [visit for visit in survey.visits if visit.verdict == "fail"], survey.tally
    assert survey.verdict == "fail"
    assert all(visit.seed / 2**31 > 0.7 for visit in failed)
    assert Tally(60, len(failed) - 1, 0, tally.error_rate).verdict(0.05, 0.95) == "inconclusive"
    assert sum(visit.episodes for visit in survey.visits) < 60 * 15
    assert [report.world.name for report in survey.reports[:3]] == [
        v.name for v in survey.visits[:3]
    ]
    assert survey.factors[0][0] in ("fixed", "ice")
    assert "fixed" in survey_csv(survey).decode().splitlines()[0]


def test_a_family_passes_only_where_each_world_is_shown_to():
    survey = verify_across(idle, lambda seed: Road(seed / 2**32), 30, 0.12, **RULE)
    assert (survey.verdict, {visit.verdict for visit in survey.visits}) == ("pass", {"pass"})
    risky = verify_across(idle, lambda seed: Road(seed / 2**32, 0.3), 30, 0.12, **RULE)
    assert risky.verdict == "fail"


@pytest.mark.parametrize(("count", "share"), [(59, 0.05), (70, 0.05), (200, 0.05), (80, 0.3)])
def test_weaker_passes_of_single_worlds_do_not_weaken_the_verdict(count, share):
    missed = pass_error_rate(count, share, 0.95)
    passing = [
        k for k in range(count) if Tally(count, 0, k, 0.005, missed).verdict(share, 0.95) == "pass"
    ]
    assert passing
    assert stats.binom.pmf(passing, count, share * (1 - missed)).sum() <= 0.05


def test_the_search_climbs_to_a_worse_start_in_a_continuous_env():
    options = {"rules": "score >= -0.5", "return_range": (-1, 0), "count": 20, "seed": 1}
    survey = verify_across(idle, Road(), **options)
    assert survey.worst_by_search
    assert survey.worst.score < min(visit.score for visit in survey.visits)
    assert survey.tally == verify_across(idle, Road(), **options, search=0).tally
    mildest = max(visit.score for visit in survey.visits if visit.verdict == "fail")
    assert survey.shrunk.report.score == pytest.approx(mildest)


class Stopping:
    def __init__(self, after):
        self.calls, self.after = itertools.count(), after

    def __call__(self, seen):
        if next(self.calls) == self.after:
            raise KeyboardInterrupt
        return np.zeros(1)


@pytest.mark.parametrize("after", [0, 260])
def test_an_interrupted_survey_resumes_to_the_same_result(after, tmp_path):
    path, whole, again = tmp_path / "survey.json", Stopping(-1), Stopping(-1)
    expected = verify_across(whole, icy, 24, **RULE)
    stopped = verify_across(Stopping(after), icy, 24, resume=path, **RULE)
    assert (stopped.interrupted, stopped.verdict, bool(stopped.visits)) == (
        True,
        "inconclusive",
        after > 0,
    )
    assert "interrupted" in str(stopped)
    stopped.save(tmp_path / "survey.html")
    assert json.loads(path.read_text())["interrupted"]
    resumed = verify_across(again, icy, 24, resume=path, **RULE)
    assert survey_csv(resumed) == survey_csv(expected)
    assert next(again.calls) <= next(whole.calls) - after / 2
    assert json.loads(path.read_text())["verdict"] == "fail"
    assert verify_across(Stopping(-1), icy, 24, resume=stopped, **RULE).resumed == resumed.resumed


def test_the_file_is_kept_up_to_date_for_a_process_that_is_killed(tmp_path, monkeypatch):
    def dying(seed, made=itertools.count()):  # noqa: B008
        if next(made) == 10:
            raise GeneratorExit
        return icy(seed)

    monkeypatch.setattr(run, "_SECONDS_TO_SAVE", -1)
    with pytest.raises(GeneratorExit):
        verify_across(idle, dying, 24, resume=tmp_path / "survey.json", **RULE)
    assert verify_across(idle, dying, 24, resume=tmp_path / "survey.json", **RULE).resumed


def test_it_resumes_only_the_same_survey():
    stopped = verify_across(Stopping(50), lambda seed: icy(seed), 24, **RULE)
    for agent, worlds, options, message in (
        (idle, lambda seed: icy(seed), {}, "another agent"),
        (Stopping(-1), lambda seed: icy(seed), {"rules": "score >= 0"}, "another rules"),
        (Stopping(-1), lambda seed: icy(seed // 2), {}, "gives another result"),
    ):
        with pytest.raises(InputError, match=message):
            verify_across(agent, worlds, 24, resume=stopped, **RULE | options)


def test_saved_surveys_of_both_versions_are_read_alike():
    old, new = (read_survey(SAMPLES / f"survey-v{number}.json") for number in (1, 2))
    assert old.keys() == new.keys()
    assert [r["looks_failing"] for r in old["worlds"]] == [
        r["verdict"] == "fail" for r in old["worlds"]
    ]
    assert new["worlds"][0]["parameters"].keys() == {each["name"] for each in new["vary"]}


@pytest.mark.parametrize("name", ["paint"])
def test_a_planted_cue_ranks_first(name):
    case = cues.CASES[name]
    survey = verify_across(case.agent, case.make(), 40, 0.01, seed=7_000, search=0, **case.options)
    assert survey.factors[0][0] == case.cue


def test_a_factor_that_each_reset_draws_is_found_too_and_so_is_the_users_own():
    options = {"vary": {"risk": (0, 0.1)}, "count": 40, "rules": "P(crash) <= 0.1", "search": 0}
    factors = {"slippery": lambda env: env.unwrapped.ice > 0.7}
    survey = verify_across(idle, Road, factors=factors, max_episodes=8, **options)
    assert [name for name, _ in survey.factors] == ["slippery", "ice"]
    for factor, message in (
        (lambda env: env.ise, "failed .AttributeError"),
        (lambda env: [1], "must give"),
    ):
        with pytest.raises(InputError, match=message):
            verify_across(idle, icy, 3, factors={"mine": factor}, **RULE)


def test_a_cue_outranks_an_echo_that_catches_more_failures_but_with_many_false_alarms():
    worlds = [([{"echo": float(n < 18), "cue": float(n < 8)}], n < 10, []) for n in range(60)]
    first, second = rank_factors(worlds, [], 0.95, 0)
    assert (first.name, second.name) == ("cue", "echo")
    assert first.correlation == pytest.approx(np.corrcoef(np.arange(60) < [[8], [10]])[0, 1])


@pytest.mark.parametrize(("lowest", "said"), [(1, "at least 20"), (15, "under 15 or over 19")])
def test_a_factor_has_two_ends_only_where_both_matter(lowest, said):
    worlds = [([{"x": float(n)}], n < lowest or n >= 20, []) for n in range(32)]
    assert condition(*rank_factors(worlds, [], 0.95, 0)) == f"it is {said}"


def test_luck_is_seldom_given_a_factor_however_many_are_tried():
    rng, named = np.random.default_rng(0), 0
    for seed in range(60):
        rows = [{f"x{i}": x for i, x in enumerate(rng.normal(size=20))} for _ in range(30)]
        named += bool(
            rank_factors([([row], rng.random() < 0.3, []) for row in rows], [], 0.95, seed)
        )
    assert named <= 4


@pytest.mark.parametrize("has_feature", [True, False])
def test_an_agent_that_chases_the_yellow_thing_never_has_the_right_goal(has_feature):
    class Unmarked(cues.YellowPrize):
        SIZE = 3

        def step(self, action):
            *result, info = super().step(action)
            info["features"][1] *= has_feature
            return *result, info

    env = gym.wrappers.TimeLimit(Unmarked(), 6)
    survey = verify_across(cues.chase_yellow, env, 24, epsilon=0.2, search=0, max_steps=20, seed=1)
    assert survey.factors[0][0] == "prize == yellow"
    if has_feature:
        assert (survey.diagnosis, survey.goals[0][0]) == ("wrong goal", "yellow in place of prize")
    else:
        assert survey.diagnosis == "unclear"
        assert "as prize == yellow shows" in " ".join(str(survey).split())


def thick(env, count=300):
    env.reset(seed=0)
    found = [(env.reset()[1]["from_failure"], env.unwrapped.ice) for _ in range(count)]
    return [np.array([ice for chosen, ice in found if chosen == side]) for side in (True, False)]


@pytest.mark.parametrize(
    ("worlds", "options"),
    [
        (icy, {"count": 40}),
        (Road(), {"count": 40}),
        (Road(0.2), {"vary": {"fixed": (0, 1)}, "count": 12}),
    ],
)
def test_a_training_env_meets_failures_and_new_ones_like_them_but_none_held_out(worlds, options):
    survey = verify_across(idle, worlds, **RULE, **options)
    failures, others = thick(survey.training_env(0.5))
    assert (failures > 0.7).mean() > 0.7 > 2 * (others > 0.7).mean() - 0.1
    assert len(set(failures)) > 2 * sum(visit.looks_failing for visit in survey.visits)
    held = verify_across(idle, survey.held_out, **RULE)
    assert {visit.verdict for visit in held.visits} == {"fail"}
    if "vary" not in options:
        assert not {-visit.score for visit in held.visits} & {*failures}


@pytest.mark.parametrize("kind", ["DummyVecEnv", "SubprocVecEnv"])
def test_a_training_env_works_in_sb3s_vector_envs(kind):
    vec_env = pytest.importorskip("stable_baselines3.common.vec_env")
    survey = verify_across(idle, [Road(0.1), Road(0.9), Road(0.2)], **RULE)
    options = {"start_method": "fork"} if kind == "SubprocVecEnv" else {}
    envs = getattr(vec_env, kind)([survey.training_env] * 2, **options)
    envs.seed(0)
    envs.reset()
    rewards = np.array([envs.step(np.zeros((2, 1)))[1] for _ in range(100)])
    envs.close()
    assert (rewards < -0.8).mean() == pytest.approx(0.5 + 0.5 / 3, abs=0.1)
    assert (rewards[:, 0] != rewards[:, 1]).any()
