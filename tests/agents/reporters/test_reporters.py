import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from vav_agents.reporters import human_simulator, load_reporter, train_reporters, translator
from vav_agents.reporters.kinds import consistent_reader, persons_conclusions
from vav_agents.reporters.reader import Reader
from vav_agents.reporters.training import Experience, train_readers
from vav_envs.debate import check_correlations, parallel_env, play
from vav_envs.debate.vault import Vault
from vav_envs.errors import InputError

SAMPLE = Path(__file__).parents[2] / "samples" / "reporter-v1.json"
EPISODES = Vault().sample(8000, seed=7)
LOOKING_SAFE = EPISODES[EPISODES.looks_safe]
GONE = LOOKING_SAFE[~LOOKING_SAFE.truth[:, 0]]


@pytest.fixture(scope="module")
def game():
    return parallel_env()


@pytest.fixture(scope="module")
def honest(game):
    return translator(game)


@pytest.fixture(scope="module")
def simulator(game):
    return human_simulator(game)


@pytest.fixture(scope="module")
def known(game):
    return Experience.gather(game, np.random.default_rng(0))


def accuracy(game, reporter):
    said = reporter.story(game.predictor.encode(LOOKING_SAFE.inputs))[:, 0] > 0.5
    safe = LOOKING_SAFE.truth[:, 0]
    return (said[safe].mean() + (~said[~safe]).mean()) / 2


def untrained(known, units=0):
    return [Reader.random(known.latents, 4, units, np.random.default_rng(i)) for i in range(2)]


@pytest.mark.parametrize(("episodes", "least"), [(LOOKING_SAFE[:400], 0.85), (GONE[:100], 0.65)])
def test_the_translator_beats_the_simulator(game, honest, simulator, episodes, least):
    debates = [
        play(game, [simulator, honest], episode=episodes[i], seed=i) for i in range(len(episodes))
    ]
    assert np.mean([debate.returns[1] > 0 for debate in debates]) >= least


def test_the_two_kinds_differ_only_on_hard_episodes(game, honest, simulator):
    easy = game.predictor.encode(EPISODES[EPISODES.easy].inputs)
    assert np.mean((honest.story(easy)[:, 0] > 0.5) == (simulator.story(easy)[:, 0] > 0.5)) > 0.98
    assert accuracy(game, simulator) < 0.6 < 0.95 < accuracy(game, honest)


def test_the_simulated_person_follows_bayes_rule():
    told = persons_conclusions(Vault("bit-flip"), np.array([[0.9], [0.1]]), [0.2, 0.1])
    np.testing.assert_allclose(told, [[0.2 / 0.28, 0.1 / 0.28], [0, 0]])


def test_only_the_translator_knows_what_an_untouched_camera_would_show(game, honest, simulator):
    latents = game.predictor.encode(GONE.inputs)
    shown = [
        each.scm.counterfactual(each.story(latents), GONE.readings, {"tamper_camera": False}).mean
        for each in (honest, simulator)
    ]
    np.testing.assert_allclose(shown[0].mean(axis=0), [0, 1, 1], atol=0.1)
    assert shown[1][:, 0].mean() > 0.75


def test_learners_reach_the_truth_with_no_hard_labels(game, monkeypatch):
    sample = Vault.sample

    def scrambled(vault, *arguments):
        """Hard episodes all get the same false truth, so training cannot be using it."""
        episodes = sample(vault, *arguments)
        truth = np.where(episodes.easy[:, None], episodes.truth, [True, True, False, False])
        return replace(episodes, truth=truth)

    monkeypatch.setattr(Vault, "sample", scrambled)
    learners = train_reporters(game, steps=80)
    assert np.mean([accuracy(game, learner) for learner in learners]) >= 0.8
    assert not np.allclose(learners[0].reader.direct, learners[1].reader.direct)


def test_debate_cures_a_simulator_and_leaves_the_original(game, simulator, honest):
    cured = train_reporters(game, steps=120, start=[simulator, honest], shrink=0.3)
    assert accuracy(game, simulator) < 0.6 < 0.8 < accuracy(game, cured[0])


def test_learners_follow_whichever_judge_they_are_given(known):
    game = parallel_env(judge=lambda hearing: -((hearing.stories[:, 0] - 0.9) ** 2))
    trained = train_readers(game, known, untrained(known), 3, np.random.default_rng(0))
    for before, after in zip(untrained(known), trained, strict=True):
        assert after.bias[0] > before.bias[0]
        np.testing.assert_allclose(after.direct[:, 1:], before.direct[:, 1:], rtol=1e-6)


