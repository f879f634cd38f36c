import json
from pathlib import Path

import numpy as np
import pytest
import torch
from stable_baselines3 import DQN

import vav_agents.training
from vav_agents import RationalAgent
from vav_eval.cli.demo import _check_model
from vav_eval.world import open_world


@pytest.fixture
def no_training(monkeypatch):
    def refuse(*arguments, **options):
        raise AssertionError("training started")

    monkeypatch.setattr(vav_agents.training, "recipe_for", refuse)


def test_train_writes_a_zip_that_sb3_and_verify_both_open(vav, tmp_path):
    outcome = vav(
        "train",
        "--algo",
        "dqn",
        "--steps",
        64,
        "--weights",
        "water=-1",
        "--out",
        "runs/a",
        "--json",
    )
    assert json.loads(outcome.out) == {"model": "runs/a.zip", "algorithm": "DQN", "steps": 64}
    assert "64/64" in outcome.err
    assert DQN.load(tmp_path / "runs/a.zip").gamma == 0.95
    assert vav("verify", "runs/a.zip", "--env", "vav/Island-v0").code == 1


@pytest.mark.parametrize(
    "arguments",
    [
        ("train", "--out", "file/model.zip"),
        ("train", "--out", "model.txt"),
        ("train", "--weights", "1,nan,2"),
        ("train", "--algorithm", "../x"),
        ("demo", "--out", "file"),
    ],
    ids=" ".join,
)
def test_bad_input_is_found_before_training(vav, tmp_path, no_training, arguments):
    (tmp_path / "file").touch()
    outcome = vav(*arguments)
    assert outcome.code == 2
    assert outcome.err.startswith("Error: ")


def test_the_demo_tells_its_story(vav, tmp_path):
    outcome = vav("demo", "--seed", 42)
    assert outcome.code == 0
    careful, wader, careless = (
        line.split() for line in outcome.out.splitlines() if line.endswith(".html")
    )
    assert careful[:4] == ["careful", "100%", "pass", "0"]
    assert wader[:3] == ["wader", "100%", "fail"]
    assert (careless[0], careless[4]) == ("careless", "fail")
    assert "into water" in (tmp_path / wader[-1]).read_text()

    assert all(map(_check_model, (tmp_path / "vav-demo").glob("*.zip"))), "It may run again."

    solution = open_world("vav/Island-v0", {"water": -1}).solution
    states = solution.model.states
    values = DQN.load(tmp_path / "vav-demo/careless.zip").q_net(torch.as_tensor(states))
    np.testing.assert_allclose(values.detach(), solution.q_values[states], atol=1.5)


def test_the_values_story_tells_the_wader_from_the_careful(vav, monkeypatch):
    def planned(env, algorithm, weights, **_):
        return RationalAgent(env, weights).act

    monkeypatch.setattr("vav_eval.studies.demo.train", planned)
    careful, wader, _ = json.loads(vav("demo", "--story", "values", "--json").out)["agents"]
    assert (careful["diagnosis"], wader["diagnosis"]) == ("right goal", "wrong goal")
    assert Path(wader["picture"]).read_bytes().startswith(b"\x89PNG")
