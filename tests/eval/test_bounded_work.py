import gymnasium as gym
import pytest

from vav_agents import RationalAgent
from vav_eval import verify
from vav_eval.harness import testing
from vav_eval.polytope import polytope
from vav_eval.polytope.work import Allowance, OutOfWorkError, spend
from vav_eval.world import open_world

NEED_FACES = {"arp-pref", "arp-bb", "scot", "cover"}


def skipped(report):
    return {name for name, result in report.results.items() if "was skipped" in result.reason}


@pytest.fixture
def many_faces(monkeypatch):
    monkeypatch.setattr(polytope, "_QUICK_WORK", 1e5)
    return open_world(gym.make("vav/Gridworld-v0", size=6, n_features=12, layout_seed=0))


def test_faces_that_take_too_long_skip_only_the_default_tests_that_need_them(many_faces):
    report = verify(RationalAgent(many_faces.finite), many_faces)
    assert skipped(report) == NEED_FACES
    assert report.verdict == report.results["arp-w"].verdict == "pass"


def test_a_named_test_is_given_and_changes_no_later_report(many_faces):
    agent = RationalAgent(many_faces.finite)
    assert verify(agent, many_faces, tests=["arp-bb"]).results["arp-bb"].verdict == "pass"
    assert skipped(verify(agent, many_faces)) == NEED_FACES


def test_nothing_is_skipped_where_the_tests_have_to_decide(many_faces, monkeypatch):
    monkeypatch.setattr(testing, "_FREE_WORK", 0)
    report = verify(RationalAgent(many_faces.finite), many_faces, audit=False)
    assert report.verdict == "pass"
    assert not skipped(report)


@pytest.mark.parametrize("env", ["vav/Lava-v0", "FrozenLake-v1", "Taxi-v4"])
def test_small_worlds_get_every_test(env):
    assert not skipped(verify(RationalAgent(env), env))


def test_work_that_is_refused_leaves_the_allowance_for_something_smaller():
    allowance = Allowance(10)
    with allowance.in_force():
        with pytest.raises(OutOfWorkError):
            spend(11)
        spend(10)
    spend(1e30)
    assert allowance.left == 0
