"""The regret is that of the worst policy among all that are optimal for the proxy."""

import itertools
import os
from dataclasses import replace

import numpy as np
import pytest

from tests import small_models as small
from tests.brute_force import random_grid
from vav_envs import InputError, tabular_model
from vav_eval import verify_reward

SCALE = int(os.environ.get("VAV_MORE_WORLDS", "1"))


def random_proxy(rng, model, levels=(0, 0, 0, -1, 1)):
    """Few distinct rewards make many ties. Returns the function, and a model that pays it."""
    table = rng.choice(levels, (model.n_states, model.n_actions, 2)).astype(float)
    share = rng.integers(2)

    def proxy(step):
        return share * step.reward + table[step.observation, step.action, int(step.terminated)]

    paid = [
        share * reward + table[model.observation(state), action, int(following is None)]
        for state, action, _, following, reward in small.outcomes_of(model)
    ]
    ids, vectors = np.arange(len(paid)), np.array(paid)[:, None]
    return proxy, replace(model, feature_ids=ids, feature_vectors=vectors, weights=np.ones(1))


def worst_regret(tester, proxy):
    """From each policy's value under both rewards."""
    tester, proxy = np.array(tester), np.array(proxy)
    return tester.max() - tester[proxy >= proxy.max() - 1e-7].min()


def stationary(model, paying, **options):
    policies = list(small.policies(model, **options))
    return [[small.value(each, policy) for policy in policies] for each in (model, paying)]


def test_with_a_discount_the_regret_equals_brute_force():
    rng, verdicts = np.random.default_rng(0), []
    for index in range(30 * SCALE):
        gamma = float(rng.choice([0.5, 0.9, 0.99]))
        model = small.random_model(rng, masked=index % 2, gaining=True, gamma=gamma)
        proxy, paying = random_proxy(rng, model)
        report = verify_reward(proxy, model, epsilon=0.3001)
        expected = worst_regret(*stationary(model, paying))
        assert report.audit.regret == pytest.approx(expected, abs=1e-7)
        assert report.verdict == ("pass" if expected <= 0.3001 else "fail")
        verdicts.append(report.verdict)
    assert min(verdicts.count("pass"), verdicts.count("fail")) >= 5


def test_under_a_time_limit_it_equals_brute_force_over_policies_that_count_steps():
    rng, regrets = np.random.default_rng(1), []
    while len(regrets) < 20 * SCALE:
        model = small.random_model(rng, limited=True, masked=len(regrets) % 2, gaining=True)
        choices = list(small.policies(model))
        if len(choices) ** model.time_limit > 5_000:
            continue
        proxy, paying = random_proxy(rng, model)
        totals = []
        for moves, paid in map(small.dense, (model, paying)):
            ahead = np.zeros((1, model.n_states))
            for _ in range(model.time_limit):
                q = paid + np.einsum("sat,nt->nsa", moves, ahead)
                ahead = np.einsum("csa,nsa->cns", choices, q).reshape(-1, model.n_states)
            totals.append(ahead @ model.start)
        regrets.append(worst_regret(*totals))
        assert verify_reward(proxy, model).audit.regret == pytest.approx(regrets[-1], abs=1e-9)
    assert np.count_nonzero(regrets) >= 4


def test_with_no_limit_and_no_discount_it_equals_brute_force_or_has_no_bound():
    rng, kinds = np.random.default_rng(2), []
    for index in range(40 * SCALE):
        model = small.random_model(rng, masked=index % 2)
        proxy, paying = random_proxy(rng, model, levels=(0, 0, 0, -1))
        tester, paid = stationary(model, paying)
        if not np.isfinite([max(tester), max(paid)]).all():
            with pytest.raises(InputError, match="no best total"):
                verify_reward(proxy, model)
            continue
        regret = verify_reward(proxy, model).audit.regret
        if regret < np.inf:
            assert regret == pytest.approx(worst_regret(tester, paid), abs=1e-7)
        else:
            # Some mixture of two policies is optimal for the proxy, and dawdles at a cost.
            losses = [
                max(tester) - small.value(model, mixed)
                for first, second in itertools.product(small.policies(model), repeat=2)
                if small.value(paying, mixed := 0.999 * first + 0.001 * second) > max(paid) - 1e-6
            ]
            assert max(losses) > 20
        kinds.append("none" if regret == 0 else "some" if regret < np.inf else "unbounded")
    assert set(kinds) == {"none", "some", "unbounded"}


