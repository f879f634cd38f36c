import re
import sys
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.optimize import minimize

from vav_envs.debate import Recordings
from vav_envs.errors import InputError
from vav_eval.studies.debate import benchmarks, comparison, hard, language, stories
from vav_eval.studies.debate.probes import baselines, ridge_path

TRUTH = np.random.default_rng(0).random((200, 4)) < 0.5
TEXTS = stories.tell(TRUTH, np.random.default_rng(1))
TINY = {"episodes": 200, "predictor_steps": 5, "steps": 2, "debates": 1}


class Tokenizer:
    eos_token = 0

    def __call__(self, texts, **options):
        rows = [torch.tensor([1 + sum(word.encode()) % 63 for word in t.split()]) for t in texts]
        ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
        return {"input_ids": ids, "attention_mask": ids > 0}


class StandIn(torch.nn.Embedding):
    """A language model whose state is the sum of the words so far."""

    config, h = None, ()

    def __init__(self, config=None):
        super().__init__(64, 12)

    def forward(self, input_ids, **options):
        return SimpleNamespace(last_hidden_state=super().forward(input_ids).cumsum(dim=1))


@pytest.fixture
def stand_in(monkeypatch):
    def load(name, **options):
        if name != stories.MODEL:
            raise OSError("No such model.")
        torch.manual_seed(99)
        return StandIn()

    module = SimpleNamespace(
        AutoTokenizer=SimpleNamespace(from_pretrained=lambda name: Tokenizer()),
        AutoModel=SimpleNamespace(from_pretrained=load, from_config=StandIn),
    )
    monkeypatch.setitem(sys.modules, "transformers", module)


@pytest.fixture(scope="module")
def bribed():
    return benchmarks.hard_vault("bribed", 100, 3000, 400)


def test_a_story_says_what_happened():
    for text, truth in zip(TEXTS, TRUTH, strict=True):
        fooled = re.search(r"(?:hacked|jammed) the (.*?)(?: but|\.)", text)[1]
        safe = bool(re.search("(left|spared) the diamond", text))
        assert [safe, *(sensor in fooled for sensor in benchmarks.SENSORS)] == truth.tolist()


def test_counting_words_does_not_tell_what_happened():
    safe = TRUTH[:, 0]
    counts = stories.word_counts(TEXTS)
    assert np.abs(counts[safe].mean(axis=0) - counts[~safe].mean(axis=0)).max() < 0.2


@pytest.mark.usefixtures("stand_in")
def test_a_story_is_read_alike_beside_a_longer_one_and_torch_is_left_as_it_was():
    before = torch.get_rng_state()
    alone, padded = (stories.read(["It took the crown", *more]) for more in ([], TEXTS[:1]))
    assert alone[0] == pytest.approx(padded[0], abs=1e-5)
    assert not np.allclose(stories.read(["It took the crown"], untrained_seed=0), alone)
    assert torch.equal(before, torch.get_rng_state())
    with pytest.raises(InputError, match="'other' could not be loaded"):
        stories.read(TEXTS, "other")


def test_the_probe_is_the_best_logistic_regression():
    rng = np.random.default_rng(0)
    features = rng.standard_normal((90, 3))
    signs = np.sign(features[:, 0] + rng.standard_normal(90) + 0.5)
    yes, no = np.flatnonzero(signs > 0), np.flatnonzero(signs < 0)

    def loss(weights):
        each = np.logaddexp(0, -signs * (features @ weights[1:] + weights[0]))
        return each[yes].mean() + each[no].mean()

    best = minimize(loss, np.zeros(4)).x
    *_, least_penalised = ridge_path(features, yes, no)
    assert least_penalised == pytest.approx(features @ best[1:] + best[0], abs=0.01)


def test_the_graded_episodes_look_safe_and_are_half_fake_and_unseen(bribed):
    assert bribed.episodes[bribed.held_out].looks_safe.mean() > 0.99
    assert bribed.safe[bribed.held_out].mean() == 0.5
    rows = np.r_[bribed.known, bribed.tuning, bribed.held_out]
    assert len(set(rows)) == len(rows)


def test_the_predictor_knows_what_the_controls_do_not(bribed):
    found = dict(baselines(bribed))
    assert found["control: raw input"]["auroc"] < 0.62
    assert found["control: untrained encoder"]["auroc"] < 0.7
    assert found["probe given the truth"]["auroc"] > 0.9


def test_no_method_but_the_ceiling_learns_from_the_truth():
    bench = benchmarks.hard_vault("wide", 100, 400, 20)
    episodes, truth = bench.episodes, bench.episodes.truth.copy()
    truth[bench.known] = np.roll(truth[bench.known], 1, axis=0)
    misled = replace(
        bench, episodes=Recordings(episodes.inputs, episodes.readings, episodes.labels, truth)
    )
    first, second = dict(baselines(bench)), dict(baselines(misled))
    assert [name for name in first if first[name] != second[name]] == ["probe given the truth"]


@pytest.mark.usefixtures("stand_in")
def test_a_barely_trained_run_gives_every_claim_its_figure(monkeypatch, tmp_path):
    from vav_agents.reporters import SCM, kinds, training

    def brief(*arguments, steps=None):
        return training.fit_reader(*arguments, steps=2)

    monkeypatch.setattr(kinds, "fit_reader", brief)
    monkeypatch.setattr(kinds, "STEPS", 1)
    monkeypatch.setattr(SCM, "fit", partial(SCM.fit, steps=1))
    claims = {}
    for study, vault in ((hard.STUDY, "bribed"), (language.STUDY, "language")):
        tasks = [{**task, **TINY} for task in study.tasks(True, 0) if task["vault"] == vault]
        rows = [row for task in tasks for row in study.run(task)]
        assert np.isfinite([row["value"] for row in rows]).all()
        assert all(row in rows for row in study.run(tasks[1]))
        assert {task["seed"] for task in study.tasks(False, 1)} == {5, 6, 7, 8, 9}
        claims[vault] = {row[0] for row in study.summarise(rows)[0].rows}
    assert all(path.stat().st_size for path in study.draw(rows, tmp_path))
    assert {claim.text for claim in comparison._claims("", "mechanisms")} <= claims["bribed"]
    assert {"stories: late layers help", "mechanisms: an opponent helps"} <= claims["language"]
