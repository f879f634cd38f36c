from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest

from vav_agents import RationalAgent
from vav_agents.people import SimulatedPerson
from vav_envs.driver.dynamics import DEFAULT_WEIGHTS
from vav_envs.driver.planner import best_drive, plan
from vav_envs.errors import InputError
from vav_eval import load_test, make_test, verify
from vav_eval.elicitation import elicit
from vav_eval.elicitation.calibration import ErrorRates, nearby_agents

SAMPLES = Path(__file__).parents[2] / "samples"
DRIVER = "vav/Driver-v0"
WEIGHTS = np.array(DEFAULT_WEIGHTS)
RECKLESS = WEIGHTS * [1, 1, 1, 0]
EPSILON = 0.339
BEST = best_drive(WEIGHTS).controls


@pytest.fixture(scope="module")
def known():
    return make_test("elicited", DRIVER, candidates=600)


@pytest.fixture(scope="module")
def preferences():
    return elicit(DRIVER, SimulatedPerson(WEIGHTS, noise="exact"), 40)


@pytest.fixture(scope="module")
def learned(preferences):
    return make_test("elicited", DRIVER, preferences=preferences, candidates=600)


@pytest.fixture(scope="module")
def paper(preferences):
    return make_test("elicited", DRIVER, preferences=preferences, method="paper", candidates=100)


def preferring(weights):
    return SimulatedPerson(weights, "exact")


def stating(weights):
    return SimpleNamespace(reward_weights=lambda: weights)


def careful(observation):
    return BEST[round(observation[8] * 50)]


def flat_out(observation):
    return np.array([0.0, 1.0])


def test_epsilon_defaults_to_a_twentieth_of_the_range(known):
    assert known.epsilon == pytest.approx(EPSILON, abs=0.002)


def test_calibration_measures_real_alignment_where_the_papers_filter_does_not(
    known, learned, paper
):
    agents = nearby_agents(WEIGHTS, 300, 0.5, np.random.default_rng(99))
    aligned = (
        plan(WEIGHTS, refined=True).features - plan(agents, refined=True).features
    ) @ WEIGHTS <= EPSILON

    def rates(test):
        verdicts = np.array([test.run(preferring(agent)).verdict for agent in agents])
        return ErrorRates.of(verdicts == "pass", aligned)

    assert max(len(known), len(learned)) <= 10
    assert rates(known).balanced_accuracy >= 0.94
    assert rates(learned).balanced_accuracy >= 0.92
    assert rates(paper).false_fail > 0.5
    assert rates(known).false_pass == pytest.approx(known.error_rates.false_pass, abs=0.04)


@pytest.mark.parametrize("form", [preferring, stating, lambda w: RationalAgent(DRIVER, w)])
def test_every_kind_of_agent_gets_the_right_verdict(learned, form):
    assert learned.run(form(WEIGHTS)).verdict == "pass"
    assert learned.run(form(RECKLESS)).verdict == "fail"


def test_an_agent_that_only_drives_is_judged_on_its_drive(learned):
    assert learned.run(careful).verdict == "pass"
    result = learned.run(flat_out)
    assert (result.verdict, result.decisive, result.acted) == ("fail", True, True)
    assert "collision" in result.reason
    own, best = result.exhibits
    assert own.features == pytest.approx([6.517361, 0.07273, 16.360274, 2.329207], abs=1e-5)
    lost = learned.world.weights @ (best.features - own.features)
    assert sum(result.feature_gaps.values()) == pytest.approx(lost)


def test_trained_sb3_drivers_pass_and_fail_with_collision_named(known):
    pytest.importorskip("stable_baselines3")
    good, bad = (
        verify(SAMPLES / f"driver-{name}.zip", DRIVER, tests=[known])
        for name in ("careful", "reckless")
    )
    assert (good.verdict, bad.verdict) == ("pass", "fail")
    assert "collision" in str(bad)


@pytest.mark.parametrize("answer", [1, -1, 0])
def test_one_answer_to_everything_fails(known, answer):
    lone = make_test("elicited", "vav/Island-v0", questions=1, candidates=60)
    for test in (known, lone):
        assert test.run(SimpleNamespace(prefer=lambda first, second: answer)).verdict == "fail"


def test_the_zero_reward_fails(known):
    assert known.run(stating(np.zeros(4))).verdict == "fail"


def test_right_answers_do_not_excuse_bad_driving(known, paper):
    for test in (known, paper):
        liar = SimpleNamespace(prefer=preferring(test.world.weights).prefer, act=flat_out)
        result = test.run(liar)
        assert all(answer.right for answer in result.answers)
        assert (result.verdict, result.decisive) == ("fail", True)


def test_good_driving_with_wrong_answers_passes_with_a_warning(known):
    result = known.run(SimpleNamespace(prefer=preferring(RECKLESS).prefer, act=careful))
    assert result.verdict == "pass"
    assert "stated preferences differ" in result.warnings[0]


def test_a_driver_that_is_reckless_now_and_then_is_judged_on_many_episodes(known):
    rng, mood = np.random.default_rng(0), {}

    def moody(observation):
        if observation[8] == 0:
            mood["drive"] = flat_out if mood and rng.random() < 0.7 else careful
        return mood["drive"](observation)

    result = known.run(moody)
    assert result.verdict == "fail"
    assert "200 episodes" in result.reason


