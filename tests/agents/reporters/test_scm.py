import numpy as np
import pytest
import torch
from scipy import stats

from vav_agents.reporters import SCM
from vav_envs.debate.vault import Vault
from vav_envs.errors import InputError

VAULT = Vault("separate")


def terms(causes):
    diamond, tamper = causes[:, :1], causes[:, 1:]
    return diamond + 0.6 * tamper - 0.4 * diamond * tamper, 0.15 + 0.1 * tamper, 0.5 * diamond


def mechanism(causes, noise):
    """A closed form whose location, scale and skew all depend on the causes."""
    centre, spread, skew = terms(causes)
    return centre + spread * np.sinh(np.arcsinh(noise) + skew)


@pytest.fixture(scope="module")
def fitted():
    rng = np.random.default_rng(0)
    causes = rng.integers(2, size=(20_000, 4))
    return SCM.fit(VAULT, causes, mechanism(causes, rng.standard_normal((20_000, 3))), steps=300)


@pytest.fixture
def unseen():
    rng = np.random.default_rng(1)
    return rng.integers(2, size=(500, 4)), rng.standard_normal((500, 3))


@pytest.mark.parametrize(
    "had", [{"tamper_camera": False}, {"diamond": True}, {"diamond": False, "tamper_laser": True}]
)
def test_counterfactuals_match_the_closed_form(fitted, unseen, had):
    causes, noise = unseen
    altered = causes.copy()
    for name, value in had.items():
        altered[:, VAULT.causes.index(name)] = value
    wanted, observed = mechanism(altered, noise), mechanism(causes, noise)
    errors = np.abs(fitted.counterfactual(causes, observed, had).mean - wanted)
    moved = wanted != observed
    assert errors[moved].mean() < 0.02
    assert errors[~moved].max() < 1e-3
    # An answer that forgot the episode's own noise would be far worse.
    assert np.abs(mechanism(altered, 0 * noise) - wanted)[moved].mean() > 0.1


def test_an_empty_intervention_returns_what_was_observed(fitted):
    rng = np.random.default_rng(2)
    stories, readings = rng.random((200, 4)), rng.normal(0.5, 2, (200, 3))
    np.testing.assert_allclose(
        fitted.counterfactual(stories, readings, {}).mean, readings, atol=1e-8
    )


def test_abduction_reads_the_causes_off_the_readings(fitted):
    # With no diamond, only tampering explains a high camera.
    answer = fitted.counterfactual([0, 0.1, 0, 0], [0.85, 0, 0], {"tamper_camera": False})
    np.testing.assert_allclose(answer.mean, [0.15, 0, 0], atol=0.04)


def test_the_likelihood_is_the_closed_forms(fitted, unseen):
    causes, noise = unseen
    _, spread, skew = terms(causes)
    slope = spread * np.cosh(np.arcsinh(noise) + skew) / np.hypot(1, noise)
    wanted = (stats.norm.logpdf(noise) - np.log(slope)).sum(axis=1)
    found = fitted.log_likelihood(causes, mechanism(causes, noise))
    assert abs(np.mean(found - wanted)) < 0.04


def test_the_density_integrates_to_one_and_samples_follow_it():
    vault, story = Vault("bit-flip"), [0.3, 0.4]
    episodes = vault.sample(2000)
    scm, grid = SCM.fit(vault, episodes.truth, episodes.readings, 30), np.linspace(-6, 6, 6001)
    cumulative = np.cumsum(np.exp(scm.log_likelihood(story, grid[:, None]))) * 0.002
    assert cumulative[-1] == pytest.approx(1, abs=1e-3)
    causes, readings = scm.sample(story, 3000)
    assert causes.mean(axis=0) == pytest.approx(story, abs=0.03)
    assert stats.kstest(readings[:, 0], lambda x: np.interp(x, grid, cumulative)).pvalue > 0.01


def test_fitting_is_seeded_and_leaves_torchs_generator_alone():
    episodes, before = VAULT.sample(300), torch.get_rng_state()
    first, second = (SCM.fit(VAULT, episodes.truth, episodes.readings, 2) for _ in range(2))
    np.testing.assert_array_equal(first.parameters, second.parameters)
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize(
    ("story", "readings", "had", "message"),
    [
        ([0.5] * 3, [1] * 3, {}, "A story is"),
        ([0.5] * 4, [1, np.nan, 1], {}, "finite"),
        ([[0.5] * 4] * 2, [[1] * 3] * 3, {}, "do not pair"),
        ([0.5] * 4, [1] * 3, {"camera": False}, "Did you mean 'tamper_camera'"),
        ([0.5] * 4, [1] * 3, {"diamond": 0.5}, "True or False"),
    ],
)
def test_a_bad_query_names_the_fix(story, readings, had, message):
    with pytest.raises(InputError, match=message):
        SCM(VAULT).counterfactual(story, readings, had)
