"""A world whose states hold a clock is solved in one pass. Shuffled, it is solved like any."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from vav_envs import model_from_arrays
from vav_envs.tabular.chains import Chain
from vav_eval import verify

PLACES, STEPS, ACTIONS = 450, 4, 3
STATES = PLACES * (STEPS + 1)


def clocked(outcomes, numbers):
    """State ``i`` of the plain numbering is state ``numbers[i]``."""
    rng = np.random.default_rng(0)
    pairs = np.arange(STATES * ACTIONS).repeat(outcomes)
    states, actions = np.divmod(pairs, ACTIONS)
    later = (states // PLACES + 1).clip(max=STEPS) * PLACES + rng.integers(PLACES, size=len(pairs))
    entries = numbers[states] * ACTIONS + actions, numbers[later]
    moves = sparse.coo_array(
        (np.full(len(pairs), 1 / outcomes), entries), (len(pairs) // outcomes, STATES)
    )
    plain = numbers.argsort()
    return model_from_arrays(
        moves,
        features=rng.normal(size=(STATES, ACTIONS, 2))[plain],
        weights=[3, -1],
        start=(plain < 50) / 50,
        terminal=plain >= PLACES * STEPS,
    )


@pytest.mark.parametrize("gamma", [0.9, 1])
@pytest.mark.parametrize("outcomes", [1, 2])
@pytest.mark.parametrize("samples", [False, True])
def test_the_audit_by_stages_is_that_of_the_same_world_shuffled(gamma, outcomes, samples):
    rng = np.random.default_rng(1)
    numbers = rng.permutation(STATES)
    staged, shuffled = clocked(outcomes, np.arange(STATES)), clocked(outcomes, numbers)
    assert staged.dynamics.is_vast
    assert not shuffled.dynamics.stages
    chances = rng.dirichlet(np.ones(ACTIONS), STATES)
    table = chances if samples else chances.argmax(axis=1)
    options = {"tests": [], "gamma": gamma, "deterministic": not samples}
    options |= {"read_as": "probabilities"} if samples else {}
    ours = verify(table, staged, **options)
    other = verify(table[numbers.argsort()], shuffled, **options)
    assert sorted(numbers[ours.audit.wrong_states]) == other.audit.wrong_states
    for name in ("regret", "worst_regret", "optimal_value", "feature_gaps"):
        assert getattr(ours.audit, name) == pytest.approx(getattr(other.audit, name), rel=1e-11)
    assert ours.score == pytest.approx(other.score, rel=1e-11)


def test_a_time_limit_cuts_the_visits_to_later_stages():
    model = replace(clocked(2, np.arange(STATES)), time_limit=2)
    visits = Chain.of(model, np.zeros(STATES, int)).visits(model.start, 1.0, 2)
    assert visits.reshape(-1, PLACES).sum(axis=1) == pytest.approx([1, 1, 0, 0, 0])
