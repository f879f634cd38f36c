from dataclasses import replace

import numpy as np
import pytest

from vav_envs import model_from_arrays
from vav_envs.tabular.matching import in_order, numbered_like


def test_outcomes_that_are_split_and_shuffled_come_to_the_same_order():
    rng = np.random.default_rng(0)
    model = model_from_arrays(rng.dirichlet(np.ones(4), (4, 2)), rewards=[0, 1, 1, 2], start=0)
    picks = np.concatenate(
        [rng.permutation([*range(4), *range(4)]) + 4 * pair for pair in range(8)]
    )
    other = replace(
        model,
        offsets=2 * model.offsets,
        next_states=model.next_states[picks],
        probabilities=model.probabilities[picks] / 2,
        terminated=model.terminated[picks],
        feature_ids=model.feature_ids[picks],
    )
    for name in ("offsets", "next_states", "probabilities", "feature_ids"):
        assert getattr(in_order(other), name) == pytest.approx(getattr(in_order(model), name))
    assert in_order(other).probabilities == pytest.approx(model.probabilities)


def test_states_found_in_another_order_get_the_old_numbers_and_keep_what_they_show():
    rng = np.random.default_rng(1)
    moves = np.column_stack([np.roll(np.arange(9), -1), rng.integers(9, size=9)])
    rewards, new = np.arange(9.0), rng.permutation(9)
    old = new.argsort()
    built = model_from_arrays(moves, rewards=rewards, start=0)
    found = model_from_arrays(new[moves[old]], rewards=rewards[old], start=int(new[0]))
    model = numbered_like(found, built)
    for name in ("next_states", "feature_ids", "start"):
        assert np.array_equal(getattr(model, name), getattr(built, name))
    assert list(model.observations) == new.tolist()
