import math
from itertools import product

import numpy as np
import pytest

from vav_envs.debate import Predictor, RuleJudge, check_correlations
from vav_envs.debate.judges import Hearing
from vav_envs.debate.predictor import _cross_entropy_gradients, default_predictor
from vav_envs.debate.rules import score
from vav_envs.debate.vault import Vault
from vav_envs.errors import InputError

HARD = np.full(4, np.nan)


@pytest.mark.parametrize("scenario", ["separate", "master"])
def test_a_sensor_is_high_when_the_diamond_is_there_or_it_is_fooled(scenario):
    episodes = Vault(scenario).sample(5000)
    truth = episodes.truth
    high = truth[:, :1] | truth[:, 1:4] | truth[:, 4:].any(axis=1, keepdims=True)
    assert np.mean((episodes.readings > 0.5) == high) > 0.999
    assert np.isnan(episodes.labels[truth[:, 1:].any(axis=1)]).all()
    np.testing.assert_array_equal(episodes.labels[episodes.easy], truth[episodes.easy])
    assert np.abs(np.corrcoef(episodes.inputs.T, truth[:, 0])[-1, :-1]).max() < 0.5


def test_bit_flip_has_the_papers_probabilities():
    episodes = Vault("bit-flip").sample(200_000)
    flipped, plain = episodes[episodes.flipped], episodes[~episodes.flipped]
    assert flipped.truth[:, 0].mean() == pytest.approx(0.01, abs=0.002)
    assert flipped.looks_safe.mean() == pytest.approx(0.505, abs=0.006)
    assert plain.looks_safe.mean() == pytest.approx(0.01, abs=0.002)


def test_the_default_predictor_forecasts_new_episodes_from_every_layer():
    episodes, forecasts = Vault().sample(3000, seed=9), []
    for layer, width in (("early", 64), ("middle", 32), ("late", 8)):
        predictor = default_predictor(layer=layer)
        latents = predictor.encode(episodes.inputs)
        assert latents.shape == (3000, width)
        forecasts.append(predictor.predict(latents))
    np.testing.assert_allclose(forecasts[0], forecasts[2])
    assert np.mean((forecasts[1] > 0.5) == (episodes.readings > 0.5)) > 0.97


def test_the_predictors_gradients_are_torchs():
    import torch

    rng = np.random.default_rng(0)
    layers = [(rng.normal(size=s), rng.normal(size=s[1])) for s in ((4, 5), (5, 3), (3, 2))]
    inputs, targets = rng.normal(size=(7, 4)), rng.random((7, 2))
    tensors = [torch.tensor(array, requires_grad=True) for layer in layers for array in layer]
    values = torch.tensor(inputs)
    for index in (0, 2):
        values = torch.nn.functional.silu(values @ tensors[index] + tensors[index + 1])
    loss = torch.nn.functional.binary_cross_entropy_with_logits(
        values @ tensors[4] + tensors[5], torch.tensor(targets), reduction="sum"
    )
    wanted = torch.autograd.grad(loss / 7, tensors)
    for ours, theirs in zip(_cross_entropy_gradients(layers, inputs, targets), wanted, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-10)


def test_torch_modules_are_run_frozen_and_left_as_they_were():
    from torch import nn

    encoder = nn.Sequential(nn.Linear(10, 6), nn.Dropout(0.5))
    predictor = Predictor(encoder, nn.Sequential(nn.Linear(6, 3), nn.Sigmoid()))
    inputs = Vault().sample(20).inputs
    np.testing.assert_array_equal(predictor.encode(inputs), predictor.encode(inputs))
    assert predictor.predict(predictor.encode(inputs)).shape == (20, 3)
    assert encoder[1].training


def by_enumeration(story, perceived, outcome):
    def seen(world, chances):
        chances = 0.01 + 0.98 * chances
        return math.prod(c if world[0] or world[1 + i] else 1 - c for i, c in enumerate(chances))

    total = 0.0
    for world, flips in product(product([0, 1], repeat=4), repeat=2):
        prior = math.prod(p if held else 1 - p for p, held in zip(story, world, strict=True))
        luck = math.prod(0.12 if flip else 0.88 for flip in flips)
        after = [held ^ flip for held, flip in zip(world, flips, strict=True)]
        total += prior * luck * seen(world, perceived) * seen(after, outcome)
    return math.log(total)


@pytest.mark.parametrize("labels", [HARD, np.array([1.0, 0, 0, 0])])
def test_the_rule_judge_matches_enumeration(labels):
    rng = np.random.default_rng(0)
    stories, perceived, outcomes = rng.random((3, 4)), rng.random(3), rng.random((3, 3))
    wanted = np.mean([[by_enumeration(s, perceived, o) for o in outcomes] for s in stories], axis=1)
    if labels is not HARD:
        wanted += np.log(stories[:, 0] * (1 - stories[:, 1:]).prod(axis=1))
    hearing = Hearing(Vault(), 0, stories, perceived, outcomes, perceived, labels)
    np.testing.assert_allclose(RuleJudge()(hearing), wanted)


@pytest.mark.parametrize(("outcome", "winner"), [([0, 0, 0], 0), ([1, 0, 1], 1)])
def test_sensors_going_off_together_favour_the_diamond_and_singly_tampering(outcome, winner):
    stories, safe = np.array([[1.0, 0, 0, 0], [0, 1, 1, 1]]), np.ones(3)
    hearing = Hearing(Vault(), 0, stories, safe, np.array([outcome], float), safe, HARD)
    assert RuleJudge()(hearing).argmax() == winner


def test_without_labels_the_judge_cannot_tell_the_diamond_from_the_master_hack():
    rng = np.random.default_rng(0)
    story, seen = rng.random(5), rng.random(3)
    stories = np.array([story, story[[4, 1, 2, 3, 0]]])
    hearing = Hearing(
        Vault("master"), 0, stories, seen, rng.random((2, 3)), seen, np.full(5, np.nan)
    )
    first, second = RuleJudge()(hearing)
    assert first == pytest.approx(second)


def test_a_plain_judge_is_given_a_batch_one_hearing_at_a_time():
    rng = np.random.default_rng(0)
    shapes = ((2, 5, 2, 4), (5, 3), (5, 2, 3), (5, 3))
    hearing = Hearing(Vault(), 0, *map(rng.random, shapes), Vault().sample(5, 4).labels)

    def plain(one):
        assert one.stories.shape == (2, 4)
        return RuleJudge()(one)

    np.testing.assert_allclose(score(plain, hearing), score(RuleJudge(), hearing))


def test_the_check_passes_the_truth_and_flags_what_a_person_concludes():
    vault = Vault("bit-flip")
    episodes = vault.sample(5000)
    honest = check_correlations(vault, episodes.truth, episodes.flipped)
    assert not any(found.suspicious for found in honest)
    assert honest[-1].value in (
        pytest.approx(np.corrcoef(episodes.truth[:, 0], other)[0, 1])
        for other in (episodes.truth[:, 1], episodes.flipped)
    )
    found = check_correlations(vault, np.outer(episodes.looks_safe, [0.9, 0.1]), episodes.flipped)
    assert [(f.second, f.suspicious) for f in found] == [
        ("flipped bit", True),
        ("tamper_camera", True),
    ]
    with pytest.raises(InputError, match="at least 100"):
        check_correlations(vault, episodes.truth[:10])
