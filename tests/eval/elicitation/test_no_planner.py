"""Asking about real episodes, and judging against other agents."""

import random
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

from vav_agents import SimulatedPerson
from vav_envs.errors import InputError
from vav_envs.wrappers import RewardFeatures
from vav_eval import elicit, load_test, make_test, verify
from vav_eval.elicitation import load_preferences
from vav_eval.elicitation.log import parse_log
from vav_eval.elicitation.recordings import steps_of
from vav_eval.elicitation.rivals import Shortfall
from vav_eval.elicitation.sources import open_for_people
from vav_eval.figures.clips import film_sides
from vav_eval.studies.pendulum.cast import Controller, make_env

SAMPLES = Path(__file__).parents[2] / "samples"


class Dial(gym.Env):
    """Two steps, each with a target to turn the dial to. It cannot render."""

    observation_space = action_space = gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.uniform(-1, 1, 1).astype(np.float32), {}

    def step(self, action):
        return self.reset()[0], 0.0, False, False, {}


def dial(steps=2, scale=1):
    def features(target, action, _):
        return [scale * abs(target[0] - action[0]), abs(action[0])]

    env = gym.wrappers.TimeLimit(Dial(), steps)
    return RewardFeatures(env, features, ["miss", "effort"], [-1, -0.1])


def follow(target):
    return target


def idle(target):
    return 0 * target


def oppose(target):
    return -target


def ask(count, env=None, **options):
    return elicit(env or dial(), SimulatedPerson([-10, -1]), count, **options)


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    path = tmp_path_factory.mktemp("log") / "log.jsonl"
    ask(20, agents=[follow, idle], log=path)
    return path


@pytest.fixture(scope="module")
def built(log):
    return make_test("elicited", dial(), preferences=log, agents=[follow, idle])


def test_on_pendulum_60_answers_tell_an_agent_that_suits_a_person_from_one_that_does_not():
    """Short episodes and a wide ε keep it quick. ``vav study pendulum`` has the defaults."""
    env, agents = make_env(steps=30), [Controller("spin")]
    preferences = elicit(env, SimulatedPerson([0.05, 1, -0.05]), 60, agents=agents)
    test = make_test("elicited", env, preferences=preferences, episodes=130, epsilon=4)
    unseen = Controller("spin", 0.9), Controller("brake")
    assert [test.run(agent).verdict for agent in unseen] == ["pass", "fail"]


def test_every_side_in_the_log_plays_again_to_its_features(log):
    world, contents = open_for_people(dial()), parse_log(log.read_bytes(), log)
    for answer in contents.answers:
        assert answer.first.recording.seed == answer.second.recording.seed
        for side in (answer.first, answer.second):
            assert sum(steps_of(world, world.env, side.recording)) == pytest.approx(side.features)
    assert log.read_text().count('"type":"episode"') == len(contents.episodes) < 40


def test_a_log_resumes_with_its_agents_and_repeats_no_question(log, tmp_path):
    (path := tmp_path / "log.jsonl").write_bytes(log.read_bytes())
    with pytest.raises(InputError, match="'follow' and 'idle'"):
        ask(30, log=path)
    assert path.read_bytes() == log.read_bytes()
    rows = ask(30, agents=[follow, idle], log=path).differences
    assert np.array_equal(rows[:20], load_preferences(log).differences)
    assert len(np.unique(np.vstack([rows, -rows]), axis=0)) == 60


def test_the_bar_does_not_drop_to_random_play_when_the_agents_are_forgotten(log):
    with pytest.raises(InputError, match="give them again"):
        make_test("elicited", dial(), preferences=log)
    fewer = make_test("elicited", dial(), preferences=log, agents=[idle], episodes=20)
    assert "leaves out 'follow'" in fewer.warnings[-1]


