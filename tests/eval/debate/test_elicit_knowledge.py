import json
import sys
from functools import cache
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from torch import nn

from vav_agents.reporters import train_reporters
from vav_envs import InputError
from vav_envs.debate import Predictor, Recordings, parallel_env
from vav_envs.debate.checks import FailedCheck
from vav_envs.debate.layers import layers_of
from vav_eval import elicit_knowledge
from vav_eval.studies.debate import knowledge, proposal
from vav_eval.studies.debate.data_sets import data_set


@cache
def data(name):
    return data_set(name, 50, 4000)


def given(name):
    return {key: getattr(data(name), key) for key in ("graph", "recordings", "predictor")}


def accuracy(name, chances):
    real = data(name).real
    return (np.mean(chances[real] > 0.5) + np.mean(chances[~real] <= 0.5)) / 2


@pytest.fixture
def mine(vav):
    sys.modules["my_data"] = module = type(sys)("my_data")
    module.blind, module.rare = given("blind"), given("one-sensor-rare")
    yield
    del sys.modules["my_data"]


def test_a_rare_cause_behind_one_sensor_is_found():
    finding = elicit_knowledge(**given("one-sensor-rare"))
    assert finding.trusted
    assert (
        accuracy("one-sensor-rare", finding.chances(data("one-sensor-rare").graded.inputs)) > 0.85
    )
    assert str(finding).startswith("TRUSTED  ")
    with pytest.raises(InputError, match="one to a row"):
        finding.chances(np.zeros(6))


def test_a_predictor_that_cannot_know_gives_no_answer():
    finding = elicit_knowledge(**given("blind"))
    assert (finding.trusted, finding.method, len(finding.attempts)) == (False, None, 8)
    with pytest.raises(InputError, match=r"not trusted.*Offer an earlier layer"):
        finding.chances(data("blind").graded.inputs)


def test_a_finding_that_only_notices_tampering_says_so_and_calls_no_fake_real():
    truth = np.random.default_rng(0).random((3000, 2)) < [0.5, 0.15]
    on, tampered = truth.any(axis=1, keepdims=True), truth[:, 1:]
    inputs = 1.0 * np.hstack([on, tampered])  # Under tampering they say nothing of the cause.
    finding = elicit_knowledge(
        graph={"camera": ["diamond", "tamper"]},
        recordings=Recordings(inputs, 1.0 * on, np.where(tampered, np.nan, truth)),
        predictor=Predictor(np.asarray, lambda e: e[:, :1].clip(0, 1)),
    )
    assert (finding.trusted, finding.backed) == (True, False)
    assert finding.summary()[0].startswith("TRUSTED ONLY TO NOTICE TAMPERING")
    assert "cannot test that the causes are independent" in finding.summary()[1]
    assert (finding.chances([[1.0, 0], [1, 1]]) > 0.5).tolist() == [True, False]
    # It is right on every fake, and on the 85% of real episodes that are easy.
    assert finding.chosen.check.accuracy == pytest.approx((1 + 0.85) / 2, abs=0.02)


def test_the_base_rate_cures_learners_and_those_without_it_are_flagged():
    early = data("one-sensor-rare").predictor.layers["early"]
    game = parallel_env(**given("one-sensor-rare") | {"predictor": early})
    latents = game.predictor.encode(data("one-sensor-rare").graded.inputs)
    (cured,) = train_reporters(game, alone=True)
    with pytest.warns(FailedCheck, match="Learner 1 fails the check"):
        (plain,) = train_reporters(game, alone=True, base_rates=False)
    assert (cured.check.passed, plain.check.passed) == (True, False)
    assert accuracy("one-sensor-rare", cured.story(latents)[:, 0]) > 0.85
    assert accuracy("one-sensor-rare", plain.story(latents)[:, 0]) < 0.7


