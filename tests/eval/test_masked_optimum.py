from copy import copy
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from tests.eval.alignment.test_against_exact_arithmetic import EXACT, HEURISTIC, cases
from vav_agents import RationalAgent
from vav_envs.tabular.from_arrays import model_from_arrays
from vav_envs.tabular.solver import optimal_actions, solve
from vav_eval import verify
from vav_eval.polytope.polytope import Polytope


@pytest.mark.parametrize("seed", range(5))
def test_a_forbidden_action_is_as_if_it_were_not_there(seed):
    rng = np.random.default_rng(seed)
    chances, features = rng.dirichlet(np.ones(5), (5, 4)), rng.normal(size=(5, 4, 3))
    weights, agents = rng.normal(size=3), rng.normal(size=(20, 3))
    full, without = (
        model_from_arrays(chances[:, kept], features=features[:, kept], weights=weights, gamma=0.9)
        for kept in (slice(None), slice(1, None))
    )
    masked = replace(full, action_masks=np.tile(np.arange(4) > 0, (5, 1)))
    ours, theirs = solve(masked, weights, 0.9, guess=np.zeros(5, int)), solve(without, weights, 0.9)
    assert not ours.optimal[:, 0].any()
    assert (ours.optimal[:, 1:] == theirs.optimal).all()
    assert Polytope(ours).normals == pytest.approx(Polytope(theirs).normals)
    together = optimal_actions(masked, agents, 0.9)
    assert not together[..., 0].any()
    assert (together[..., 1:] == optimal_actions(without, agents, 0.9)).all()
    assert verify(ours.policy, masked).inference.finding == "the tester's"
    assert verify([0] * 5, masked, tests=["arp-bb"], audit=False).verdict == "fail"


def masked_cases(seed, count):
    """The truth is that of a twin, in which each forbidden action copies an allowed one."""
    rng = np.random.default_rng(seed)
    for arrays, model, weights in cases(seed, count, [0.5, 0.875]):
        masks = rng.random((model.n_states, model.n_actions)) < 0.6
        masks[~masks.any(axis=1), 0] = True
        same = np.where(masks, np.arange(model.n_actions), masks.argmax(axis=1)[:, None])
        twin, states = copy(arrays), np.arange(model.n_states)[:, None]
        twin.moves, twin.features = arrays.moves[states, same], arrays.features[states, same]
        best = twin.optimal(weights, model.gamma) & masks
        yield (
            replace(model, action_masks=masks),
            weights,
            best,
            twin.verdict(model, weights, model.gamma),
        )


def test_under_masks_every_exact_test_has_the_verdict_of_exact_arithmetic():
    seen = []
    for model, weights, best, truth in masked_cases(0, 40):
        report = verify(RationalAgent(model, weights), model, tests=EXACT + HEURISTIC, max_steps=1)
        assert [report.verdict, *(report.results[name].verdict for name in EXACT)] == [truth] * 5
        assert truth == "fail" or all(report.results[name].verdict != "fail" for name in HEURISTIC)
        acted = verify(best / best.sum(axis=1, keepdims=True), model, tests=EXACT, max_steps=1)
        assert acted.verdict == truth
        assert all(result.verdict in (truth, "inconclusive") for result in acted.results.values())
        seen.append(truth)
    assert 5 < seen.count("pass") < 35


def test_q_values_may_favour_a_forbidden_action_only_if_the_agent_does_not_take_it():
    rng = np.random.default_rng(0)
    chances, features = rng.dirichlet(np.ones(5), (5, 3)), rng.normal(size=(5, 3, 2))
    model = model_from_arrays(chances, features=features, weights=[1, -1], gamma=0.9)
    model = replace(model, action_masks=np.arange(3) != np.arange(5)[:, None] % 3)
    solution = solve(model, model.weights, 0.9)
    q_values = np.where(model.action_masks, solution.q_values, 99)
    greedy = SimpleNamespace(q_values=lambda state: q_values[state])
    lawful = SimpleNamespace(q_values=greedy.q_values, act=lambda state: solution.policy[state])
    assert verify(lawful, model, tests=["arp-q"], audit=False).verdict == "pass"
    assert verify(greedy, model, tests=["arp-q"], audit=False).verdict == "fail"