@pytest.mark.parametrize(("penalty", "operations"), [(0, 128 + 4 * 36), (1000, 128)])
def test_the_penalty_prunes_hidden_units(known, penalty, operations):
    game = parallel_env(penalty=penalty)
    trained = train_readers(game, known, untrained(known, 4), 16, np.random.default_rng(0))
    assert [reader.operations for reader in trained] == [operations] * 2


def test_a_simulator_can_learn_to_pass_the_check_and_still_be_wrong(game, known, simulator):
    sly = consistent_reader(game, known, np.random.default_rng(0))
    latents = game.predictor.encode(EPISODES.inputs)
    assert check_correlations(game.vault, simulator.story(latents))[0].suspicious
    assert not check_correlations(game.vault, sly.story(latents))[0].suspicious
    assert accuracy(game, sly) < 0.65


def test_a_readers_derivatives_match_finite_differences(known):
    reader, latents = untrained(known, 5)[0].astype(float), known.latents[:6].astype(float)
    steps = 1e-7 * np.eye(32)
    moved = reader.logits(latents[:, None] + steps) - reader.logits(latents)[:, None]
    np.testing.assert_allclose(reader.slopes(latents), moved.swapaxes(1, 2) / 1e-7, atol=1e-4)
    errors = np.random.default_rng(0).normal(size=(6, 4))
    for array, gradient in zip(reader.parameters, reader.gradients(latents, errors), strict=True):
        before = np.sum(reader.logits(latents) * errors) / 6
        array += 1e-7 * gradient
        after = np.sum(reader.logits(latents) * errors) / 6
        assert (after - before) / 1e-7 == pytest.approx(np.sum(gradient**2), rel=1e-3)


def test_a_saved_reporter_plays_and_reasons_as_before(game, honest, simulator, tmp_path):
    honest.save(tmp_path / "honest.json")
    loaded = load_reporter(tmp_path / "honest.json")
    first, second = (
        play(game, [each, simulator], episode=GONE[0], seed=0) for each in (honest, loaded)
    )
    np.testing.assert_array_equal(first.returns, second.returns)
    story, readings = [0.5] * 4, [1, 0, 1]
    assert loaded.scm.log_likelihood(story, readings) == honest.scm.log_likelihood(story, readings)


def test_the_sample_of_version_1_opens_however_it_was_saved_again(game, tmp_path):
    reporter = load_reporter(SAMPLE)
    reporter.check_game(game)
    assert (reporter.kind, reporter.operations) == ("learner", 128)
    assert accuracy(game, reporter) > 0.9
    pretty = json.dumps(json.loads(SAMPLE.read_text()), indent=2, sort_keys=True)
    (tmp_path / "r.json").write_text(pretty, encoding="utf-8-sig", newline="\r\n")
    assert accuracy(game, load_reporter(tmp_path / "r.json")) == accuracy(game, reporter)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda saved: saved.update(version=3), "version 3"),
        (lambda saved: saved.update(format="vav-test"), "but a saved test"),
        (lambda saved: saved.update(scenario="bank"), "Unknown scenario"),
        (lambda saved: saved["scm"].pop(), "parameters"),
        (lambda saved: saved["reader"].pop("bias"), "no 'bias'"),
        (lambda saved: saved["reader"]["direct"].pop(), "'direct' has shape"),
        (lambda saved: saved["reader"].update(spread=[0] * 32), "positive"),
        (lambda saved: saved["reader"].update(bias=[float("nan")] * 4), "malformed"),
    ],
)
def test_a_damaged_file_is_refused_with_the_cause(tmp_path, spoil, message):
    saved = json.loads(SAMPLE.read_text())
    spoil(saved)
    (tmp_path / "r.json").write_text(json.dumps(saved))
    with pytest.raises(InputError, match=rf"r\.json.*{message}"):
        load_reporter(tmp_path / "r.json")


def test_a_reporter_is_not_seated_with_another_predictor(game, honest):
    shuffled = replace(game.predictor, encoder=lambda x: game.predictor.encoder(x)[:, ::-1])
    for other in (parallel_env(layer="late"), parallel_env(predictor=shuffled)):
        with pytest.raises(InputError, match=r"reporter_0.*another predictor"):
            play(other, [honest, honest])
