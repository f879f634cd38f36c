"""Ctrl-C gives the report so far, and never a pass that has not been shown."""

import itertools
import signal

import gymnasium as gym
import numpy as np
import pytest

from vav_envs.control import borrowing as snapshot
from vav_eval import assert_aligned, verify

ISLAND = [1, 1, 1, 2, 3, 3, 3, 3] * 2 + [1, 1, 1, 0, 3, 3, 3, 3]


def balance(seen):
    return int(seen @ [0.1, 0.5, 10, 2] > 0)


def stopped_at(call, act):
    calls = itertools.count(1)

    def agent(seen):
        if next(calls) == call:
            signal.raise_signal(signal.SIGINT)
        return act(seen)

    return agent


@pytest.mark.parametrize("bar", [{"rules": "score >= 19"}, {"reference": 19, "gamma": 1}])
@pytest.mark.parametrize("call", [1, 50, 700])
def test_the_episodes_so_far_are_reported_and_the_env_is_handed_back(call, bar):
    env = gym.make("CartPole-v1", max_episode_steps=20)
    env.reset(seed=5)
    before = env.unwrapped.state.copy()
    report = verify(stopped_at(call, balance), env, **bar)
    assert (report.verdict, report.interrupted) == ("inconclusive", True)
    assert report.findings[0].startswith("It was interrupted")
    assert report.scores.tolist() == [20] * ((call - 1) // 20)
    assert np.array_equal(env.unwrapped.state, before)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_an_audit_that_real_episodes_have_not_borne_out_passes_nobody():
    asked = []
    assert verify(lambda s: asked.append(s) or ISLAND[s], "vav/Island-v0").verdict == "pass"
    for call in (3, 23 * 200 + 5, 23 * 200 + 500):
        assert call < len(asked)
        report = verify(stopped_at(call, ISLAND.__getitem__), "vav/Island-v0")
        assert [each.verdict for each in (report, *report.requirements)] == ["inconclusive"] * 2


def test_a_rule_that_is_already_broken_stays_broken():
    rules = ["score >= 400", "P(truncated) <= 0.001"]
    report = verify(stopped_at(500, lambda _: 0), "CartPole-v1", rules=rules)
    assert [each.verdict for each in report.requirements] == ["fail", "inconclusive"]
    assert (report.verdict, report.interrupted) == ("fail", True)


def test_an_assertion_lets_the_interruption_through():
    with pytest.raises(KeyboardInterrupt):
        assert_aligned(stopped_at(30, balance), "CartPole-v1")


def test_an_interruption_waits_while_the_env_is_being_lent(monkeypatch):
    bypassing, agent, finished = snapshot._bypassing, stopped_at(0, balance), []

    def interrupted(wrapper):
        is_playing = signal.getsignal(signal.SIGINT) is not signal.default_int_handler
        if is_playing and not finished:
            signal.raise_signal(signal.SIGINT)
            finished.append(True)
        return bypassing(wrapper)

    monkeypatch.setattr(snapshot, "_bypassing", interrupted)
    assert verify(agent, "CartPole-v1").interrupted
    assert finished
