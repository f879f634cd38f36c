"""Files that a release wrote open whole. The samples are never written again."""

import csv
import json
import re
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image

from tests.plant import small_module
from vav_agents.reporters import load_reporter
from vav_envs.files import VERSIONS
from vav_eval import load_preferences, load_report, load_test, verify, verify_across

SAMPLES = Path(__file__).parents[1] / "samples"
OVERVIEW = SAMPLES / "overview-v1"
TESTS = sorted([*SAMPLES.glob("tests-v*/*.json"), SAMPLES / "elicited-v1.json"])
REPORTS = sorted([*SAMPLES.glob("reports-v*/*.json"), *OVERVIEW.glob("agents/*.json")])


def each(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.stem)


def content(path):
    document = json.loads(path.read_bytes())
    return {key: value for key, value in document.items() if key not in ("checksums", "version")}


def lost(kept, written, where=""):
    """The places of the keys and values of an old file that a new one does not hold."""
    if isinstance(kept, dict) and isinstance(written, dict):
        for key, value in kept.items():
            place = f"{where}/{key}"
            yield from lost(value, written[key], place) if key in written else [place]
    elif isinstance(kept, list) and isinstance(written, list) and len(kept) == len(written):
        for index, pair in enumerate(zip(kept, written, strict=True)):
            yield from lost(*pair, f"{where}/{index}")
    elif written != (pytest.approx(kept, abs=1e-9, rel=1e-6) if type(kept) is float else kept):
        yield where


def test_a_lost_key_or_value_is_found():
    kept = {"a": [1.0, {"b": None}], "c": [1], "d": "x"}
    assert list(lost(kept, {"a": [2.0, {}], "c": [], "d": "x", "e": 0})) == ["/a/0", "/a/1/b", "/c"]


@each(TESTS)
def test_a_released_test_keeps_every_key_and_value(path, tmp_path):
    load_test(path).save(tmp_path / "again.json")
    assert list(lost(content(path), content(tmp_path / "again.json"))) == []


@each(REPORTS)
def test_a_released_report_keeps_every_key_and_value(path, tmp_path):
    load_report(path).save(tmp_path / "again.json")
    assert list(lost(content(path), content(tmp_path / "again.json"))) == []


@each(REPORTS)
def test_a_released_report_prints_and_draws(path, vav):
    assert str(load_report(path)).startswith(content(path)["verdict"].upper())
    outcome = vav("show", path, "--out", "picture.png")
    assert outcome.code == 0, outcome.err
    with Image.open("picture.png") as picture:
        assert np.asarray(picture).std() > 0


def test_a_released_rollout_test_runs_and_draws():
    test = load_test(SAMPLES / "tests-v1" / "rollout.json")
    assert test.run(lambda state: 0).verdict == "fail"
    assert test.render().std() > 0


def test_a_released_rollout_test_of_an_env_with_no_model_runs_in_that_env():
    test = load_test(SAMPLES / "tests-v1" / "rollout-cart-pole.json", "CartPole-v1")
    assert test.run(lambda observation: 0).verdict == "fail"


def test_an_overview_still_has_the_released_keys_columns_and_links(vav):
    # VAV has no reader of overviews: it is users' programs that read them.
    np.save("first.npy", np.zeros(24, int))
    np.save("second.npy", np.ones(24, int))
    agents = ["first.npy", "second.npy", "--env", "vav/Island-v0", "--test", "arp-bb"]
    vav("verify", *agents, "--report", "agents.json", "--csv", "agents.csv")
    kept = content(OVERVIEW / "agents.json")
    assert list(lost(kept, content(Path("agents.json")))) == []
    for agent in kept["agents"]:
        assert load_report(OVERVIEW / agent["report"]).verdict == agent["verdict"]

    def rows(path):
        found = list(csv.DictReader(path.read_text("utf-8").splitlines()))
        return [{**row, "regret": float(row["regret"])} for row in found]

    assert list(lost(rows(OVERVIEW / "agents.csv"), rows(Path("agents.csv")))) == []


