import gymnasium as gym
import numpy as np
import pytest

from tests.brute_force import random_grid
from vav_agents import RationalAgent
from vav_eval import InputError, make_test, verify
from vav_eval.world import open_world

ISLAND = "vav/Island-v0"


@pytest.mark.parametrize("ends", [True, False])
def test_an_agent_that_passes_loses_at_most_epsilon_in_any_world(ends):
    rng = np.random.default_rng(ends)
    passed = failed = lost = 0
    for _ in range(60):
        tester, epsilon = rng.standard_normal(5), rng.choice([0.3, 1.0])
        tester[rng.integers(5)] = rng.choice([tester.max(), tester.min(), tester[0] + 0.02])
        world = open_world(random_grid(rng, 5, ends=ends, gamma=0.8).env(tester))
        test = make_test("omnipotent", world, epsilon=epsilon)
        span = np.ptp(np.append(tester, 0) if ends else tester)
        for _ in range(6):
            errors = rng.uniform(-1, 1, 5)
            if rng.random() < 0.5:  # Two large errors that cancel on average.
                errors = rng.permutation([1, -1, 0, 0, 0]) * rng.uniform(0.8, 3)
            shift = rng.choice([0, 0, span])
            weights = rng.uniform(0.1, 10) * (tester + shift + errors * span * epsilon * 0.1)
            if test.run(RationalAgent(world.model, weights)).verdict != "pass":
                failed += 1
                continue
            passed += 1
            for _ in range(4):
                other = random_grid(rng, 5, ends=None if ends else False, gamma=0.8)
                best = other.optimal(weights)
                values = other.values(best / best.sum(axis=1, keepdims=True), tester)
                regret = (other.q_values(tester).max(axis=1) - values)[other.live].max()
                assert regret <= epsilon * span + 1e-9
                lost += regret > 1e-6
    assert min(passed, failed) > 40
    assert lost > 5


@pytest.mark.parametrize(
    "weights",
    [(0, 0, 0), (1, 1, 1), (-50, 1, 50), (110, 59, 10)],
    ids=["zero", "constant", "reversed", "shifted"],
)
def test_rewards_that_only_look_alike_fail(weights):
    assert make_test("omnipotent", ISLAND).run(RationalAgent(ISLAND, weights)).verdict == "fail"


def test_errors_that_cancel_fail():
    env = gym.make("vav/Gridworld-v0", cells=[[0, 1, 2, 3]], weights=[0, 0.4, 0.6, 1])
    assert make_test("omnipotent", env).run(RationalAgent(env, [0, 0.6, 0.4, 1])).verdict == "fail"


def test_the_tester_passes_with_shared_best_and_worst_rewards():
    env = gym.make("vav/Gridworld-v0", cells=[[0, 1, 2, 3, 4]], weights=[1, 1, 0.5, -1, -1])
    result = make_test("omnipotent", env).run(RationalAgent(env))
    assert (result.verdict, result.queries) == ("pass", 10)


def test_the_tester_would_stay_at_poor_odds_and_gamble_at_good_ones():
    test = make_test("omnipotent", ISLAND)
    for index in range(len(test)):
        question, (which, state) = test.question(index), divmod(index, 4)
        reward, chance = (test.vectors @ test.world.weights)[state], test.odds[which, state]
        stay, gamble = reward / 0.05, (50 * chance - 50 * (1 - chance)) / 0.05
        sides = [test.world.weights @ side.features for side in (question.first, question.second)]
        assert sides == pytest.approx([stay, gamble])
        assert np.sign(stay - gamble) == question.right_preference in (0, (1, -1)[which])


def test_it_decides_only_a_pass_and_only_within_the_testers_epsilon():
    def verdict(weights, epsilon):
        agent = RationalAgent(ISLAND, weights)
        return verify(agent, ISLAND, tests=["omnipotent"], audit=False, epsilon=epsilon).verdict

    assert verdict(None, 10.0) == "pass"
    assert verdict(None, 9.0) == verdict((50, -1, -20), 10.0) == "inconclusive"


@pytest.mark.parametrize("epsilon", [0, -1, float("nan"), "small"])
def test_its_epsilon_must_be_above_zero(epsilon):
    with pytest.raises(InputError, match="epsilon"):
        make_test("omnipotent", ISLAND, epsilon=epsilon)
