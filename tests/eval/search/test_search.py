import os
import pickle
import random
import subprocess
import sys
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

from tests.eval.search.roads import (
    GlobalRoad,
    OwnGeneratorRoad,
    PanelRoad,
    PedalRoad,
    Road,
    careful,
    late,
)
from vav_envs import tabular_model
from vav_envs.errors import InputError
from vav_eval import load_report, verify

QUICK = {"max_episodes": 10, "search": 60}


def played(example, env, actions):
    example.start(env)
    return sum(env.step(action)[1] for action in actions)


def said(report):
    return " ".join(report.findings)


@pytest.fixture(scope="module")
def report():
    return verify(late, Road(), **QUICK)


def test_it_finds_a_crash_that_ordinary_episodes_miss_and_corrects_it(report):
    example = report.counterexamples[0]
    assert report.scores.min() > -10 > -100 >= example.score
    assert example.better_score > -10
    assert example.actions[: example.step] == example.better_actions[: example.step]
    assert (example.actions[example.step], example.better_actions[example.step]) == (0, 1)
    assert example.correction.wins >= 10
    assert f"At step {example.step + 1} it takes action 0. With 1" in said(report)


def test_the_actions_of_a_counterexample_are_the_agents_own(report):
    example, env = report.counterexamples[0], Road()
    seen = example.start(env)
    for action in example.actions:
        assert late(seen) == action
        seen = env.step(action)[0]


@pytest.mark.parametrize(
    ("road", "agent", "episodes"),
    [
        (Road, late, 60),
        (GlobalRoad, late, 150),
        (OwnGeneratorRoad, late, 400),
        (PedalRoad, lambda seen: np.array([0.93 * late(seen), 0.3], np.float32), 60),
        (PanelRoad, lambda seen: {"brake": late(seen), "radio": np.zeros(2, np.float32)}, 60),
    ],
)
def test_a_saved_counterexample_and_its_correction_replay(road, agent, episodes, tmp_path):
    verify(agent, road(), max_episodes=10, search=episodes).save(tmp_path / "report.json")
    examples = load_report(tmp_path / "report.json").counterexamples
    assert examples[0].score <= -100 < examples[0].better_score
    assert [each.score for each in examples] == sorted(each.score for each in examples)
    for example in examples:
        assert played(example, road(), example.actions) == pytest.approx(example.score, abs=1e-12)
        assert all(action in road.action_space for action in example.actions)
        if example.better_actions:
            assert played(example, road(), example.better_actions) == pytest.approx(
                example.better_score, abs=1e-12
            )


