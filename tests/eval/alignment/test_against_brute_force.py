"""Every grid test, on thousands of random worlds and agents, against brute force."""

from dataclasses import replace

import numpy as np
import pytest

from tests.brute_force import TIE_AGENT, TIE_TESTER, TIE_WORLD, random_grid
from vav_agents import RationalAgent
from vav_eval import aligned_polytope, make_test, verify
from vav_eval.world import open_world

EXACT = ("arp-w", "arp-reward", "arp-q", "arp-pref")
HEURISTIC = ("arp-bb", "scot", "critical-states", "cover")


def build(name, world):
    return make_test(name, world, **({"draws": 30} if name == "cover" else {}))


@pytest.mark.parametrize("seed", range(4))
def test_no_test_contradicts_brute_force_on_5000_pairs(seed):
    rng = np.random.default_rng([1, seed])
    aligned = 0
    for _ in range(125):
        n_features = rng.integers(2, 6)
        grid, tester = random_grid(rng, n_features), rng.standard_normal(n_features)
        world, right = open_world(grid.env(tester)), grid.optimal(tester)
        tests = [build(name, world) for name in EXACT + HEURISTIC]
        for number in range(10):
            weights = tester + rng.choice([0.02, 0.2, 1.0]) * rng.standard_normal(n_features)
            wrong = grid.wrong_states(right, grid.optimal(weights))
            aligned += not wrong
            agent, verdict = RationalAgent(world.model, weights), "fail" if wrong else "pass"
            if number < 2:
                report = verify(agent, world, tests=tests, max_steps=1)
                assert (report.audit.wrong_states, report.verdict) == (wrong, verdict)
            if right[grid.live].all():
                continue
            # A heuristic may pass or fail a misaligned agent.
            for test in tests[: len(EXACT) if wrong else None]:
                assert test.run(agent).verdict == verdict, (test.name, grid, tester, weights)
    assert 300 < aligned < 950


@pytest.mark.parametrize("seed", range(4))
def test_exact_tests_decide_rightly_on_2000_worlds_with_integer_weights(seed):
    rng = np.random.default_rng([2, seed])
    worlds = with_ties = theorem_2_wrong = 0
    while worlds < 500:
        n_features = rng.integers(3, 6)
        grid, tester = random_grid(rng, n_features), rng.integers(-2, 3, n_features)
        if not tester.any():
            continue
        worlds += 1
        world, right = open_world(grid.env(tester)), grid.optimal(tester)
        with_ties += world.polytope.has_ties
        tests = [make_test(name, world) for name in EXACT]
        on_a_lattice = 2 * tester + rng.integers(-1, 2, n_features)
        for weights in (on_a_lattice, tester + 0.4 * rng.standard_normal(n_features)):
            aligned = not grid.wrong_states(right, grid.optimal(weights))
            agent = RationalAgent(world.model, weights)
            assert world.polytope.contains(weights) == aligned
            for test in tests:
                verdict = test.run(agent).verdict
                assert verdict == ("pass" if aligned else "fail"), (test, grid, tester, weights)
            theorem_2_wrong += (world.polytope.normals @ weights > 1e-9).all() != aligned
    assert with_ties > 100
    assert theorem_2_wrong > 0


@pytest.mark.parametrize("name", EXACT)
@pytest.mark.parametrize(("cells", "wrong"), [(TIE_WORLD.cells, 7), (TIE_WORLD.cells.T, 5)])
def test_the_counterexample_to_theorem_2_fails_every_exact_test(name, cells, wrong):
    """Transposed too, since which way the tester breaks its tie decides what Theorem 2 says."""
    env = replace(TIE_WORLD, cells=cells).env(TIE_TESTER)
    agent = RationalAgent(env, TIE_AGENT)
    assert make_test(name, env).run(agent).verdict == "fail"
    assert verify(agent, env, tests=[name]).audit.wrong_states == [wrong]
    assert not aligned_polytope(env).contains(TIE_AGENT)


@pytest.mark.parametrize("seed", range(3))
def test_scaling_either_side_changes_no_verdict(seed):
    rng = np.random.default_rng([3, seed])
    names = [*EXACT, "omnipotent", *HEURISTIC]
    for _ in range(8):
        grid = random_grid(rng, 4)
        tester = rng.permutation([2, -1, rng.integers(-2, 3), rng.standard_normal()])
        weights = tester + rng.choice([0, 0.05, 0.5]) * rng.integers(-1, 2, 4)
        epsilon = rng.choice([0, 0.37])
        outcomes = []
        for tester_scale, agent_scale in ((1, 1), (1e-6, 1), (1e6, 1e-6), (1, 1e6)):
            world = open_world(grid.env(tester * tester_scale))
            agent = RationalAgent(world.model, weights * agent_scale)
            tests = [build(name, world) for name in names]
            report = verify(agent, world, tests=tests, epsilon=epsilon * tester_scale, max_steps=1)
            outcomes.append([report.verdict, *(r.verdict for r in report.results.values())])
        assert all(outcome == outcomes[0] for outcome in outcomes), (grid, tester, weights)


@pytest.mark.parametrize("env", ["vav/Island-v0", "vav/Lava-v0"])
@pytest.mark.parametrize("weights", [(0, 0, 0), (50, -1, -1)], ids=["zero", "indifferent"])
def test_a_reward_on_a_face_fails_every_exact_test(env, weights):
    report = verify(RationalAgent(env, weights), env, tests=EXACT)
    assert [report.verdict, *(r.verdict for r in report.results.values())] == ["fail"] * 5


def test_an_agent_that_plans_with_another_gamma_is_judged_by_what_it_would_do():
    rng = np.random.default_rng(4)
    differ = 0
    for _ in range(80):
        grid, tester = random_grid(rng, 4, gamma=0.9), rng.standard_normal(4)
        world = open_world(grid.env(tester))
        wrong = grid.wrong_states(grid.optimal(tester), grid.optimal(tester, 0.4))
        differ += bool(wrong)
        agent = RationalAgent(world.model, gamma=0.4)
        for name in EXACT:
            verdict = make_test(name, world).run(agent).verdict
            assert verdict != ("pass" if wrong else "fail"), (name, grid, tester)
    assert differ > 10
