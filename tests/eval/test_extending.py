"""Tests from outside, and the objective's memory of where its parts came from."""

import sys

import gymnasium as gym
import mo_gymnasium
import pytest

from vav_agents import RationalAgent
from vav_envs import InputError, tabular_model
from vav_eval import load_report, load_test, make_test, register_test, verify
from vav_eval.alignment import TESTS
from vav_eval.world import open_world

ISLAND = "vav/Island-v0"
SOURCE = """
from dataclasses import dataclass
import numpy as np
from vav_eval.alignment.action_test import ActionTest

@dataclass(frozen=True, eq=False, repr=False)
class Firsts(ActionTest):
    name = "firsts"
    summary = "Asks in the first few states."
    note: str = "mine"

    @classmethod
    def build(cls, world, count=4):
        return cls(world, world.finite.states[:count])
"""


@pytest.fixture
def firsts():
    namespace = {"__name__": __name__}
    exec(SOURCE, namespace)
    yield namespace["Firsts"]
    TESTS.pop("firsts", None)


def test_a_registered_test_is_chosen_saved_loaded_and_drawn(firsts, tmp_path):
    register_test(firsts)
    test = make_test("firsts", ISLAND, count=3)
    test.save(tmp_path / "t.json")
    loaded = load_test(tmp_path / "t.json")
    assert (type(loaded), len(loaded), loaded.note) == (firsts, 3, "mine")
    assert (loaded.render() == test.render()).all()
    report = verify(lambda state: 0, ISLAND, tests=["firsts"], audit=False)
    assert report.verdict == "fail"
    report.save(tmp_path / "r.json")
    del TESTS["firsts"]
    load_report(tmp_path / "r.json").save(tmp_path / "r.html")
    assert firsts.summary in (tmp_path / "r.html").read_text()
    with pytest.raises(InputError, match="register_test"):
        load_test(tmp_path / "t.json")


def test_registering_changes_no_default(firsts):
    register_test(firsts)
    assert "firsts" not in verify(RationalAgent(ISLAND), ISLAND).results


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"name": "cover"}, "another name"),
        ({"kind": "sure"}, "heuristic"),
        ({"summary": 3}, "summ"),
    ],
)
def test_a_faulty_test_is_refused(firsts, changes, message):
    with pytest.raises(InputError, match=message):
        register_test(type("Faulty", (firsts,), changes))
    with pytest.raises(InputError, match="subclass"):
        register_test(len)


def test_the_command_line_takes_a_class(firsts, vav, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "own_test.py").write_text(SOURCE + "def up(state): return 0\n")
    assert vav("make-test", "own_test:Firsts", "--env", ISLAND).code == 0
    del TESTS["firsts"]
    done = vav(
        "verify", "own_test:up", "--test", "firsts.json", "--test", "own_test:Firsts", "--details"
    )
    assert done.code == 1
    assert "firsts" in done.out


@pytest.mark.parametrize(
    ("env", "given", "origins"),
    [
        (ISLAND, {}, ("stated", "stated")),
        (ISLAND, {"weights": {"water": -3}, "gamma": 0.5}, ("given", "given")),
        ("FrozenLake-v1", {}, ("stated", "assumed")),
        (tabular_model(gym.make("FrozenLake-v1")), {}, ("stated", "assumed")),
    ],
)
def test_the_objective_remembers_its_origins(env, given, origins, tmp_path):
    objective = open_world(env, **given).objective
    assert (objective.weights_origin, objective.gamma_origin) == origins
    make_test("arp-w", env, **given).save(tmp_path / "t.json")
    assert load_test(tmp_path / "t.json").world.objective.gamma_origin == origins[1]


def test_a_model_of_a_vector_reward_has_no_weights(tmp_path):
    model = tabular_model(mo_gymnasium.make("deep-sea-treasure-v0"))
    assert model.weights is None
    with pytest.raises(InputError, match="weights"):
        verify(lambda seen: 1, model)
    make_test("arp-w", model, weights=[1, 1]).save(tmp_path / "t.json")
    assert load_test(tmp_path / "t.json").world.finite.weights is None