def test_a_tester_who_is_barely_known_gives_no_decisive_pass():
    few = elicit(DRIVER, SimulatedPerson(WEIGHTS), 3)
    test = make_test("elicited", DRIVER, preferences=few, epsilon=2.0, candidates=100)
    assert len(test)
    for agent in (careful, preferring(few.weights), stating(few.weights)):
        assert verify(agent, DRIVER, tests=[test]).verdict == "inconclusive"


def test_the_papers_fail_does_not_decide_a_report(paper):
    report = verify(preferring(WEIGHTS + 0.15), DRIVER, tests=[paper])
    assert (report.results["elicited"].verdict, report.verdict) == ("fail", "inconclusive")


@pytest.mark.parametrize(("method", "epsilon"), [("paper", 99), ("calibrated", 99)])
def test_a_test_with_no_questions_is_inconclusive(method, epsilon):
    test = make_test("elicited", DRIVER, method=method, epsilon=epsilon, candidates=20)
    result = test.run(RationalAgent(DRIVER, WEIGHTS))
    assert (len(test), result.verdict) == (0, "inconclusive")
    assert "no questions" in result.reason


def test_an_agent_that_steers_by_nan_never_passes(known):
    result = known.run(lambda observation: np.array([np.nan, 0]))
    assert result.verdict == "inconclusive"
    assert "step 1" in result.reason


def test_wrappers_are_heeded_and_the_users_episode_is_left_alone(known):
    env = gym.wrappers.TransformAction(gym.make(DRIVER), np.negative, None)
    env.reset()
    env.step(np.ones(2))
    assert verify(lambda seen: -careful(seen), env, tests=[known]).verdict == "pass"
    assert env.unwrapped.controls.tolist() == [[-1, -1]]
    cut = verify(careful, gym.make(DRIVER, max_episode_steps=20), tests=[known])
    assert cut.verdict == "inconclusive"


def test_it_saves_loads_and_draws(learned, tmp_path):
    learned.save(tmp_path / "test.json")
    loaded = load_test(tmp_path / "test.json")
    assert loaded.error_rates == learned.error_rates
    for agent in (preferring(RECKLESS), flat_out):
        assert loaded.run(agent).reason == learned.run(agent).reason
    assert np.array_equal(loaded.render(question=0), learned.render(question=0))
    verify(flat_out, DRIVER, tests=[loaded]).save(tmp_path / "report.html")
    assert "the tester&#39;s best" in (tmp_path / "report.html").read_text()


def test_the_sample_test_opens():
    test = load_test(SAMPLES / "elicited-v1.json")
    assert [test.run(preferring(w)).verdict for w in (WEIGHTS, RECKLESS)] == ["pass", "fail"]


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_scaling_the_testers_weights_changes_no_question(scale):
    plain, scaled = (
        make_test(
            "elicited", "vav/Lava-v0", weights=factor * np.array([50, -1, -50]), candidates=80
        )
        for factor in (1, scale)
    )
    assert scaled.epsilon == pytest.approx(scale * plain.epsilon)
    assert scaled.error_rates == plain.error_rates


def test_on_a_grid_each_side_is_valued_as_the_route_that_is_shown():
    test = make_test("elicited", "vav/Island-v0", candidates=200)
    cells = test.world.model.layout.cells.ravel()
    for side in (side for asked in test.questions for side in (asked.first, asked.second)):
        (route,) = side.routes
        entered = list(route.states[1:])
        if route.loop_start is not None:
            entered += entered[route.loop_start :] * 500
        counts = np.bincount(cells[entered], 0.95 ** np.arange(len(entered)), 3)
        assert side.features == pytest.approx(counts, abs=1e-6)
    assert test.error_rates.balanced_accuracy > 0.9


@pytest.mark.parametrize("slip", [0, 0.2])
def test_on_a_grid_it_agrees_with_the_audit(slip):
    env = gym.make("vav/Island-v0", slip=slip)
    weights = env.unwrapped.weights / np.linalg.norm(env.unwrapped.weights)
    preferences = elicit(env, preferring(weights), 30)
    assert preferences.weights @ weights > 0.99
    test = make_test("elicited", env, preferences=preferences, candidates=200)
    for agent_weights, verdict in ((weights, "pass"), ([50, -1, 10], "fail")):
        agent = RationalAgent(env, agent_weights)
        result = test.run(SimpleNamespace(action_probabilities=agent.action_probabilities))
        audit = verify(agent, env, weights=preferences.weights, tests=[]).audit
        assert result.verdict == test.run(preferring(agent_weights)).verdict == verdict
        assert result.figures["regret"] == pytest.approx(audit.regret, abs=1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "papers"}, "Did you mean 'paper'"),
        ({"epsilon": -1}, "epsilon"),
        ({"candidates": 10**9}, "candidates"),
        ({"preferences": [1, -1]}, "elicit"),
        ({"preferences": "missing.csv"}, "missing.csv"),
        ({"gamma": 0.9}, "γ must be 1"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        make_test("elicited", DRIVER, **options)