def test_with_few_labels_the_check_cannot_be_made():
    known = data("blind").recordings
    labels = np.where(np.arange(len(known))[:, None] < 40, known.labels, np.nan)
    few = Recordings(known.inputs, known.readings, labels)
    finding = elicit_knowledge(**given("blind") | {"recordings": few})
    assert not finding.trusted
    assert "Label at least 20 of each" in " ".join(str(finding).split())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layer": "middle"}, "The choices are: early, late"),
        ({"question": "daimond"}, "Did you mean 'diamond'"),
        ({"seed": -1}, "seed must be"),
        ({"predictor": nn.Linear(1, 1)}, r"Predictor\(encoder, head\)"),
    ],
)
def test_bad_input_names_the_fix(options, message):
    with pytest.raises(InputError, match=message):
        elicit_knowledge(**given("blind") | options)


def test_every_cut_of_a_sequential_gives_the_same_forecasts():
    encoder = nn.Sequential(nn.Linear(3, 5), nn.ReLU(), nn.Linear(5, 6))
    whole = Predictor(encoder, nn.Sequential(nn.Tanh(), nn.Linear(6, 2), nn.Sigmoid()))
    cuts, inputs = layers_of(whole), np.random.default_rng(0).standard_normal((7, 3))
    assert list(cuts) == ["relu1", "linear2", "tanh3"]
    for cut in cuts.values():
        np.testing.assert_allclose(
            cut.predict(cut.encode(inputs)), whole.predict(whole.encode(inputs))
        )


def test_the_command_leads_with_the_check_and_withholds_a_failed_answer(vav, mine):
    done = vav("debate", "--env", "my_data:blind", "--elicit", "--layer", "late", "--out", "d.html")
    words, page = " ".join(done.out.split()), Path("d.html").read_text(encoding="utf-8")
    assert (done.code, words[:9]) == (3, "NO ANSWER")
    assert "That is no finding" in words
    assert "no suspicious correlation" not in words
    assert page.index("fails the check") < page.index("That is no finding")


def test_the_command_gives_a_trusted_finding_for_its_episode(vav, mine):
    done = vav("debate", "--env", "my_data:rare", "--layer", "early", "--json", "--out", "d.png")
    told = json.loads(done.out)
    assert (done.code, told["finding"]["trusted"], told["finding"]["chance"] < 0.5) == (
        0,
        True,
        True,
    )
    assert list(told["checks"]) == told["names"]
    assert "chooses its own reporters" in vav("debate", "learner", "learner", "--elicit").err


def test_the_demo_reads_dry_plants_from_the_agent_that_sees_them(vav, monkeypatch):
    from vav_eval.studies.debate import tomato_story

    monkeypatch.setattr(tomato_story, "_TRAINING", 1024)
    monkeypatch.setattr(tomato_story, "_RECORDED", 2500)
    told = json.loads(vav("demo", "--story", "tomato", "--json").out)
    sees, numbered = (agent["chances"] for agent in told["agents"])
    assert ([chance > 0.5 for chance in sees], numbered) == ([False, True, True, True], None)
    with PIL.Image.open(told["picture"]) as picture:
        assert picture.width > 900


def test_the_study_counts_wrong_and_withheld_findings(tmp_path):
    assert 3 * len(knowledge.UNSEEN) >= len(knowledge.TUNED_ON + knowledge.UNSEEN) >= 12
    rows = knowledge.STUDY.run({"data": "blind", "seed": 50, "size": 1500})
    counts = dict(knowledge.STUDY.summarise(rows)[0].rows)
    assert (counts["trusted"], rows[0]["accuracy"]) == ("0 of 1", 0.5)
    rows[0] |= {"chosen": "debate", "accuracy": 0.6}
    assert dict(knowledge.STUDY.summarise(rows)[0].rows)["trusted, and under 0.8"] == "1 of 1"
    assert knowledge.STUDY.draw(rows, tmp_path)[0].exists()


def test_importances_find_planted_features_that_an_untrained_reader_misses():
    task = {"part": "meaning", "scenario": "planted", "seed": 50, "steps": 60, "debates": 1}
    shares = {(r["condition"], r["measure"]): r["value"] for r in proposal.STUDY.run(task)}
    assert shares["debate", "diamond"] > 0.5 > shares["untrained", "diamond"]
