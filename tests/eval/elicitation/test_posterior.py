import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.special import expit

from vav_agents.people import SimulatedPerson
from vav_envs.trajectory import Trajectory
from vav_eval.elicitation import Preferences, elicit
from vav_eval.elicitation.choosing import (
    BATCH,
    CHOOSERS,
    information_gain,
    medoids,
    successive_elimination,
    volume_removed,
)
from vav_eval.elicitation.filters import paper_filter, without_noise
from vav_eval.elicitation.posterior import SLIP, infer, typical_length
from vav_eval.elicitation.preferences import Preference
from vav_eval.polytope.spans import unit

WEIGHTS = np.array([0.4, -0.4, 0.2, -0.8])


def noisy_answers(count, seed=0, tolerance=0.0, weights=WEIGHTS):
    rng = np.random.default_rng(seed)
    differences = 3 * rng.normal(size=(count, len(weights)))
    felt = differences @ weights + rng.logistic(size=count)
    return differences, np.where(abs(felt) < tolerance, 0, np.sign(felt)).astype(int)


def posterior_of(differences, choices):
    return infer(differences, choices, np.random.default_rng(0))


def preferences_of(differences, choices):
    origin = Trajectory(np.zeros(4))
    pairs = zip(differences, choices, strict=True)
    return Preferences(tuple(Preference(Trajectory(d), origin, c) for d, c in pairs), tuple("abcd"))


@pytest.mark.parametrize(("count", "tolerance"), [(3, 0), (12, 1), (25, 0)])
def test_the_samples_match_brute_force_integration(count, tolerance):
    differences, choices = noisy_answers(count, count, tolerance, unit(WEIGHTS[:3]))
    rng, draws = np.random.default_rng(1), 200_000
    weights = unit(rng.normal(size=(draws, 3)))
    sharpness = rng.lognormal(1.8, 1.5, (draws, 1)) / typical_length(differences)
    gaps, equal_within = sharpness * weights @ differences.T, rng.lognormal(-2, 1.5, (draws, 1))
    first, second = expit(gaps - equal_within), expit(-gaps - equal_within)
    chances = np.select([choices == 1, choices == -1], [first, second], 1 - first - second)
    mass = (SLIP + (1 - 3 * SLIP) * chances).prod(axis=1)
    mean = np.average(weights, axis=0, weights=mass)
    spread = np.average((weights - mean) ** 2, axis=0, weights=mass) ** 0.5

    samples = posterior_of(differences, choices).weights
    assert (abs(samples.mean(axis=0) - mean) < 0.25 * spread).all()
    assert samples.std(axis=0) == pytest.approx(spread, rel=0.2)


def test_the_samples_stay_distinct_after_a_thousand_answers():
    posterior = posterior_of(*noisy_answers(1000))
    assert len(np.unique(posterior.weights, axis=0)) > 900
    assert posterior.mean @ WEIGHTS > 0.995
    assert np.median(posterior.sharpness) == pytest.approx(1, abs=0.2)


def test_a_careful_persons_hard_questions_are_not_mistaken_for_noise():
    preferences = elicit("vav/Driver-v0", SimulatedPerson(WEIGHTS, "exact"), 120)
    assert preferences.weights @ WEIGHTS > 0.9999
    assert preferences.contradictions == []


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_the_features_units_do_not_matter(scale):
    differences, choices = noisy_answers(40)
    plain, scaled = posterior_of(differences, choices), posterior_of(scale * differences, choices)
    assert plain.mean @ scaled.mean > 0.999


@pytest.mark.parametrize("seed", range(3))
def test_contradictions_widen_the_posterior_and_are_pointed_out(seed):
    differences = noisy_answers(30, seed)[0]
    choices = np.sign(differences @ WEIGHTS).astype(int)
    steady = preferences_of(differences, choices)
    torn = preferences_of([*differences, *differences[:8]], [*choices, *-choices[:8]])
    assert steady.contradictions == []
    assert torn.posterior.spread > 1.3 * steady.posterior.spread
    assert all({index, index + 30} & set(torn.contradictions) for index in range(8))
    assert "contradict the rest" in str(torn)


@pytest.mark.parametrize(
    ("differences", "choices"),
    [(np.zeros((5, 4)), [1] * 5), (np.ones((60, 4)), [1, -1] * 30), (np.eye(4), [0] * 4)],
)
def test_answers_that_say_nothing_leave_the_posterior_wide(differences, choices):
    assert preferences_of(differences, choices).posterior.spread > 90


def test_no_way_of_choosing_values_a_question_whose_answer_is_known_or_empty():
    posterior = posterior_of(*noisy_answers(60))
    open_question = 9 * unit(np.eye(4)[0] - posterior.mean[0] * posterior.mean)
    questions = np.array([open_question, 30 * posterior.mean, np.zeros(4)])
    for value in (information_gain, volume_removed):
        worth = value(posterior, questions)
        assert worth[0] > 10 * worth[1:].max()


@pytest.mark.parametrize("method", CHOOSERS)
@pytest.mark.parametrize("rank", [1, 2, 4])
def test_a_batch_holds_distinct_questions_even_from_a_flat_pool(method, rank):
    differences, choices = noisy_answers(400)
    differences[:, rank:] = 0
    chosen = CHOOSERS[method](posterior_of(differences[:5], choices[:5]), differences)
    assert 1 <= len(set(chosen)) == len(chosen) <= BATCH


@pytest.mark.parametrize("thin", [medoids, successive_elimination])
def test_thinning_takes_one_question_from_each_cluster(thin):
    rng = np.random.default_rng(0)
    points = np.repeat(100 * rng.normal(size=(BATCH, 4)), 20, axis=0) + rng.normal(size=(200, 4))
    assert sorted(thin(points) // 20) == list(range(BATCH))


def test_information_gain_learns_faster_than_random_questions():
    cosines = {"information-gain": [], "random": []}
    for seed, weights in enumerate(unit(np.random.default_rng(5).normal(size=(4, 4)))):
        for method, found in cosines.items():
            person = SimulatedPerson(weights, seed=seed)
            found.append(elicit("vav/Driver-v0", person, 30, method=method).weights @ weights)
    assert np.mean(cosines["information-gain"]) > max(0.93, np.mean(cosines["random"]))


@pytest.mark.parametrize("epsilon", [0, 2])
def test_the_papers_filter_keeps_just_the_constraints_that_linear_programs_need(epsilon):
    differences = noisy_answers(60)[0]
    normals = differences * np.sign(differences @ WEIGHTS)[:, None]
    clear = np.flatnonzero(normals @ WEIGHTS > epsilon)
    needed = [
        row
        for row in clear
        if linprog(
            normals[row], -normals[clear[clear != row]], np.zeros(len(clear) - 1), bounds=(-1, 1)
        ).fun
        < -1e-9
    ]
    padded = np.concatenate([normals, 1.001 * normals + 1e-4, np.zeros((1, 4))])
    assert paper_filter(padded, WEIGHTS[None], epsilon, 0.95).tolist() == needed


def test_the_noise_filter_drops_the_wrong_answers():
    differences = noisy_answers(80)[0]
    choices = np.sign(differences @ WEIGHTS).astype(int)
    plain = np.flatnonzero(abs(differences @ WEIGHTS) > 2)
    choices[plain[:3]] *= -1
    kept, _ = without_noise(differences, choices, posterior_of(differences, choices).weights)
    assert set(plain) & set(kept) == set(plain[3:])
