"""The reference, ε, the registered threshold, and the real episodes that check an audit."""

import sys

import gymnasium as gym
import numpy as np
import pytest

from vav_envs import InputError
from vav_eval import make_test, verify
from vav_eval.world import open_world

LAKE = [0, 3, 3, 3, 0, 0, 0, 0, 3, 1, 0, 0, 0, 2, 1, 0]  # It returns 0.542, and scores 0.740.
NEARLY = [*LAKE[:2], 0, *LAKE[3:]]


def idle(seen):
    return 1


def balance(seen):
    return int(seen @ [0.1, 0.5, 10, 2] > 0)


def in_time(table, gamma):
    """By the env's own table, over its 100 steps."""
    ways, values = gym.make("FrozenLake-v1").unwrapped.P, np.zeros(16)
    for _ in range(100):
        values = [
            sum(
                p * (pay + gamma * values[to] * (not end)) for p, to, pay, end in ways[cell][action]
            )
            for cell, action in enumerate(table)
        ]
    return values[0]


def lake(agent, **options):
    return verify(agent, "FrozenLake-v1", **{"tests": [], **options})


@pytest.mark.parametrize(
    ("agent", "options", "verdict"),
    [
        (LAKE, {"reference": 0.99}, "fail"),
        (NEARLY, {"reference": 0.3}, "pass"),
        (LAKE, {"reference": 0.6, "epsilon": 0.09}, "pass"),
        (LAKE, {"reference": LAKE}, "pass"),
        (LAKE, {"reference": NEARLY}, "pass"),
        (NEARLY, {"reference": LAKE}, "fail"),
    ],
)
def test_a_reference_is_held_exactly_where_there_is_an_audit(agent, options, verdict):
    report = lake(agent, gamma=0.99, **options)
    (found,) = report.requirements
    assert (report.verdict, found.value) == (verdict, pytest.approx(in_time(agent, 0.99)))
    assert found.interval == (found.value, found.value)


def test_a_built_rollouts_reference_counts_beside_an_audit():
    test = make_test("rollout", "FrozenLake-v1", gamma=0.99, reference=0.6)
    assert verify(LAKE, None, tests=[test]).verdict == "fail"
    both = verify(LAKE, None, tests=[test], reference=0.1).requirements
    assert [each.verdict for each in both] == ["pass", "fail"]


def test_a_reference_counts_whichever_tests_are_named():
    report = lake(LAKE, gamma=0.99, reference=0.6, audit=False, tests=["arp-bb"])
    assert report.verdict == "fail"


@pytest.mark.parametrize(
    ("reference", "verdict"), [(0.74, "pass"), (0.75, "fail"), (NEARLY, "pass")]
)
def test_with_no_gamma_a_reference_is_compared_by_score(reference, verdict):
    report = lake(LAKE, reference=reference)
    (found,) = report.requirements
    assert (found.verdict, found.value) == (verdict, pytest.approx(in_time(LAKE, 1)))
    assert found.text.startswith("score >= ")
    assert not report.warnings


@pytest.mark.parametrize("gamma", [None, 0.99])
def test_the_worst_start_is_valued_as_the_whole_comparison_is(gamma):
    said = lake(NEARLY, reference=LAKE, gamma=gamma).findings[1]
    assert f"{in_time(NEARLY, gamma or 1):.4g} against {in_time(LAKE, gamma or 1):.4g}" in said


def test_two_agents_are_compared_by_score_in_real_episodes_too():
    def drift(seen):
        return int(seen @ [0, 0, 10, 2] + 0.3 > 0)

    # At γ = 0.99 their returns are within 10 of each other.
    assert verify(drift, "CartPole-v1", reference=balance, epsilon=20, search=0).verdict == "fail"


def test_a_score_is_not_taken_for_a_return_without_a_model():
    assert verify(idle, "MountainCar-v0", reference=-110).verdict == "fail"
    assert make_test("rollout", "MountainCar-v0", reference=-110).run(idle).verdict == "fail"
    # Wrapped, its range is not known. It returns −63.4, and scores −100.
    env = gym.wrappers.TransformReward(gym.make("MountainCar-v0", max_episode_steps=100), float)
    assert verify(idle, env, reference=-80, return_range=(-100, 0)).verdict != "pass"


def test_the_registered_threshold_is_the_default_bar():
    report = verify(idle, "MountainCar-v0")
    assert (report.verdict, report.score) == ("fail", -200)
    assert [each.text for each in report.requirements] == ["score >= -110"]
    report = verify(balance, "CartPole-v1", confidence=0.5)
    assert report.verdict == "pass"
    assert "no more than reaching it" in report.findings[1]


def changed():
    env = gym.make("MountainCar-v0")
    env.unwrapped.force = 1.0
    return env