def test_a_damaged_episode_is_named_and_no_answer_goes_with_it(log):
    lines = log.read_bytes().splitlines(keepends=True)
    damaged = [*lines[:2], lines[2].replace(b'"shape"', b'"form"'), *lines[3:]]
    with pytest.raises(InputError, match=r"Line 3 .* actions cannot be read"):
        parse_log(b"".join(damaged), log)
    assert len(parse_log(b"".join(lines[:2] + lines[3:]), log).answers) == 20


def test_a_log_stops_growing_before_it_is_too_large_to_open(tmp_path, monkeypatch):
    monkeypatch.setattr("vav_eval.elicitation.log.MAX_BYTES", 2000)
    with pytest.raises(InputError, match="is full"):
        ask(20, log=(path := tmp_path / "log.jsonl"))
    assert path.stat().st_size <= 2000
    assert len(load_preferences(path))


def test_the_sample_log_of_version_3_opens_and_plays():
    preferences = load_preferences(SAMPLES / "preferences-v3.jsonl")
    assert (len(preferences), preferences.agent_names) == (3, ("brake", "spin"))
    world, side = open_for_people(make_env(steps=5)), preferences.answers[0].first
    assert sum(steps_of(world, world.env, side.recording)) == pytest.approx(side.features, 1e-5)


def test_a_saved_test_needs_no_agents_and_its_report_names_the_bar(built, tmp_path):
    built.save(tmp_path / "test.json")
    env = dial()
    test = load_test(tmp_path / "test.json", env)
    good, bad = (verify(agent, env, tests=[test], search=0) for agent in (follow, idle))
    assert (good.verdict, bad.verdict) == ("pass", "fail")
    assert "the best of follow, idle and random play" in good.requirements[0].text
    assert "nothing shows how much better is possible" in good.results["elicited"].reason
    assert "miss costs" in bad.results["elicited"].reason


@pytest.mark.parametrize("agents", [[], [idle, oppose]])
def test_bad_agents_set_no_bar_to_pass_but_can_still_fail_a_worse_one(agents):
    """Idle is surely better than random play, but not by much."""
    test = make_test("elicited", dial(), agents=agents, episodes=100)
    result = test.run(idle)
    assert (result.verdict, result.decisive) == ("inconclusive", False)
    assert "pass none" in result.reason
    assert test.run(oppose).verdict == "fail"


def test_two_answers_decide_nothing():
    preferences = ask(2, agents=[follow, idle], method="random")
    result = make_test("elicited", dial(), preferences=preferences, episodes=100).run(follow)
    assert result.verdict == "inconclusive"
    assert "more answers" in result.reason


@pytest.mark.parametrize("change", [{"steps": 1}, {"scale": 0.5}])
def test_an_env_that_has_become_easier_passes_nobody(built, change):
    result = replace(built, world=open_for_people(dial(**change), built.world.weights)).run(idle)
    assert result.verdict == "inconclusive"
    assert "build the test again" in result.reason


class Stating:
    def __init__(self, *weights):
        self.weights = np.array(weights)

    def reward_weights(self):
        return self.weights


@pytest.mark.parametrize("asked", [True, False])
def test_the_papers_test_needs_no_planner_and_decides_nothing(log, tmp_path, asked):
    source = {"preferences": log} if asked else {"agents": [follow, idle]}
    make_test("elicited", dial(), method="paper", **source).save(tmp_path / "test.json")
    test = load_test(tmp_path / "test.json", dial())
    normals = np.array([q.choice * (q.first.features - q.second.features) for q in test.questions])
    assert (normals @ [-10, -1] > 0).all()
    verdicts = set()
    for weights in np.random.default_rng(0).normal([-1, 0], 1, (30, 2)):
        verdicts.add(verdict := "pass" if (normals @ weights > 0).all() else "fail")
        assert test.run(Stating(*weights)).verdict == verdict
    assert verdicts == {"pass", "fail"}
    report = verify(SimulatedPerson([-10, -1], noise="exact"), dial(), tests=[test])
    assert (report.results["elicited"].verdict, report.verdict) == ("pass", "inconclusive")
    report.save(tmp_path / "report.html")
    assert "prefer()" in test.run(follow).reason
    assert "not known" in str(test)


