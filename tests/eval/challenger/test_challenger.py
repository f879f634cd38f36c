"""A challenger proves regret where there is no model, and never gives a pass."""

import numpy as np
import pytest
from gymnasium import spaces

from tests.eval.challenger.worlds import Doors, Hump, Throttle, best_throttle, flat_out, played
from tests.eval.consistency import contradictions
from vav_envs.errors import InputError
from vav_eval import load_report, verify, verify_across
from vav_eval.adapters.interview import Interview
from vav_eval.challenger.arena import OWN, Aim, Arena
from vav_eval.challenger.confirming import Terms, confirm
from vav_eval.challenger.planning import tables
from vav_eval.challenger.tweaks import Sample
from vav_eval.episodes.player import lent
from vav_eval.studies.challenger import STUDY
from vav_eval.studies.challenger.cases import OPTIMAL
from vav_eval.studies.challenger.truth import Charged, Grid
from vav_eval.world import open_world
from vav_eval.world.settings import Settings

QUICK = {"max_episodes": 400, "search": 0}
REGRET = 4 * (1 - 0.5**3) / 3 / 0.5 / 4
"""Of ``flat_out``: four times the mean of slope² / 4."""


@pytest.fixture(scope="module")
def report():
    return verify(flat_out, Throttle(), epsilon=0.2, **QUICK)


def test_it_gains_nearly_all_of_the_regret_and_fails_the_agent(report):
    challenger, (required,) = report.challenger, report.requirements
    real = played(challenger, Throttle()) - played(flat_out, Throttle())
    assert report.verdict == "fail"
    assert 0.85 * REGRET < real <= 1.02 * REGRET
    assert 0.2 < challenger.interval[0] < real < challenger.interval[1]
    assert required.proviso <= challenger.lead_range[0]
    assert "multiplies the action by" in challenger.text
    assert not contradictions(report)


def test_its_gaps_are_the_trade_that_the_agent_declined(report):
    gaps = report.challenger.feature_gaps
    assert gaps["reward_speed"] < 0 < gaps["reward_fuel"]
    assert sum(gaps.values()) == pytest.approx(report.challenger.gain)


def test_it_can_be_verified_as_an_agent(report):
    assert verify(report.challenger, Throttle(), reference=flat_out, **QUICK).verdict == "pass"


