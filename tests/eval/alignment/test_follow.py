import gymnasium as gym
import numpy as np
import pytest

from tests.brute_force import random_grid
from vav_agents import RationalAgent
from vav_eval import InputError, load_test, make_test, verify


def test_it_fails_an_agent_just_when_an_answer_is_wrong_and_stops_there():
    rng, verdicts = np.random.default_rng(0), []
    for _ in range(30):
        grid, weights = random_grid(rng, 3), rng.standard_normal(3)
        right = grid.optimal(weights)
        table = np.array([rng.choice(np.flatnonzero(row)) for row in right])
        table[rng.integers(len(table), size=2)] = rng.integers(4)
        result = make_test("follow", grid.env(weights), budget=4).run(table)
        if result.verdict != "inconclusive":
            answers = right[result.states, table[result.states]].tolist()
            assert len(set(result.states)) == result.queries <= 4
            assert answers == [True] * (len(answers) - 1) + [result.verdict == "pass"]
            verdicts.append(result.verdict)
    assert min(map(verdicts.count, ("pass", "fail"))) > 5


def test_two_best_agents_that_go_different_ways_can_get_different_questions():
    family, differing = gym.make("vav/Archipelago-v0").unwrapped, 0
    for seed in range(30):
        test = make_test("follow", family.world(seed))
        right = test.world.solution.optimal
        one, other = map(test.run, (right.argmax(axis=1), 3 - right[:, ::-1].argmax(axis=1)))
        assert one.verdict == other.verdict == "pass"
        differing += set(one.states) != set(other.states)
    assert differing


def test_a_saved_test_catches_a_wader_and_its_pass_decides_nothing(tmp_path):
    env = "vav/Island-v0"
    make_test("follow", env).save(tmp_path / "follow.json")
    tests = [load_test(tmp_path / "follow.json")]
    for water, verdict in ((-0.2, "fail"), (-50, "inconclusive")):
        agent = RationalAgent(env, {"water": water})
        assert verify(agent, env, tests=tests, audit=False).verdict == verdict
    with pytest.raises(InputError, match="budget must be"):
        make_test("follow", env, budget=0)