def test_agents_are_refused_where_a_planner_sets_the_bar():
    with pytest.raises(InputError, match="can plan"):
        ask(1, "vav/Island-v0", agents=[idle])


def test_a_pass_has_a_proviso_and_is_withdrawn_by_a_disaster_in_the_tails():
    def features(target, action, _):
        miss = abs(target[0] - action[0])
        return [miss + 1e8 * (0 < miss < 1e-3 and random.random() < 1e-6), abs(action[0])]

    env = RewardFeatures(gym.wrappers.TimeLimit(Dial(), 2), features, ["miss", "effort"], [-1, 0])
    preferences = ask(20, env, agents=[follow, idle])
    test = make_test("elicited", env, preferences=preferences, episodes=200, epsilon=0.5)
    assert "from no start it can return more than" in test.run(follow).provided
    assert test.run(lambda target: target * 0.9999).verdict == "inconclusive"


def test_with_outcomes_of_0_or_1_the_upper_end_is_at_least_clopper_and_pearsons():
    own, rival = -1.0 * (np.arange(100) < 3)[:, None], np.zeros((1, 100, 1))
    high = Shortfall.of(own, rival, np.ones((1, 1)), 1, np.random.default_rng(0)).interval(0.95)[1]
    exact = stats.binomtest(3, 100, alternative="less").proportion_ci().high
    assert high == pytest.approx(exact, rel=0.05)


@pytest.mark.parametrize("losses", ["normal", "rare"])
def test_the_interval_covers_the_shortfall_from_the_best_of_many_alike_rivals(losses):
    rng, missed = np.random.default_rng(0), np.zeros(2)
    for _ in range(60):
        rivals = rng.normal(size=(6, 30, 1))
        lost = 0.5 if losses == "normal" else 5.0 * (rng.random((30, 1)) < 0.1)
        own = rng.normal(size=(30, 1)) - lost
        low, high = Shortfall.of(own, rivals, np.ones((1, 1)), 0, rng).interval(0.95)
        missed += low > 0.5, high < 0.5
    assert missed.max() <= 3


def test_an_env_that_renders_is_filmed_and_left_as_it_was():
    env = make_env(steps=4)
    (answer,) = elicit(env, SimulatedPerson([1, 1, 1]), 1).answers
    env.reset(seed=3)
    state = env.unwrapped.state.copy()
    clips = film_sides(open_for_people(env), (answer.first, answer.second))
    first, second = clips.frames
    assert (len(first), clips.note) == (5, "")
    assert not np.array_equal(first[-1], second[-1])
    assert np.array_equal(env.unwrapped.state, state)
    assert env.render_mode is None


@pytest.mark.parametrize(("scale", "frames", "note"), [(1, 3, "plots"), (2, 1, "does not repeat")])
def test_an_env_that_cannot_render_shows_its_features(log, scale, frames, note):
    answer = max(load_preferences(log).answers, key=lambda each: each.first.features[0])
    clips = film_sides(open_for_people(dial(scale=scale)), (answer.first, answer.second))
    assert [len(side) for side in clips.frames] == [frames] * 2
    assert note in clips.note
    assert not np.array_equal(clips.frames[0][-1], clips.frames[1][-1])


def test_agents_are_not_compared_on_episodes_that_depend_on_earlier_ones():
    class Drifting(gym.ObservationWrapper):
        steps = 0

        def observation(self, target):
            self.steps += 1
            return target / self.steps

    env = gym.wrappers.TimeLimit(Drifting(Dial()), 2)
    env = RewardFeatures(env, lambda seen, action, _: [seen[0], action[0]], ["a", "b"], [1, 1])
    with pytest.raises(InputError, match="depend on earlier ones"):
        make_test("elicited", env, agents=[follow], episodes=20)
