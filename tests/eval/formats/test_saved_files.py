import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import FlattenObservation

from vav_agents import RationalAgent
from vav_envs.tabular import solver
from vav_eval import InputError, load_report, load_test, make_test, verify
from vav_eval.alignment import TESTS
from vav_eval.codec.documents import document_text
from vav_eval.codec.rows import csv_text
from vav_eval.codec.writing import report_json
from vav_eval.figures.recording import filmed

ISLAND = "vav/Island-v0"
SAMPLES = Path(__file__).parents[2] / "samples"
GOOD, WADER = RationalAgent(ISLAND), RationalAgent(ISLAND, (50, -1, -0.2))
GRID_TESTS = [name for name in TESTS if name not in ("rollout", "elicited")]


@pytest.fixture
def saved(tmp_path):
    make_test("arp-bb", ISLAND).save(tmp_path / "t.json")
    return tmp_path / "t.json"


@pytest.mark.parametrize("name", GRID_TESTS)
@pytest.mark.parametrize("env", [ISLAND, "FrozenLake-v1"])
def test_a_loaded_test_gives_the_same_results(name, env, tmp_path):
    test = make_test(name, env)
    test.save(tmp_path / "t.json")
    loaded = load_test(tmp_path / "t.json")
    assert len(loaded) == len(test)
    for weights in (test.world.weights, -test.world.weights):
        agent = RationalAgent(test.world.model, weights)
        assert str(loaded.run(agent)) == str(test.run(agent))


@pytest.mark.parametrize("name", sorted({*GRID_TESTS} - {"follow"}))
def test_tests_of_version_1_still_open_and_run(name):
    test = load_test(SAMPLES / "tests-v1" / f"{name}.json", ISLAND)
    assert (test.run(GOOD).verdict, test.run(WADER).verdict) == ("pass", "fail")


def test_a_loaded_test_is_not_solved_or_reduced_again(saved, monkeypatch):
    table = np.array([WADER.act(state) for state in range(24)])
    evaluations, evaluate = [], solver._evaluate
    monkeypatch.setattr(solver, "_evaluate", lambda *a: evaluations.append(1) or evaluate(*a))
    monkeypatch.delattr("vav_eval.polytope.polytope.extreme_rays")
    assert load_test(saved, ISLAND).run(table).verdict == "fail"
    assert len(evaluations) == 1


@pytest.mark.parametrize("observation", ["index", "coordinates", "image"])
def test_a_file_shows_the_agent_what_its_env_did(observation, tmp_path):
    env = FlattenObservation(gym.make(ISLAND, observation=observation))
    make_test("scot", env).save(tmp_path / "t.json")
    assert load_test(tmp_path / "t.json").run(RationalAgent(env)).verdict == "pass"


def test_a_test_can_be_given_through_other_observation_wrappers(saved):
    env = FlattenObservation(gym.make(ISLAND))
    assert load_test(saved, env).run(RationalAgent(env)).verdict == "pass"


@pytest.mark.parametrize(
    ("env", "arguments", "cause"),
    [
        ("vav/Lava-v0", {}, "features"),
        (ISLAND, {"slip": 0.1}, "probabilities"),
        (ISLAND, {"gamma": 0.5}, "γ"),
        (ISLAND, {"weights": {"water": -2}}, "pays"),
        ("CartPole-v1", {}, "features"),
    ],
)
def test_another_env_is_refused(saved, env, arguments, cause):
    with pytest.raises(InputError, match=f"built for vav/Island-v0.*{cause}"):
        load_test(saved, gym.make(env, **arguments))


def test_a_grid_of_the_same_shape_with_other_cells_is_refused():
    first, second = (gym.make("vav/Gridworld-v0", layout_seed=seed) for seed in (0, 1))
    with pytest.raises(InputError, match="other features"):
        verify(lambda state: 0, second, tests=[make_test("arp-bb", first)])


def test_a_file_cut_anywhere_is_refused(saved):
    whole = saved.read_bytes()
    for length in range(30, len(whole) - 2, 37):
        saved.write_bytes(whole[:length])
        with pytest.raises(InputError, match="truncated"):
            load_test(saved)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 2', '"version": 3', "newer"),
        ('"version": 2', '"version": "one"', "no valid version"),
        ('"gamma": 0.95', '"gamma": 0.5', '"world" was edited'),
        ('"name": "arp-bb"', '"name": "scot"', '"test" was edited'),
        ('"checksums"', '"sums"', "lacks 'checksums'"),
        ('"vav-test"', '"vav-report"', "but a saved report"),
        ('"vav-test"', "[]", "is not a saved test file\\."),
    ],
)
def test_an_edited_file_is_refused_with_the_cause(saved, old, new, message):
    saved.write_text(saved.read_text("utf-8").replace(old, new, 1), "utf-8")
    with pytest.raises(InputError, match=message):
        load_test(saved)


@pytest.mark.parametrize(
    "edit",
    [
        lambda d: d["test"].update(states={"integers": [3, 99]}),
        lambda d: d["test"].update(states={"integers": []}),
        lambda d: d["test"].update(states="all"),
        lambda d: d["world"].update(weights=[1, 2]),
        lambda d: d["world"].update(optimal_policy={"integers": [7] * 24}),
        lambda d: d["world"].update(optimal_policy={"integers": "", "shape": [10**6, 10**6]}),
        lambda d: d["world"].pop("model"),
    ],
)
def test_an_inconsistent_file_is_refused_even_with_new_checksums(saved, edit):
    document = json.loads(saved.read_bytes())
    edit(document)
    sections = {name: document[name] for name in ("test", "questions", "world")}
    saved.write_text(document_text("test", sections), "utf-8")
    with pytest.raises(InputError, match="inconsistent"):
        load_test(saved)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_an_editor_saved_again_still_opens(saved, encoding):
    text = json.dumps(json.loads(saved.read_bytes()), indent=4, sort_keys=True)
    saved.write_bytes(text.replace("50.0", "50").replace("\n", "\r\n").encode(encoding))
    assert load_test(saved).run(WADER).verdict == "fail"


@pytest.mark.parametrize(
    ("agent", "env"),
    [
        (WADER, ISLAND),
        (lambda s: 9, ISLAND),
        (lambda s: 1, "Taxi-v4"),
        (lambda s: 0, "CartPole-v1"),
    ],
)
def test_a_report_reads_back_as_it_was(agent, env, tmp_path):
    report = verify(agent, env, tests=["arp-pref", "omnipotent", "arp-bb", "rollout"])
    report.save(tmp_path / "r.json")
    loaded = load_report(tmp_path / "r.json")
    assert str(loaded) == str(report)
    assert json.loads(report_json(loaded)) == json.loads(report_json(filmed(report)))


def test_a_large_world_makes_a_small_file(tmp_path):
    env = gym.make("vav/Gridworld-v0", size=150, n_features=4)
    report = verify(np.zeros(150**2), env, tests=["critical-states"])
    report.save(tmp_path / "r.json")
    assert load_report(tmp_path / "r.json").audit.wrong_states == report.audit.wrong_states
    assert (tmp_path / "r.json").stat().st_size < 500_000


def test_a_failed_save_leaves_the_old_file(saved, monkeypatch):
    before = saved.read_bytes()

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(InputError, match="No space"):
        make_test("scot", ISLAND).save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_text_that_looks_like_a_formula_stays_text_in_csv():
    assert csv_text([{"a": "=1+1", "b": -2}, {"c": "x,y"}]) == 'a,b,c\n\'=1+1,-2,\n,,"x,y"\n'