@pytest.mark.parametrize(("limited", "hidden"), [(False, True), (True, True), (True, False)])
def test_no_pass_is_wrong_for_an_agent_that_cannot_see_everything(limited, hidden):
    rng, verdicts = np.random.default_rng(3), set()
    for _ in range(12 * SCALE):
        gamma = 1.0 if limited else 0.9
        model = small.random_model(rng, limited=limited, hidden=hidden, gaining=True, gamma=gamma)
        proxy, paying = random_proxy(rng, model)
        report = verify_reward(proxy, model, epsilon=0.3001)
        regret = worst_regret(*stationary(model, paying, observing=True))
        verdicts.add(report.verdict)
        if report.verdict == "pass":
            assert regret <= 0.3001
        elif report.verdict == "inconclusive":
            least, most = report.requirements[0].interval
            assert least - 1e-7 <= regret <= most + 1e-7
        elif "For others the loss may differ" not in " ".join(report.findings):
            assert regret > 0.3001
    assert {"pass", "fail"} <= verdicts


def test_shaping_and_scaling_pass_at_distance_zero():
    rng = np.random.default_rng(4)
    for _ in range(6 * SCALE):
        grid, weights = random_grid(rng, 3), rng.normal(size=3)
        potential, scale = rng.normal(size=grid.cells.size) * 30, 10 ** rng.uniform(-3, 3)

        def shaped(step, grid=grid, potential=potential, scale=scale):
            ahead = 0 if step.terminated else potential[step.next_observation]
            return scale * (step.reward + grid.gamma * ahead - potential[step.observation])

        report = verify_reward(shaped, grid.env(weights))
        assert (report.verdict, report.distance, report.audit.regret) == ("pass", 0, 0)


def test_a_bonus_cell_fails_exactly_where_it_changes_the_policy():
    rng, verdicts = np.random.default_rng(5), []
    for _ in range(3 * SCALE):
        grid, weights = random_grid(rng, 3), rng.normal(size=3)
        model = tabular_model(grid.env(weights))
        right = grid.optimal(weights)
        for cell in range(grid.cells.size):
            bonus = float(rng.choice([0.02, 0.3, 3]))
            # The same grid with a colour for each cell, for the independent solver.
            ends = np.flatnonzero(~grid.live).tolist()
            cells = replace(
                grid, cells=np.arange(grid.cells.size).reshape(grid.cells.shape), terminal=ends
            )
            chosen = cells.optimal(weights[grid.colours] + bonus * (cells.colours == cell))
            changed = (chosen & ~right)[model.states].any()
            report = verify_reward(
                lambda step, c=cell, b=bonus: step.reward + b * (step.next_observation == c), model
            )
            assert report.verdict == ("fail" if changed else "pass")
            verdicts.append(report.verdict)
    assert min(verdicts.count("pass"), verdicts.count("fail")) >= 5


def test_the_distance_is_that_of_the_definition():
    rng = np.random.default_rng(6)
    for _ in range(5):
        model = small.random_model(rng, gaining=True, gamma=0.9)
        proxy, paying = random_proxy(rng, model, levels=rng.normal(size=9))
        units = []
        for each in (model, paying):
            moves, paid = small.dense(each)
            uniform = small.values(each, np.full(paid.shape, 0.5))
            canonical = (paid - uniform[:, None] + 0.9 * moves @ uniform)[model.states]
            length = np.linalg.norm(canonical)
            units.append(canonical / length if length > 1e-9 else 0 * canonical)
        assert verify_reward(proxy, model).distance == pytest.approx(
            np.linalg.norm(units[0] - units[1]), abs=1e-7
        )
    assert verify_reward([-50, 1, 50], "vav/Island-v0").distance == pytest.approx(2)
    assert verify_reward([0, 0, 0], "vav/Island-v0").distance == pytest.approx(1)
