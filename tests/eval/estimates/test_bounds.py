import numpy as np
import pytest

from vav_eval.estimates.bounds import lower_bound, reaches, samples_to_exceed, upper_bound

ALPHA = 0.1


@pytest.mark.parametrize("chance", [0.5, 0.1, 0.005])
def test_bounds_hold_at_every_look_at_once(chance):
    rng, looks, trials = np.random.default_rng(0), (3, 12, 50, 200, 1000), 100
    too_high = too_low = 0
    for _ in range(trials):
        samples = (rng.random(looks[-1]) < chance).astype(float)
        too_high += any(lower_bound(samples[:n], 0, ALPHA) > chance for n in looks)
        too_low += any(upper_bound(samples[:n], 1, ALPHA) < chance for n in looks)
    assert max(too_high, too_low) <= ALPHA * trials


def test_constant_samples_give_nearly_the_best_bound_that_can_hold():
    # With a chance p of the floor, n clean samples are seen with probability (1 − p)^n.
    best = 0.025 ** (1 / 200)
    assert 1 - 1.2 * (1 - best) < lower_bound(np.ones(200), 0, 0.025) < best


def test_noisy_samples_give_a_bound_within_twice_the_normal_one():
    samples = np.random.default_rng(0).random(5000)
    width = samples.mean() - lower_bound(samples, 0, 0.025)
    assert 1 < width / (1.96 * samples.std() / np.sqrt(5000)) < 2


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_bounds_scale_with_the_returns(scale):
    samples = np.random.default_rng(0).random(50)
    assert lower_bound(scale * samples, -scale, ALPHA) == pytest.approx(
        scale * lower_bound(samples, -1, ALPHA)
    )


def test_the_quick_check_agrees_with_the_bound():
    samples = np.random.default_rng(0).random(50)
    bound = lower_bound(samples, -1, ALPHA)
    assert [reaches(samples, -1, bound + step, ALPHA) for step in (-1e-6, 1e-6)] == [True, False]


def test_the_forecast_of_samples_is_enough_and_not_much_more():
    needed = samples_to_exceed(np.ones(10), 0, 0.99, ALPHA)
    bounds = [lower_bound(np.ones(int(share * needed)), 0, ALPHA) for share in (0.85, 1.01)]
    assert bounds[0] < 0.99 < bounds[1]
    assert samples_to_exceed(np.ones(10), 0, 1.01, ALPHA) == np.inf
