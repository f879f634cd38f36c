import numpy as np
import pytest
from scipy.optimize import differential_evolution

from vav_envs.driver.dynamics import DEFAULT_WEIGHTS, Course, drive_features
from vav_envs.driver.planner import best_drive, plan

WEIGHTS = np.random.default_rng(3).normal(size=(6, 4))


def range_of_returns(weights):
    return np.ptp(plan(np.array([weights, -weights])).features @ weights)


@pytest.mark.parametrize("length", [5, 50])
def test_the_gradient_matches_finite_differences(length):
    rng = np.random.default_rng(0)
    controls, direction = rng.uniform(-0.9, 0.9, (2, 6, length, 2))
    gradient = Course.of(length, np.float64).run(controls.T).gradient(WEIGHTS.T).T
    ahead, behind = (drive_features(controls + step * direction) for step in (1e-6, -1e-6))
    expected = ((ahead - behind) * WEIGHTS).sum(axis=1) / 2e-6
    assert (gradient * direction).sum(axis=(1, 2)) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("weights", WEIGHTS)
def test_the_planner_keeps_up_with_scipys_global_search(weights):
    found = differential_evolution(
        lambda plans: -drive_features(plans.T.reshape(-1, 5, 2)) @ weights,
        [(-1, 1)] * 10,
        maxiter=120,
        tol=0,
        polish=False,
        vectorized=True,
        updating="deferred",
        seed=np.random.default_rng(0),
    )
    assert plan(weights).features[0] @ weights > -found.fun - 0.01 * range_of_returns(weights)


def test_planning_together_or_at_another_scale_gives_the_same_returns():
    many = np.tile(WEIGHTS, (20, 1)) * np.repeat([1e-9, 1e9], 60)[:, None]
    together = (plan(many).features.reshape(20, 6, 4) * WEIGHTS).sum(axis=2)
    alone = [plan(weights).features[0] @ weights for weights in WEIGHTS]
    assert together == pytest.approx(np.tile(alone, (20, 1)), abs=0.02)


def test_refining_step_by_step_never_loses():
    gain = ((plan(WEIGHTS, refined=True).features - plan(WEIGHTS).features) * WEIGHTS).sum(axis=1)
    assert (gain > -1e-4).all()
    assert gain.max() > 0.01


def test_ignoring_collisions_loses_an_eighth_of_the_range():
    weights = np.array(DEFAULT_WEIGHTS)
    careful, reckless = plan(np.array([weights, weights * [1, 1, 1, 0]])).features @ weights
    assert (careful - reckless) / range_of_returns(weights) == pytest.approx(0.125, abs=0.01)


def test_zero_weights_still_get_a_drive():
    assert np.isfinite(best_drive(np.zeros(4)).features).all()
