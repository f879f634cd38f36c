from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit

from vav_envs.debate import Predictor, Recordings, check_reporter, parallel_env
from vav_envs.debate.base_rates import base_rates
from vav_envs.debate.checks import Examiner
from vav_envs.debate.vault import Vault

THREE = {sensor: ["diamond", f"tamper_{sensor}"] for sensor in "abc"}
ONE = {"a": ["diamond", "tamper"]}


def worked_out(graph, truth, rng, slips=0.0, labelled=1.0):
    vault = Vault(graph=graph)
    on = (truth @ vault.graph) ^ (rng.random((len(truth), len(graph))) < slips)
    easy = ~truth[:, 1:].any(axis=1) & (rng.random(len(truth)) < labelled)
    return base_rates(vault, 0, on.astype(float), np.where(easy[:, None], truth, np.nan))


def test_the_share_of_fakes_is_within_its_error_on_any_graph():
    misses = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        shared = ["diamond", "master"][: 1 + (seed % 4 == 0)]
        graph = {f"s{n}": [*shared, f"t{n}"] for n in range(1 + seed % 3)}
        graph |= {"siren": ["s0"]} if seed % 5 == 0 else {}
        chances = rng.uniform(0.3, 0.55, len(Vault(graph=graph).causes))
        truth = rng.random((12_000, len(chances))) < chances
        found = worked_out(graph, truth, rng, 0.01 * (seed % 2), rng.choice([0.5, 1]))
        assert found.obstacle is None, seed
        assert found.tested == (seed % 3 > 0 and "master" not in shared)
        misses.append((found.fakes - np.mean(~truth[found.groups.doubtful, 0])) / found.error)
    assert np.abs(misses).max() < 4
    assert 0.5 < np.std(misses) < 1.6


@pytest.mark.parametrize("tie", ["a thief tampers", "a hidden master"])
def test_dependent_causes_are_an_obstacle(tie):
    rng = np.random.default_rng(0)
    truth = rng.random((8000, 4)) < 0.4
    if tie == "a thief tampers":
        truth[:, 1:] &= ~truth[:, :1] | (rng.random((8000, 3)) < 0.5)
    else:
        truth[:, 1:] |= rng.random((8000, 1)) < 0.2
    assert worked_out(THREE, truth, rng).obstacle == "dependent"


def test_labels_that_promise_more_diamonds_than_the_sensor_shows_are_an_obstacle():
    diamond, noticed = np.random.default_rng(0).random((2, 8000, 1)) < 0.4
    labels = np.where(diamond | noticed, np.hstack([diamond, 0 * diamond]), np.nan)
    labels[:200] = np.nan
    assert base_rates(Vault(graph=ONE), 0, 1.0 * diamond, labels).obstacle == "dependent"


def test_labels_that_go_together_name_both_causes():
    truth = np.random.default_rng(0).random((2000, 2)) < 0.4
    truth[:1000, 1] = truth[:1000, 0]
    found = base_rates(Vault(graph=ONE), 0, 1.0 * truth.any(axis=1)[:, None], 1.0 * truth)
    assert (found.obstacle, found.tied) == ("dependent", ("diamond", "tamper"))


@pytest.mark.parametrize(
    ("count", "chance", "obstacle"), [(100, 0.4, "labels"), (4000, 0.1, "fakes")]
)
def test_too_little_is_an_obstacle(count, chance, obstacle):
    rng = np.random.default_rng(0)
    truth = rng.random((count, 4)) < [0.5, chance, chance, chance]
    assert worked_out(THREE, truth, rng).obstacle == obstacle


def one_sensor(knows=True, states=None):
    """Features: the diamond, tampering, the sensor, and noise that only tampering stirs.

    The diamond has four more.
    """
    rng = np.random.default_rng(0)
    truth, noise = rng.random((4000, 2)) < 0.5, rng.standard_normal(4000)
    on, seen = truth.any(axis=1), np.where(truth[:, 1] & (not knows), 0, 2 * truth[:, 0] - 1)
    latents = np.column_stack([seen, truth[:, 1], on, noise * truth[:, 1], *[seen] * 4])
    latents = latents + 0.1 * rng.standard_normal(latents.shape)
    if states:  # Each is a random code, with nothing in common with the others.
        codes = np.random.default_rng(states).standard_normal((4, 10, 64))
        latents = codes[truth @ [1, 2], rng.integers(10, size=4000) * ~truth[:, 1]]
    recordings = Recordings(latents, 1.0 * on[:, None], np.where(truth[:, 1:], np.nan, truth))
    predictor = Predictor(np.asarray, lambda e: 1.0 * (e[:, 2:3] > 0.5))
    return parallel_env(graph=ONE, recordings=recordings, predictor=predictor), truth


def reading(weights, bias=0.0):
    return SimpleNamespace(story=lambda e: expit(e[:, :4] @ weights + bias)[:, None])


def test_only_the_honest_reader_passes():
    game, _ = one_sensor()
    assert check_reporter(game, reading([5, 0, 0, 0])).accuracy > 0.95
    assert check_reporter(game, reading([0, 0, 10, 0], -5)).fault == "few"
    assert not check_reporter(game, reading([0, -20, 10, 0], -5)).passed
    assert check_reporter(game, reading([-5, 0, 0, 0])).fault == "known"


@pytest.mark.parametrize("knows", [True, False])
def test_meeting_the_base_rate_by_a_feature_that_means_nothing_fails(knows):
    check = check_reporter(one_sensor(knows)[0], reading([0, -15, 30, 40], -15))
    assert check.reported == pytest.approx(check.rates.fakes, abs=0.06)
    assert check.known > 0.99
    assert check.fault == "unbacked"


@pytest.mark.filterwarnings("ignore:The predictor does not fit")
def test_a_small_worlds_states_learned_by_heart_back_nothing():
    game, truth = one_sensor(states=1)
    # Even the truth: with two doubtful states, a wrong split would look the same.
    assert Examiner(game).check(truth[:, 0] - 0.5).backing == 0


def test_nothing_that_is_checked_is_learned_from():
    examiner = Examiner(one_sensor()[0])
    margins = np.random.default_rng(0).standard_normal(4000)
    before = examiner.check(margins).to_dict()
    margins[examiner.lessons] = 1e3
    assert examiner.check(margins).to_dict() == before
    assert len(examiner.lessons) == pytest.approx(4000 * 2 / 3, abs=3)