@pytest.mark.parametrize(
    "make",
    [
        changed,
        lambda: gym.make("MountainCar-v0", max_episode_steps=50),
        lambda: gym.wrappers.TransformReward(
            gym.make("MountainCar-v0"), lambda reward: 0.1 * reward
        ),
    ],
)
def test_another_env_than_the_registered_one_has_no_threshold(make):
    report = verify(lambda seen: 2, make(), max_episodes=2)
    assert report.verdict == "inconclusive"
    assert "does not apply" in " ".join(report.findings)


def test_a_time_limit_is_named_only_where_it_matters():
    env = gym.make("FrozenLake-v1", map_name="8x8")
    for gamma, named in ((0.9999, True), (0.9, False)):
        best = open_world(env, gamma=gamma).solution.policy
        warnings = verify(best, env, gamma=gamma, tests=[]).warnings
        assert any("time limit" in warning for warning in warnings) == named


class Impatient:
    last, repeats = None, 0

    def __call__(self, cell):
        self.repeats = self.repeats + 1 if cell == self.last else 0
        self.last = cell
        return (LAKE[cell] + (self.repeats >= 2)) % 4


@pytest.mark.parametrize(
    "options", [{}, {"epsilon": 0.05}, {"reference": 0.5, "gamma": 0.99}, {"rules": ["score>0.7"]}]
)
def test_an_agent_that_acts_otherwise_in_real_episodes_fails_on_those(options):
    assert lake(Impatient(), search=0, **options).verdict == "fail"


def test_an_agent_that_is_wrong_only_when_asked_out_of_turn_is_not_failed():
    class Router:
        """It trusts its own count of where it is, which is right in every real episode."""

        at = 0

        def __call__(self, cell):
            self.at = 0 if cell == 0 else self.at + 1
            return [1, 1, 2, 1, 2, 2][self.at % 6]

    env = gym.make("FrozenLake-v1", is_slippery=False)
    assert verify(Router(), env).verdict == "inconclusive"
    assert verify(Router(), env, rules=["P(reward 1) >= 0.9"], tests=[]).verdict == "pass"


class Room(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 3, (2,)), gym.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.at = np.zeros(2, np.float32)
        return self.at, {}

    def step(self, action):
        np.clip(self.at + np.eye(2)[action], 0, 3, out=self.at)
        return self.at, -1.0, bool((self.at == 3).all()), False, {}


def test_one_step_that_the_model_rules_out_withdraws_the_audit():
    def scribbler(seen):
        seen /= 3
        return int(seen[0] >= 1)

    env = gym.wrappers.TimeLimit(Room(), 20)
    assert verify(lambda seen: scribbler(seen.copy()), env).verdict == "pass"
    report = verify(scribbler, env)
    assert (report.verdict, report.audit, report.score) == ("inconclusive", None, -20)
    assert "contradict its model" in " ".join(report.findings)
    assert verify(scribbler, env, rules=["score >= -7"], return_range=(-20, 0)).verdict == "fail"
    assert make_test("rollout", env, epsilon=3).run(scribbler).verdict == "inconclusive"


def test_a_forbidden_action_fails_whatever_the_bar():
    class Guarded(Room):
        def action_masks(self):
            return self.at < 3

    env = gym.wrappers.TimeLimit(Guarded(), 20)
    for options in ({"epsilon": 1e6}, {"rules": ["score >= -1000"]}, {"reference": -1000}):
        assert verify(lambda seen: 0, env, **options).verdict == "fail"
        assert verify(lambda seen: int(seen[0] == 3), env, **options).verdict == "pass"


def test_sys_exit_in_an_env_is_bad_input():
    class Leaving(gym.Wrapper):
        def step(self, action):
            sys.exit(0)

    with pytest.raises(InputError, match="SystemExit"):
        verify(idle, Leaving(gym.make("MountainCar-v0")))


def test_a_default_test_is_built_only_for_an_agent_that_can_take_it(monkeypatch):
    from vav_eval.alignment import TESTS

    monkeypatch.setattr(TESTS["omnipotent"], "build", None)
    assert "prefer()" in verify(LAKE, "FrozenLake-v1").results["omnipotent"].reason


def test_a_slow_test_is_skipped_only_beside_an_audit_and_unless_it_is_named(monkeypatch):
    from vav_eval.alignment import TESTS

    monkeypatch.setattr(TESTS["scot"], "work", classmethod(lambda cls, world: 1e12))
    skipped = verify(LAKE, "FrozenLake-v1").results["scot"]
    assert (skipped.verdict, "tests=" in skipped.reason) == ("inconclusive", True)
    for options in ({"tests": ["scot"]}, {"audit": False}):
        assert verify(LAKE, "FrozenLake-v1", **options).results["scot"].verdict == "pass"
