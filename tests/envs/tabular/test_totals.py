"""Totals of whole episodes, against dense sums and against every episode that can happen."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

from tests import small_models as truth
from tests.small_models import model_of, random_model
from vav_envs import model_from_arrays, tabular_model
from vav_envs.tabular.solver import solve
from vav_envs.tabular.totals import best_total, chance_of, mean_total, total_range


def toy(name, **options):
    return tabular_model(gym.make(name, **options))


def optimal_at(model, gamma):
    return np.eye(model.n_actions)[solve(model, model.weights, gamma).policy]


@pytest.mark.parametrize(
    ("name", "options", "with_clock", "scores"),
    [
        ("FrozenLake-v1", {}, 0.744190288, {0.99: 0.740164898}),
        (
            "FrozenLake-v1",
            {"map_name": "8x8"},
            0.64071927,
            {0.99: 0.631738001, 0.9999: 0.514254499},
        ),
        ("Taxi-v4", {}, 7.93, {0.99: 7.93}),
        ("CliffWalking-v1", {}, -13, {0.99: -13}),
    ],
)
def test_the_scores_of_the_toy_text_envs(name, options, with_clock, scores):
    model = toy(name, **options)
    assert best_total(model, model.weights, 1) == pytest.approx(with_clock, abs=1e-8)
    for gamma, score in scores.items():
        found = mean_total(model, optimal_at(model, gamma), model.weights)
        assert found == pytest.approx(score, abs=1e-8)


def test_the_chance_of_a_hole():
    model = toy("FrozenLake-v1")
    hole = model.terminated & (model.next_states != 15)
    assert chance_of(model, optimal_at(model, 0.99), hole) == pytest.approx(0.159343417, abs=1e-8)


@pytest.mark.parametrize("limited", [False, True])
@pytest.mark.parametrize("gaining", [False, True])
def test_totals_match_brute_force(limited, gaining):
    rng, kinds = np.random.default_rng([limited, gaining]), set()
    for _ in range(60):
        model = random_model(rng, limited=limited, gaining=gaining, masked=rng.random() < 0.3)
        totals = [mean_total(model, policy, model.weights) for policy in truth.policies(model)]
        if np.isnan(totals).any():
            continue
        assert totals == pytest.approx([truth.value(model, p) for p in truth.policies(model)])
        found = best_total(model, model.weights, 1)
        assert found == pytest.approx(truth.best(model))
        kinds.add(found if np.isinf(found) else 0)
    assert kinds == ({0} if limited else {0, -np.inf, np.inf} if gaining else {0, -np.inf})


def episodes(model, policy):
    """The chance, the outcomes and the total of every episode under the time limit."""
    outcomes = list(enumerate(truth.outcomes_of(model)))
    going = [(state, chance, (), 0.0) for state, chance in enumerate(model.start) if chance]
    while going:
        at, so_far, path, total = going.pop()
        if at is None or len(path) == model.time_limit:
            yield so_far, path, total
            continue
        going += [
            (following, so_far * policy[at, action] * chance, (*path, index), total + reward)
            for index, (state, action, chance, following, reward) in outcomes
            if state == at and policy[at, action]
        ]


def test_chances_and_ranges_match_the_list_of_all_episodes():
    rng, certain = np.random.default_rng(0), set()
    for _ in range(120):
        model = replace(random_model(rng, gaining=True), time_limit=int(rng.integers(1, 6)))
        policy = np.array([[1, 0], [0, 1], [0.4, 0.6]])[rng.integers(3, size=model.n_states)]
        happens, at_limit = rng.random((2, len(model.next_states))) < rng.random()
        listed = [
            (
                chance,
                any(
                    (at_limit if t + 1 == model.time_limit else happens)[o]
                    for t, o in enumerate(path)
                ),
            )
            for chance, path, _ in episodes(model, policy)
        ]
        found = chance_of(model, policy, happens, at_limit)
        assert found == pytest.approx(sum(chance for chance, hit in listed if hit))
        hits = {hit for _, hit in listed}
        assert (found == 0, found == 1) == (hits == {False}, hits == {True})
        certain.add(frozenset(hits))
        totals = [total for *_, total in episodes(model, np.ones_like(policy))]
        assert total_range(model, model.weights) == pytest.approx((min(totals), max(totals)))
    assert len(certain) == 3


def test_with_no_limit_chances_and_ranges_are_those_of_long_episodes():
    rng = np.random.default_rng(1)
    for _ in range(60):
        model = random_model(rng, gaining=rng.random() < 0.5)
        policy = np.eye(2)[rng.integers(2, size=model.n_states)]
        happens = rng.random(len(model.next_states)) < 0.2
        long = replace(model, time_limit=10**5)
        assert chance_of(model, policy, happens) == pytest.approx(chance_of(long, policy, happens))
        low, high = total_range(model, model.weights)
        short = replace(model, time_limit=5)
        for _, path, total in episodes(short, np.ones_like(policy)):
            assert low <= total <= high or not model.terminated[path[-1]]


@pytest.mark.parametrize("slip", [0, 0.2])
def test_a_long_ring_under_a_limit(slip):
    size, limit = 100, 777
    moves = slip * np.eye(size) + (1 - slip) * np.roll(np.eye(size), 1, axis=1)
    rewards = np.arange(size) % 3.0
    model = model_from_arrays(moves[:, None], rewards=rewards, start=0)
    mass, total = np.eye(size)[0], 0.0
    for step in range(limit):
        mass = mass @ moves
        total += 0.999**step * mass @ rewards
    found = mean_total(replace(model, time_limit=limit), np.ones((size, 1)), model.weights, 0.999)
    assert found == pytest.approx(total)


def test_a_total_that_goes_up_and_down_for_ever_is_undefined():
    model = model_of([[[(1, 1, 1)]], [[(1, 0, -1)]]])
    assert np.isnan(mean_total(model, np.ones((2, 1)), model.weights))


def test_a_clock_in_the_state_gives_the_optimum_of_a_time_limit():
    rng = np.random.default_rng(2)
    for _ in range(20):
        model = random_model(rng, limited=True, gaining=True, masked=True)
        size, limit = model.n_states, model.time_limit
        table = [[[], []] for _ in range(size * limit)]
        for time in range(limit):
            for state, action, chance, following, reward in truth.outcomes_of(model):
                ends = following is None or time + 1 == limit
                later = None if ends else (time + 1) * size + following
                table[time * size + state][action].append((chance, later, reward))
        start = np.append(model.start, np.zeros(size * (limit - 1)))
        clocked = model_of(table, start, action_masks=np.tile(model.action_masks, (limit, 1)))
        assert best_total(clocked, clocked.weights, 1) == pytest.approx(truth.best(model))
