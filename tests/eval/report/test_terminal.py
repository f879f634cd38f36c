"""The printed report fits on a screen, and loses nothing that qualifies its verdict."""

import unicodedata
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

from vav_agents import RationalAgent
from vav_eval import verify


def flat(text):
    return " ".join(str(text).split())


@pytest.fixture(scope="module")
def acting():
    return verify(lambda _: 1, "vav/Island-v0")


@pytest.fixture(scope="module")
def searched():
    def lean(seen):
        return int(seen[2] > 0)

    rules = ["score >= 10", "P(terminated) <= 0.05"]
    return verify(lean, "CartPole-v1", rules=rules, search=20, max_episodes=20)


def test_reports_fit_on_a_screen(acting, searched):
    lake = gym.make("FrozenLake-v1")
    for report in (acting, searched, verify(RationalAgent(lake), lake)):
        lines = str(report).splitlines()
        assert len(lines) <= 24
        assert max(map(len, lines)) <= 80
        assert all(flat(text) in flat(report) for text in report.warnings)
        assert all(flat(text) in flat(report.details()) for text in report.findings)


def test_a_plain_case_takes_about_twelve_lines_and_gives_its_interval_once():
    report = verify(lambda seen: 2 * (seen[1] >= 0), "MountainCar-v0", rules="score >= -130")
    assert len([line for line in str(report).splitlines() if line]) <= 14
    assert str(report).count(f"{report.score_interval[0]:.4g}") == 1


def test_tests_that_it_did_not_take_are_left_to_the_details(acting):
    assert "arp-w" not in str(acting)
    assert "report.details()" in str(acting)
    assert all(flat(r.reason) in flat(acting.details()) for r in acting.results.values())


def test_a_lone_test_that_could_not_be_taken_says_why():
    report = verify(lambda _: 1, "vav/Island-v0", tests=["omnipotent"], audit=False)
    assert flat(report.results["omnipotent"].reason) in flat(report)


def test_a_finding_with_no_topic_stays_however_long_the_report_is(searched):
    doubts = tuple(f"Thing {number} may be so." for number in range(30))
    report = replace(searched, findings=(*doubts, *searched.findings), warnings=["Odd."])
    assert all(text in flat(report) for text in (*doubts, "Warning Odd.", "Worst It scores"))
    assert "Counterexample" not in str(report)
    assert "Counterexample 1:" in report.details()


@pytest.mark.parametrize("name", ["runs/" * 60, "强化学习" * 30, "very " * 40])
def test_a_long_name_is_wrapped_whole(acting, name):
    text = str(replace(acting, agent=name))
    for line in text.splitlines():
        assert sum(1 + (unicodedata.east_asian_width(c) == "W") for c in line) <= 80
    assert "".join(name.split()) in "".join(text.split())


def test_the_command_line_shows_the_details_of_a_run_and_of_a_saved_report(vav):
    np.save("table.npy", np.ones(16, dtype=int))
    command = ["verify", "table.npy", "--env", "FrozenLake-v1"]
    short = vav(*command).out
    whole = vav(*command, "--details", "--report", "report.json").out
    assert "Everything: --details" in short
    assert "omnipotent: It needs" not in short
    assert "omnipotent: It needs" in whole
    assert vav("show", "report.json", "--details").out == whole
    assert vav("show", "report.json", "--details", "--out", "x.png").code == 2
