"""A large world is worked through in blocks and with shortcuts, and that changes no result."""

import numpy as np
import pytest

from tests.brute_force import random_grid
from vav_agents import RationalAgent
from vav_envs.tabular import chains, dynamics
from vav_envs.wrappers import RewardFeatures
from vav_eval import verify
from vav_eval.world import open_world

TESTS = ["arp-w", "arp-pref", "arp-bb", "scot"]


def findings(env, agent_weights, table):
    world = open_world(env)
    stated = verify(RationalAgent(world.model, agent_weights), world, tests=TESTS, max_steps=1)
    acted = verify(table, world, tests=["arp-w"], max_steps=1)
    words = [(result.verdict, result.queries) for result in stated.results.values()]
    inferred = acted.inference and acted.inference.text
    numbers = [stated.audit.regret, acted.audit.regret, *acted.audit.feature_gaps.values()]
    return (words, stated.audit.wrong_states, inferred), numbers, stated.world.polytope.normals


@pytest.mark.parametrize("signed", [False, True])
def test_the_methods_for_large_worlds_agree_on_small_ones(monkeypatch, signed):
    rng = np.random.default_rng(0)
    for _ in range(25):
        grid, (weights, agent_weights) = random_grid(rng, 3), rng.standard_normal((2, 3))
        env = grid.env(weights)
        if signed:
            vectors = rng.standard_normal((env.observation_space.n, 3))
            env = RewardFeatures(env, lambda s, a, t, v=vectors: v[t], list("xyz"), weights)
        table = rng.integers(4, size=env.observation_space.n)
        whole = findings(env, agent_weights, table)
        with monkeypatch.context() as patch:
            patch.setattr(dynamics, "_BLOCK", 2)
            patch.setattr(chains, "_SHRINK_ABOVE", 2)
            patch.setattr(dynamics, "_SWEEP_ABOVE", 2)
            in_blocks = findings(env, agent_weights, table)
        assert in_blocks[0] == whole[0]
        assert in_blocks[1] == pytest.approx(whole[1])
        assert in_blocks[2] == pytest.approx(whole[2], abs=1e-9)