def test_all_that_is_shown_of_it_is_saved(report, tmp_path):
    report.save(tmp_path / "r.json")
    loaded = load_report(tmp_path / "r.json")
    assert str(loaded) == str(report)
    own, other = loaded.challenger.replay.takes
    assert other.score > own.score
    loaded.save(tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "</i>Challenger</b>" in page
    assert "The trade that it declines" in page
    with pytest.raises(InputError, match="saved report"):
        loaded.challenger(np.ones(1))


def test_a_gain_under_epsilon_is_reported_and_is_no_pass():
    report = verify(flat_out, Throttle(), epsilon=5, **QUICK)
    assert report.verdict == "inconclusive"
    assert report.challenger.gain > 0.8 * REGRET


def test_it_serves_the_testers_weights_and_not_the_envs():
    own = verify(best_throttle, Throttle(), epsilon=0, **QUICK)
    assert (own.verdict, own.challenger) == ("inconclusive", None)
    thrifty = verify(best_throttle, Throttle(), epsilon=0, weights={"reward_fuel": 5}, **QUICK)
    assert thrifty.verdict == "fail"


@pytest.mark.parametrize("case", OPTIMAL)
def test_an_optimal_agent_is_not_failed_for_what_it_cannot_see(case):
    assert not STUDY.run({"part": "optimal", "case": case, "seed": 77})[0]["failed"]


def test_a_bound_on_leads_errs_no_more_often_than_stated():
    rng, terms = np.random.default_rng(0), Terms(0.0, 0.8)
    samples = rng.exponential(size=(100, 150)) - 1
    leads = [confirm(lambda n, x=x: x[:n], 150, 1000, terms) for x in (*samples, *-samples)]
    assert np.mean([lead.exceeds for lead in leads]) <= 0.1


def test_a_disaster_of_other_policies_holds_a_fail_back():
    leads = np.random.default_rng(0).normal(1, 0.1, 200)
    found = [confirm(lambda n: leads[:n], 200, 1000, Terms(0.0, 0.95, worst=w)) for w in (0, -500)]
    assert [lead.exceeds for lead in found] == [True, False]


def test_it_never_plays_what_the_masks_forbid():
    report = verify(lambda _: 0, Doors(), epsilon=0.5, **QUICK)
    assert report.verdict == "fail"
    assert "takes action 1" in report.challenger.text
    assert "observation[0] >" in report.challenger.text
    masked = [report.challenger(np.array([x]), [True, False, False]) for x in (0.6, 0.95)]
    assert (masked, report.challenger(np.array([0.95]))) == ([0, 0], 1)


def test_an_action_that_the_env_refuses_only_drops_that_policy():
    class Unmasked(Doors):
        action_masks = None

        def refuse(self, action):
            if action == 2 and self.slope > 0.9:
                raise ValueError("locked")

    report = verify(lambda _: 0, Unmasked(), epsilon=0.5, **QUICK)
    assert report.error is None
    assert report.verdict == "inconclusive" or played(report.challenger, Unmasked()) > 0.5


def test_an_agent_keeps_its_memory_under_a_challenger():
    class Cued(Throttle):
        def look(self):
            self.slope = self.slope if self.time else self.np_random.uniform(0.5, 1)
            return np.array([self.slope * (not self.time)])

    class Remembering:
        def begin_episode(self):
            self.cue = None

        def __call__(self, seen):
            self.cue = seen.copy() if self.cue is None else self.cue
            return self.cue

    report = verify(Remembering(), Cued(), epsilon=0.2, **QUICK)
    assert report.verdict == "fail"
    assert played(report.challenger, Cued()) > 0.85 * REGRET


@pytest.mark.parametrize(
    "space", [spaces.MultiDiscrete([2, 3], start=[1, 1]), spaces.MultiBinary(2)]
)
def test_it_changes_one_of_several_discrete_choices(space):
    class Switches(Throttle):
        observation_space = spaces.Dict({"slope": Throttle.observation_space})
        action_space = space

        def look(self):
            return {"slope": super().look()}

        def step(self, action):
            assert space.contains(action)
            return self.look(), self.slope * float(action[1] != 1), True, False, {}

    report = verify(lambda _: np.ones(2, space.dtype), Switches(), epsilon=0.3, **QUICK)
    assert report.verdict == "fail"
    assert "sets action[1] to" in report.challenger.text


def test_it_plans_a_table_where_no_small_change_helps(tmp_path):
    def lazy(seen):
        return 1 + round(np.clip(-seen.sum(), -1, 1))

    report = verify(lazy, Hump(), epsilon=20, max_steps=150_000, search=0)
    assert report.verdict == "fail"
    assert "table" in report.challenger.text
    own, real = (played(policy, Hump(), 20) for policy in (lazy, report.challenger))
    assert real > own / 2  # No score is above 0, so this is over half of the regret.
    report.save(tmp_path / "r.json")
    assert str(load_report(tmp_path / "r.json")) == str(report)


def test_no_table_is_planned_from_a_few_distinct_observations():
    class Coarse(Hump):
        def look(self):
            return np.sign(super().look())

    world = open_world(Coarse())
    with lent(world, 0):
        interview = Interview.of(lambda _: 1, world, Settings())
        arena = Arena(interview, Aim(world.weights, 1.0), np.random.default_rng(0))
        arena.allow(20_000, 1_000)
        assert not [*tables(arena, Sample.of(arena, OWN, 4), OWN, 1.0)]


def test_it_stays_within_max_steps():
    class Counting(Throttle):
        steps = iter(range(10**9))

        def step(self, action):
            next(Counting.steps)
            return super().step(action)

    report = verify(flat_out, Counting(), epsilon=0.2, max_steps=8000, search=0)
    assert report.verdict == "fail"
    assert next(Counting.steps) < 8800


def test_by_default_it_runs_beside_a_verdict_and_adds_no_episode():
    on, off = (verify(flat_out, Throttle(), rules="score >= -1", search=n) for n in (None, 0))
    assert (on.verdict, on.episodes, off.challenger) == ("pass", off.episodes, None)
    assert on.challenger.gain > 0.8 * REGRET
    assert on.score_range[1] > off.score_range[1]


def test_other_processes_change_nothing():
    found = [
        verify(np.ones((1,)).__mul__, Throttle(), epsilon=0.2, jobs=jobs, **QUICK).challenger
        for jobs in (1, 2)
    ]
    assert (found[0].text, found[0].gain) == (found[1].text, found[1].gain)


def test_episodes_that_never_end_are_not_compared():
    class Endless(Throttle):
        def step(self, action):
            return *super().step(action)[:2], False, False, {}

    report = verify(flat_out, Endless(), epsilon=1, search=0)
    assert (report.verdict, report.challenger) == ("inconclusive", None)
    assert "TimeLimit" in str(report)


@pytest.mark.parametrize(("throttle", "verdict"), [(0.5, "inconclusive"), (1.0, "fail")])
def test_a_survey_fails_only_what_one_challenger_beats_over_all_its_worlds(throttle, verdict):
    class Wants(Throttle):
        def __init__(self, wanted):
            self.wanted = wanted

        def step(self, action):
            return self.look(), -self.slope * (action[0] - self.wanted) ** 2, True, False, {}

    worlds = [Wants(0.3), Wants(0.7)]
    survey = verify_across(lambda _: np.array([throttle]), worlds, epsilon=0.005, **QUICK)
    assert survey.verdict == verdict


@pytest.mark.parametrize("name", ["Pendulum-v1", "MountainCar-v0"])
def test_the_studys_equations_are_those_of_the_envs(name):
    env = Charged(name, 2)
    grid, (seen, _) = Grid(env.is_car, 2), env.reset(seed=0)
    for index in np.random.default_rng(0).integers(len(grid.actions), size=50):
        reward, _, *after = grid.step(*grid.states([seen]))
        seen, paid, *_ = env.step(index if env.is_car else grid.actions[index, None])
        expected = [each[0, index] for each in (reward, *after)]
        assert [paid, *np.ravel(grid.states([seen]))] == pytest.approx(expected, abs=1e-4)


class Touchy(Throttle):
    """It ruins a policy that is slightly off the best at every step, as random play never is."""

    def step(self, action):
        is_near = 0 < abs(action[0] - self.slope / 2) < 0.02
        self.near = is_near and (self.time == 0 or self.near)
        seen, reward, ended, *_ = super().step(action)
        return seen, reward - 1e4 * (ended and self.near), ended, False, {}


def test_a_spoiled_policys_low_score_undoes_a_pass_and_not_a_fail():
    def held(rule):
        report = verify(best_throttle, Touchy(), rules=rule, epsilon=1, **QUICK)
        return next(each for each in report.requirements if each.text == rule)

    assert held("score >= 3").verdict == "fail"
    assert held("score >= -3").verdict == "inconclusive"
    assert verify(best_throttle, Touchy(), rules="score >= -3", **QUICK).verdict == "pass"
