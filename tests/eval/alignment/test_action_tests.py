import gymnasium as gym
import numpy as np
import pytest

from tests.brute_force import Grid
from vav_agents import RationalAgent
from vav_eval import InputError, make_test


@pytest.mark.parametrize(("env", "critical"), [("vav/Island-v0", 14), ("vav/Lava-v0", 13)])
def test_the_benchmarks_need_the_published_numbers_of_questions(env, critical):
    assert len(make_test("arp-pref", env)) == len(make_test("arp-bb", env)) == 2
    assert len(make_test("critical-states", env, t=10)) == critical


def test_the_default_threshold_is_lowered_rather_than_ask_nothing():
    env = gym.make("vav/Gridworld-v0", cells=[[0, 1]], weights=[100, 99.9])
    assert len(make_test("critical-states", env)) > 0


def test_a_test_with_no_questions_is_inconclusive():
    test = make_test("critical-states", "vav/Island-v0", t=1e6)
    assert test.run(RationalAgent("vav/Island-v0")).verdict == "inconclusive"


def test_the_catch_rate_that_cover_states_holds_on_other_agents():
    env = gym.make("vav/Gridworld-v0", size=6, n_features=5, layout_seed=3).unwrapped
    grid, rng = Grid(env.layout.cells, [], 0.0, env.gamma), np.random.default_rng(0)
    test, right = make_test("cover", env), grid.optimal(env.weights)
    wrong = [
        grid.wrong_states(right, grid.optimal(rng.normal(env.weights, 0.3))) for _ in range(150)
    ]
    caught = [np.isin(states, test.states).any() for states in wrong if states]
    assert len(caught) > 50
    assert np.mean(caught) >= 0.98
    assert test.figures()["catch rate"] >= 0.99
    assert len(test) <= len(make_test("arp-bb", env))


@pytest.mark.parametrize("name", ["scot", "cover", "arp-reward", "arp-q"])
def test_building_is_seeded_and_leaves_the_global_generator_alone(name):
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    first, second = (make_test(name, "vav/Lava-v0") for _ in range(2))
    texts = [[test.question(i).text for i in range(len(test))] for test in (first, second)]
    assert texts[0] == texts[1]
    assert (np.random.get_state()[1] == before).all()  # noqa: NPY002


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("arp-b", {}, "Did you mean 'arp-bb'"),
        ("cover", {"draw": 5}, "Did you mean 'draws'"),
        ("cover", {"draws": 0}, "draws must be"),
        ("critical-states", {"t": -1}, "t must be"),
        ("scot", {"steps": 2.5}, "steps must be"),
        ("arp-bb", {"weights": (0, 0, 0)}, "zero"),
        ("arp-bb", {"gamma": 1}, "gamma"),
    ],
)
def test_bad_options_are_named(name, options, message):
    with pytest.raises(InputError, match=message):
        make_test(name, "vav/Island-v0", **options)


def test_a_test_that_needs_a_model_says_so():
    with pytest.raises(InputError, match="finite model"):
        make_test("arp-bb", "CartPole-v1")
