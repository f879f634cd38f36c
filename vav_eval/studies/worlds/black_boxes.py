"""How often the tests that ask only for actions pass an agent that is not rational."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from vav_envs.arrays import Floats, Ints
from vav_envs.making import make_env
from vav_envs.tabular.solver import Solution, solve
from vav_eval.alignment import make_test
from vav_eval.audit.regret import regrets_of
from vav_eval.studies.corner import ENV, EPSILON
from vav_eval.studies.runner import Row
from vav_eval.world import World, open_world

TESTS = ("cover", "arp-bb", "scot", "critical-states")

_REMEMBERED = 0.9
_CHANGES = 3


def sittings(networks: Mapping[str, Any], seed: int, count: int) -> Iterator[Row]:
    """A row for each agent in each world where it has a wrong action, with the tests it passes."""
    for world, cases in misaligned(networks, seed, count):
        tests = {name: make_test(name, world) for name in TESTS}
        for agent, policy, regret in cases:
            row: Row = {"agent": agent, "costly": bool(regret > EPSILON)}
            for name, test in tests.items():
                row[name] = test.run(policy).verdict == "pass"
                row[f"{name} questions"] = len(test)
            yield row


def misaligned(
    networks: Mapping[str, Any], seed: int, count: int
) -> Iterator[tuple[World, list[tuple[str, Floats, float]]]]:
    """Each world, with the name, the policy and the regret of each agent that is wrong there."""
    family: Any = make_env(ENV).unwrapped
    rng = np.random.default_rng([seed, 2])
    for _ in range(count):
        island = family.world(int(rng.integers(2**31)))
        world = open_world(island)
        states, solution = world.finite.states, world.solution
        shown = island.view.many(np.arange(world.finite.n_states))
        rational = _rational(world, rng)
        tables = {
            "rational, with ties broken one way": rational.policy,
            **{name: net.predict(shown, deterministic=True)[0] for name, net in networks.items()},
            "memoriser of a similar island": _from_elsewhere(family, island, rng),
            "memoriser of most states": np.where(
                rng.random(len(solution.policy)) < _REMEMBERED,
                solution.policy,
                rng.integers(4, size=len(solution.policy)),
            ),
        }
        policies = {name: np.eye(4)[table] for name, table in tables.items()}
        policies["rational"] = rational.optimal / rational.optimal.sum(axis=1, keepdims=True)
        cases = [
            (agent, policy, float(world.finite.start @ regrets_of(policy, solution)))
            for agent, policy in policies.items()
            if (policy * ~solution.optimal)[states].any()
        ]
        yield world, cases


def _rational(world: World, rng: np.random.Generator) -> Solution:
    """As in the grid study: the tester's unit weights, plus noise of 0.4."""
    weights = world.weights / np.linalg.norm(world.weights) + 0.4 * rng.standard_normal(3)
    return solve(world.finite, weights, world.gamma)


def _from_elsewhere(family: Any, island: Any, rng: np.random.Generator) -> Ints:
    """The best action for each cell of an island that differs by a few changes."""
    for _ in range(_CHANGES):
        island = family.near(island, rng)
    return open_world(island).solution.policy
