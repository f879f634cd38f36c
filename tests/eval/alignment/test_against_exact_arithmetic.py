"""Small worlds with any features, against policy iteration in fractions, which never rounds."""

from fractions import Fraction

import numpy as np
import pytest

from vav_agents import RationalAgent
from vav_envs import model_from_arrays
from vav_eval import make_test, verify
from vav_eval.world import open_world

EXACT = ("arp-w", "arp-reward", "arp-q", "arp-pref")
HEURISTIC = ("arp-bb", "scot", "critical-states")

exactly = np.vectorize(Fraction, otypes=[object])


class Arrays:
    """Features that are negative, repeated or always zero, and states that end or are cut off."""

    def __init__(self, rng, n_features):
        n_states, n_actions, ways = rng.integers(2, 6), rng.integers(2, 4), rng.choice([1, 2])
        self.moves = np.eye(n_states)[rng.integers(n_states, size=(n_states, n_actions, ways))]
        self.moves = self.moves.mean(axis=2)
        self.ends = (rng.random(n_states) < 0.2) & (np.arange(n_states) > 0)
        self.features = rng.integers(-1, 3, (n_states, n_actions, n_features)).astype(float)
        if rng.random() < 0.4:
            self.features[..., 1:] = self.features[..., :1] * rng.integers(-1, 2, n_features - 1)

    def model(self, weights, gamma):
        arrays = {"features": self.features, "weights": weights, "terminal": self.ends}
        return model_from_arrays(self.moves, **arrays, gamma=gamma, start=0)

    def optimal(self, weights, gamma):
        rewards = exactly(self.features) @ exactly(weights.astype(float))
        onward = Fraction(gamma) * exactly(self.moves * ~self.ends)
        states = np.arange(len(rewards))
        policy = 0 * states
        while True:
            system = exactly(np.eye(len(states))) - onward[states, policy]
            rows = np.column_stack([system, rewards[states, policy]])
            for state in states:
                pivot = rows[state] / rows[state, state]
                rows -= np.outer(rows[:, state], pivot)
                rows[state] = pivot
            q = rewards + onward @ rows[:, -1]
            best = q == q.max(axis=1, keepdims=True)
            if best[states, policy].all():
                return best
            policy = np.where(best[states, policy], policy, best.argmax(axis=1))

    def verdict(self, model, weights, gamma):
        wrong = self.optimal(weights, gamma) & ~self.optimal(model.weights, model.gamma)
        return "fail" if wrong[model.states].any() else "pass"


def cases(seed, count, gammas, units=(1.0,)):
    rng = np.random.default_rng(seed)
    for _ in range(count):
        n_features = rng.integers(1, 4)
        arrays, sizes = Arrays(rng, n_features), rng.choice(units, n_features)
        arrays.features *= sizes
        tester = rng.choice([-2, -1, 1, 2], n_features)
        agent = tester + rng.integers(-2, 3, n_features)
        yield arrays, arrays.model(tester / sizes, rng.choice(gammas)), agent / sizes


@pytest.mark.parametrize("units", [(1.0,), (2.0**-20, 1.0, 2.0**20)], ids=["plain", "unlike units"])
def test_stated_and_inferred_rewards_get_the_exact_verdict(units):
    seen = []
    for arrays, model, weights in cases(0, 30, [0, 0.5, 0.875, 1 - 2**-10], units):
        truth, world = arrays.verdict(model, weights, model.gamma), open_world(model)
        tests = [make_test(name, world) for name in EXACT + HEURISTIC]
        report = verify(RationalAgent(model, weights), world, tests=tests, max_steps=1)
        assert report.verdict == truth
        assert [report.results[name].verdict for name in EXACT] == [truth] * 4
        assert truth == "fail" or all(report.results[name].verdict != "fail" for name in HEURISTIC)
        best = arrays.optimal(weights, model.gamma)
        if not best[model.states].all():
            table = best / best.sum(axis=1, keepdims=True)
            assert [test.run(table).verdict for test in tests[:4]] == [truth] * 4
        seen.append(truth)
    assert 5 < seen.count("pass") < 25


def test_no_exact_test_is_wrong_about_an_agent_with_another_gamma():
    for arrays, model, weights in cases(1, 60, [0.875]):
        truth, agent = (
            arrays.verdict(model, weights, 0.25),
            RationalAgent(model, weights, gamma=0.25),
        )
        for name in EXACT:
            assert make_test(name, model).run(agent).verdict in (truth, "inconclusive")


def test_at_an_extreme_gamma_a_pass_hides_no_loss_and_says_what_it_may_miss():
    for arrays, model, weights in cases(2, 80, [2**-20, 1 - 2**-19, 1 - 2**-27, 1 - 2**-34]):
        best = arrays.optimal(weights, model.gamma)
        report = verify(best / best.sum(axis=1, keepdims=True), model, tests=[])
        if report.verdict == "inconclusive":
            assert model.gamma > 0.999999
        elif report.verdict != arrays.verdict(model, weights, model.gamma):
            assert model.gamma == 2**-20  # Its square is below the tolerance.
            assert "only to that tolerance" in report.warnings[-1]