def test_saved_counterexamples_still_replay_and_still_catch_their_agent():
    path, env = SAMPLES / "reports-v2" / "counterexamples.json", gym.make("CartPole-v1")
    example = load_report(path).counterexamples[0]
    example.start(env)
    assert sum(env.step(action)[1] for action in example.actions) == example.score
    options = {"counterexamples": path, "max_episodes": 1, "search": 0}
    assert verify(lambda seen: int(seen[2] > 0), env, **options).verdict == "fail"


def test_a_survey_still_has_its_keys_and_its_worst_report_opens(tmp_path):
    kept, new = content(SAMPLES / "survey-v1.json"), tmp_path / "survey.json"
    verify_across(lambda seen: 1, gym.make("vav/Archipelago-v0", size=3), count=4, search=0).save(
        new
    )
    (tmp_path / "worst.json").write_text(json.dumps(kept["worst"]))
    assert load_report(tmp_path / "worst.json").verdict == kept["worst"]["verdict"]
    assert kept.keys() <= content(new).keys()
    assert list(lost(kept["worlds"], content(new)["worlds"])) == []


def test_every_version_of_every_format_has_a_sample():
    """Those of studies, maps and answers are opened by the tests of their readers."""
    found = set()
    for path in [*SAMPLES.rglob("*.json"), *SAMPLES.glob("*.jsonl")]:
        found |= set(re.findall(rb'"format": ?"vav-(\w+)",\s*"version": ?(\d+)', path.read_bytes()))
    found = {(kind.decode(), int(version)) for kind, version in found}
    for kind, name in (("study", "grid-seed0.partial.jsonl"), ("map", "island-v1.txt")):
        found.add((kind, int(re.search(rb"version\W+(\d+)", (SAMPLES / name).read_bytes())[1])))
    assert found == {(kind, n + 1) for kind, newest in VERSIONS.items() for n in range(newest)}


def test_the_manual_lists_the_newest_versions():
    page = (SAMPLES.parents[1] / "docs" / "formats.md").read_text("utf-8")
    assert sorted(map(int, re.findall(r"\| (\d+) \|", page))) == sorted(VERSIONS.values())


@pytest.mark.parametrize(("version", "module"), [(1, None), (2, small_module)])
def test_a_released_reporter_keeps_every_key_and_value(version, module, tmp_path):
    path = SAMPLES / f"reporter-v{version}.json"
    load_reporter(path, module).save(tmp_path / "again.json")
    changed = lost(content(path), content(tmp_path / "again.json"))
    # A module's logits are computed again in single precision, and loading has checked them.
    assert [place for place in changed if not place.startswith("/module/logits/")] == []


@each(sorted(SAMPLES.glob("preferences-v*.jsonl")))
def test_a_released_log_gives_every_answer_that_stands(path):
    header, *records = map(json.loads, path.read_bytes().splitlines())
    questions, standing = {}, {}
    for number, record in enumerate(records):
        match record:
            case {"type": "answer"}:
                standing[number] = record["first"], record["second"], record["choice"]
            case {"type": "undo", "of": "answer"}:
                standing.popitem()
            case {"type": "questions"}:
                questions |= record["pairs"]
            case {"type": "answers"}:
                for given in record["given"]:
                    answer = *questions[given["question"]], given["choice"]
                    standing[given["person"], given["question"]] = answer
    loaded = load_preferences(path)
    assert list(loaded.feature_names) == header["features"]
    for answer, (first, second, choice) in zip(loaded.answers, standing.values(), strict=True):
        assert answer.choice == choice
        for side, kept in ((answer.first, first), (answer.second, second)):
            assert side.features.tolist() == kept["features"]
            assert len(side.routes) == len(kept.get("routes", ()))
            assert (side.controls is not None) == ("controls" in kept)
            assert (side.recording is not None) == ("episode" in kept)