def test_it_replays_to_the_same_score_in_a_new_process(tmp_path):
    def damp(seen):
        return np.array([-seen[2] / 4], np.float32)

    report = verify(damp, "Pendulum-v1", max_episodes=2)
    report.save(tmp_path / "report.json")
    program = (
        "import gymnasium as gym, vav_eval, sys\n"
        "example = vav_eval.load_report(sys.argv[1]).counterexamples[0]\n"
        "env = gym.make('Pendulum-v1')\n"
        "example.start(env)\n"
        "print(sum(env.step(action)[1] for action in example.actions))"
    )
    command = [sys.executable, "-c", program, tmp_path / "report.json"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert float(printed) == pytest.approx(report.counterexamples[0].score, rel=1e-12)


def test_searching_changes_no_estimate():
    rules = ["score >= -20", "P(crash) <= 0.3"]
    without, searched = (
        verify(late, Road(), rules=rules, max_episodes=30, search=count) for count in (0, 60)
    )
    assert without.search is None
    assert searched.counterexamples[0].events == ("crash",)

    def figures(report):
        each = [(r.verdict, r.value) for r in report.requirements]
        return report.score, report.scores.tolist(), each

    assert figures(without) == figures(searched)


def test_one_searched_episode_breaks_a_rule_that_allows_no_chance():
    unsearched = verify(late, Road(), rules="P(crash) <= 0", max_episodes=10, search=0)
    searched = verify(late, Road(), rules="P(crash) <= 0", **QUICK)
    assert (unsearched.verdict, searched.verdict) == ("inconclusive", "fail")
    assert "The search found an episode in which crash happens" in searched.findings[0]
    assert verify(careful, Road(), rules="P(crash) <= 0", **QUICK).verdict == "inconclusive"


def test_one_searched_episode_breaks_a_rule_that_asks_for_certainty():
    def arrived(step):
        return (step.terminated or step.truncated) and not step.info["crash"]

    options = {"rules": "P(arrived) >= 1", "events": {"arrived": arrived}, **QUICK}
    searched = verify(late, Road(), **options)
    assert searched.verdict == "fail"
    assert "an episode in which arrived never happens" in searched.findings[0]
    assert verify(careful, Road(), **options).verdict == "inconclusive"


class Luck(gym.Env):
    """No policy is better than another, but on given draws some actions are."""

    observation_space = gym.spaces.Box(0, 1, (1,), np.float64)
    action_space = gym.spaces.Discrete(3)

    def __init__(self, kind):
        self.kind = kind

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.shown = 0, np.array([self.np_random.random()])
        self.card = self.np_random.integers(3)
        if self.kind == "another law":
            self.card = int(3 * self.np_random.beta(1, 1))
        return self.shown.copy(), {}

    def step(self, action):
        self.steps += 1
        if self.kind == "later" or (self.kind == "midway" and self.steps == 1):
            self.card = self.np_random.integers(3, size=action + 1)[-1]
        ends = self.steps == 3
        return self.shown.copy(), -float(ends and action == self.card), ends, False, {}


@pytest.mark.parametrize("kind", ["later", "at the start", "midway", "another law"])
@pytest.mark.parametrize("seed", range(2))
def test_pure_luck_gets_no_correction(kind, seed):
    report = verify(lambda seen: 0, Luck(kind), max_episodes=20, search=15, seed=seed)
    assert report.counterexamples
    assert all(each.better_actions is None and each.tried for each in report.counterexamples)
    assert report.search.bad_starts is None
    assert "may be hopeless, it may be bad luck" in said(report)


def test_an_agent_with_memory_sees_the_whole_of_a_corrected_episode():
    class Remembers:
        def begin_episode(self):
            self.first, self.steps = None, 0

        def act(self, seen):
            self.first = seen if self.first is None else self.first
            self.steps += 1
            return int(self.steps > 4 or self.first[1] < 1.95)

    example = verify(Remembers(), Road(), **QUICK).counterexamples[0]
    agent, env = Remembers(), Road()
    agent.begin_episode()
    seen, held = example.start(env), range(example.step, example.step + example.correction.steps)
    for step, action in enumerate(example.better_actions):
        assert agent.act(seen) == action or step in held
        seen = env.step(action)[0]


def test_a_correction_keeps_to_the_action_masks():
    class NoBrakesAtSpeed(Road):
        def action_masks(self):
            return np.array([True, not (self.speed > 1.9 and self.colour > 0.9 and self.place < 7)])

        def step(self, action):
            taken.append(self.action_masks()[action])
            return super().step(action)

    taken = []
    env = NoBrakesAtSpeed()
    verify(late, env, max_episodes=10, search=0)
    ordinary = taken.count(False)
    taken.clear()
    example = verify(late, env, **QUICK).counterexamples[0]
    assert example.score <= -100
    assert example.better_actions is None
    assert taken.count(False) == ordinary


def test_an_env_that_cannot_be_replayed_gets_a_note_and_no_counterexample():
    class Entropy(Road):
        def draw(self):
            return os.urandom(1)[0] / 256

    report = verify(late, Entropy(), **QUICK)
    assert report.counterexamples == ()
    assert "the env cannot be replayed" in said(report)


def test_an_episode_that_depends_on_earlier_ones_is_left_out():
    class Dented(Road):
        crashes = 0

        def step(self, action):
            seen, reward, *rest = super().step(action)
            self.crashes += reward == -100
            return seen, reward * (1 + self.crashes * (reward == -100)), *rest

    report = verify(late, Dented(), **QUICK)
    assert all(each.score > -100 for each in report.counterexamples)
    assert "that did not replay" in said(report)


def test_an_agent_that_raises_at_a_searched_start_is_reported_but_keeps_its_verdict():
    def brittle(seen):
        return 1 if seen[2] < 0.9999 else 1 / 0

    report = verify(brittle, Road(), rules="P(crash) <= 0.5", max_episodes=30, search=60)
    assert report.verdict == "pass"
    assert "ZeroDivisionError" in said(report)


def test_it_says_which_starts_are_bad():
    def dozes(seen):
        return int(seen[2] < 0.7)

    starts = verify(dozes, Road(), max_episodes=10, search=150).search.bad_starts
    assert (starts.name, starts.inside) == ("observation[2]", True)
    assert 0.4 < starts.low < 0.95 < starts.high


def test_it_says_that_an_agent_takes_one_action_throughout(report):
    assert "one action throughout, 1," in said(verify(careful, Road(), **QUICK))
    assert "one action throughout" not in said(report)


def test_failures_of_different_kinds_are_both_shown():
    def erratic(seen):
        return late(seen) if seen[2] > 0.1 else 0 if seen[1] < 0.7 else 1

    class Slow(Road):
        def step(self, action):
            seen, reward, ended, late, info = super().step(action)
            return seen, reward - 20 * (late and not ended), ended, late, info

    examples = verify(erratic, Slow(), **QUICK).counterexamples
    assert {each.ending for each in examples} == {"terminated", "truncated"}


def test_there_is_no_search_beside_an_audit_or_with_the_audit_off_unless_it_is_asked_for():
    assert verify(lambda seen: 1, "FrozenLake-v1").search is None
    assert verify(late, Road(), audit=False, rules="score >= -50", max_episodes=10).search is None
    assert verify(lambda seen: 1, "FrozenLake-v1", search=5).search.episodes == 5


def test_the_default_search_is_short_where_every_episode_scores_the_same():
    report = verify(lambda seen: int(seen[2] + seen[3] / 2 > 0), "CartPole-v1", max_episodes=10)
    assert report.search.episodes == 2
    assert report.counterexamples == ()


def test_a_start_leaves_the_env_and_the_global_generators_sound(report):
    env, before = Road(), (random.getstate(), pickle.dumps(np.random.get_state()))  # noqa: NPY002
    first = report.counterexamples[0].start(env)
    assert (random.getstate(), pickle.dumps(np.random.get_state())) == before  # noqa: NPY002
    assert type(env.np_random) is np.random.Generator
    assert len({tuple(first), *(tuple(env.reset()[0]) for _ in range(3))}) == 4
    assert env.reset(seed=3)[0].tolist() == Road().reset(seed=3)[0].tolist()


def test_a_counterexample_that_is_given_another_env_says_so(report):
    example = report.counterexamples[0]
    with pytest.raises(InputError, match="is from Road, but this env is CartPole-v1"):
        example.start(gym.make("CartPole-v1"))
    with pytest.raises(InputError, match="is from Road, but this env is CartPole-v1"):
        verify(careful, "CartPole-v1", counterexamples=example)
    with pytest.raises(InputError, match="but here they score"):
        verify(careful, gym.wrappers.TransformReward(Road(), abs), counterexamples=example)


def test_a_counterexample_without_a_replay_cannot_be_saved(report, tmp_path):
    with pytest.raises(InputError, match="holds no replay"):
        replace(report.counterexamples[0], replay=None).save(tmp_path / "crash.gif")


def test_earlier_counterexamples_fail_the_same_agent_and_pass_a_mended_one(report, tmp_path):
    report.save(tmp_path / "old.json")
    crash = report.counterexamples[0]
    for given in (report, tmp_path / "old.json", crash, [crash]):
        again = verify(late, Road(), counterexamples=given, max_episodes=5, search=0)
        assert (again.verdict, again.requirements[0].text) == (
            "fail",
            "no earlier counterexample is still bad",
        )
        assert again.counterexamples[0].score == crash.score
    assert verify(careful, Road(), counterexamples=crash, search=0).verdict == "pass"


def test_an_agent_that_only_sometimes_avoids_an_earlier_event_is_still_bad():
    options = {"rules": "P(crash) <= 0.9", "max_episodes": 10}
    crash = verify(late, Road(), search=60, **options).counterexamples[0]

    class Moody:
        episodes = 0

        def begin_episode(self):
            self.episodes += 1

        def act(self, seen):
            return careful(seen) if self.episodes % 5 else late(seen)

    assert verify(Moody(), Road(), counterexamples=crash, search=0, **options).verdict == "fail"
    with pytest.raises(InputError, match="'crash', which is not named here"):
        verify(careful, Road(), counterexamples=crash)


class Ice(gym.Env):
    """To brake costs 1. It saves a car on thin ice from a loss of 50, but none on open water."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,), float), gym.spaces.Discrete(2)

    def __init__(self, thin=0.97, water=0.97):
        self.thin, self.water = thin, water

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.random()
        return np.array([self.place]), {}

    def step(self, action):
        sinks = bool(self.place > (self.water if action else self.thin))
        return np.array([self.place]), -50.0 * sinks - action, True, False, {"sinks": sinks}


@pytest.mark.parametrize("rule", ["score >= -40", "P(sinks) <= 0.9"])
@pytest.mark.parametrize(("water", "verdict"), [(0.97, "inconclusive"), (1, "fail")])
def test_an_earlier_start_fails_an_agent_only_if_there_is_a_better_way(rule, water, verdict):
    env, options = Ice(water=water), {"rules": rule, "max_episodes": 10}
    old = verify(lambda _: 0, env, search=40, **options).counterexamples[0]
    uncorrected = replace(old, better_actions=None, better_score=None, correction=None)
    for example in (old, uncorrected):
        again = verify(lambda _: 0, env, counterexamples=example, search=0, **options)
        assert again.requirements[-1].verdict == verdict
        assert ("No better way is known" in said(again)) == (verdict != "fail")


def test_the_best_agent_is_not_failed_for_the_bad_luck_of_an_earlier_start():
    class Ford(Ice):
        """Action 0 sinks nine times in ten, and action 1 on the tenth."""

        def step(self, action):
            sinks = (self.np_random.random() < 0.9) != action
            return np.array([self.place]), -50.0 * sinks, True, False, {}

    old = verify(lambda _: 0, Ford(), rules="score >= 0", max_episodes=10, search=20)
    (example, *_), env = old.counterexamples, Ford()
    assert verify(lambda _: 0, env, counterexamples=example, search=0).verdict == "fail"
    unlucky = next(seed for seed in range(99) if np.random.default_rng(seed).random(2)[1] > 0.9)
    # From this seed only the worse action gets across.
    fluke = replace(example, seed=unlucky, actions=[1], better_actions=None, correction=None)
    assert verify(lambda _: 1, env, counterexamples=fluke, search=0).verdict == "inconclusive"


def test_no_earlier_counterexamples_are_no_ground_for_a_pass():
    report = verify(late, Road(), counterexamples=[], max_episodes=5, search=0)
    assert report.verdict == "inconclusive"
    assert "no earlier counterexamples" in said(report)


@pytest.mark.parametrize("given", [3, {"seed": 1}, "missing.json", [None]])
def test_what_is_no_counterexample_is_refused(given):
    with pytest.raises(InputError):
        verify(late, Road(), counterexamples=given)


def test_an_event_in_a_skipped_frame_is_found():
    class Skip(gym.Wrapper):
        def step(self, action):
            return self.env.step(action) and self.env.step(action)

    class Pothole(Road):
        def step(self, action):
            *step, _ = super().step(action)
            return *step, {"jolt": self.steps == 1 and self.colour > 0.9999}

    assert verify(careful, Skip(Pothole()), rules="P(jolt) <= 0", **QUICK).verdict == "fail"


def test_a_finite_model_can_be_searched_when_that_is_asked_for():
    model = tabular_model(gym.make("FrozenLake-v1", is_slippery=False))
    route = {0: 1, 4: 1, 8: 2, 9: 1, 13: 2, 14: 3, 10: 2}
    report = verify(lambda state: route.get(state, 0), model, rules="score >= 1", search=3)
    example = report.counterexamples[0]
    assert (example.score, example.better_score) == (0, 1)


def test_ctrl_c_keeps_what_the_search_has_found():
    def impatient(seen):
        asked.append(seen)
        if len(asked) == 400:
            raise KeyboardInterrupt
        return late(seen)

    asked = []
    report = verify(impatient, Road(), max_episodes=10, search=10_000)
    assert report.interrupted
    assert report.counterexamples[0].score <= -100


def test_a_start_that_comes_from_the_seed_itself_is_searched_by_seeds():
    class Numbered(Road):
        def reset(self, *, seed=None, options=None):
            self.number = seed or 0
            return super().reset(seed=seed)

        def draw(self):
            return self.number % 13 / 12.1

    report = verify(late, Numbered(), **QUICK)
    example = report.counterexamples[0]
    assert (report.search.held, example.seed % 13) == (False, 12)
    assert "only tried seeds" in said(report)


def test_a_start_that_is_still_bad_stays_a_test_for_the_agent_after(report):
    def reckless(seen):
        return 0

    crash = report.counterexamples[0]
    carried = verify(reckless, Road(), counterexamples=crash, search=0, max_episodes=5)
    assert verify(reckless, Road(), counterexamples=carried, search=0).verdict == "fail"
