from dataclasses import replace

import numpy as np
import pytest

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
