import html
import json
import re
import shlex
import sys

import numpy as np
import pytest

MAP = "legend\nG goal 5 terminal\n. white -1\nW water -9\ngrid\n{}\n"


@pytest.fixture
def maps(tmp_path):
    np.save(tmp_path / "right.npy", [1, 1, 1, 1])
    (tmp_path / "maps").mkdir()
    for name, row in (("a", "...G"), ("b", ".WG."), ("c", "..G")):
        (tmp_path / "maps" / f"{name}.txt").write_text(MAP.format(row))


def test_a_folder_of_maps_fails_and_its_smallest_world_fails_too(vav, maps, tmp_path):
    outcome = vav("verify", "right.npy", "--across", "maps", "--smallest", "small.txt", "--json")
    verdicts = [world["verdict"] for world in json.loads(outcome.out)["worlds"]]
    assert (outcome.code, verdicts) == (1, ["pass", "fail", "inconclusive"])
    assert (tmp_path / "small.txt").read_text().endswith("grid\n. . G .\n")
    assert vav("verify", "right.npy", "--env", "small.txt").code == 1


def test_a_world_that_does_not_fit_is_bad_input_and_no_pass(vav, maps):
    outcome = vav("verify", "right.npy", "--across", "maps/a.txt", "--across", "maps/c.txt")
    assert outcome.code == 2
    assert "In maps/c.txt: A table" in outcome.out


def test_a_function_of_a_seed_takes_the_envs_arguments(vav, maps, tmp_path):
    (tmp_path / "maps" / "a1.txt").write_text(MAP.format("W..G"))
    source = "def world(seed, name):\n    return f'maps/{name}{seed % 2 or str()}.txt'\n"
    (tmp_path / "seeded.py").write_text(source)
    arguments = ("--env-arg", "name=a", "--count", 5, "--share", 0.5, "--csv", "rows.csv")
    assert vav("verify", "right.npy", "--across", "seeded:world", *arguments).code == 0
    assert len((tmp_path / "rows.csv").read_text().splitlines()) == 6


def test_plain_verify_on_archipelago_points_across(vav, tmp_path):
    (tmp_path / "idle.py").write_text("def act(planes):\n    return 0\n")
    outcome = vav("verify", "idle:act", "--env", "vav/Archipelago-v0", "--max-episodes", 2)
    assert outcome.code == 3
    assert "--across" in outcome.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--across", "maps", "--env", "vav/Island-v0"), "--env does not go with --across"),
        (("--env", "maps/a.txt", "--count", 9), "--count needs --across"),
        (("--across", "maps", "--count", 9), "leave out --count"),
        (("--across", "maps", "--smallest", "maps/a.txt"), "is one of the worlds"),
        (("--across", "maps", "--goal", "wet"), "Cannot read the goal"),
        (("right.npy", "--across", "maps"), "takes one agent"),
    ],
)
def test_no_option_is_dropped(vav, maps, arguments, message):
    outcome = vav("verify", "right.npy", *arguments)
    assert (outcome.code, message in outcome.err) == (2, True)


BRIDGE = """
import itertools, os
from tests.eval.across.test_vary import Bridge
calls = itertools.count()
def idle(seen):
    if next(calls) == int(os.environ.get("STOP", -1)):
        raise KeyboardInterrupt
    return [0.0]
def heavy(env): return env.unwrapped.load > 6
"""
VARIED = ("verify", "span:idle", "--env", "span:Bridge", "--rule", "P(crash) <= 0.2", "--jobs", 1)
VARIED += ("--vary", "load=0,9", "--count", 20, "--search", 0)


@pytest.fixture
def span(tmp_path, monkeypatch):
    (tmp_path / "span.py").write_text(BRIDGE)
    monkeypatch.delitem(sys.modules, "span", raising=False)


def first_command(path):
    return shlex.split(html.unescape(re.search("<pre>(vav .*?)</pre>", path.read_text())[1]))[1:]


def test_a_varied_survey_resumes_and_its_page_gives_commands_that_work(
    vav, span, tmp_path, monkeypatch
):
    monkeypatch.setenv("STOP", "300")
    stopped = vav(*VARIED, "--report", "s.html")
    assert (stopped.code, "--resume s.partial.json" in stopped.err) == (130, True)
    outcome = vav(*VARIED, "--report", "s.html", "--resume", "s.partial.json")
    assert (outcome.code, "It went on from" in outcome.out) == (1, True)
    assert re.search(r"load +2 +0 to 5\.9\d* +6\.0", outcome.out)
    assert vav(*first_command(tmp_path / "s.html")).code == 1
    assert vav(*VARIED[:8], "--world", "load=5").code == 0


def test_a_world_of_a_list_or_of_a_family_is_reached_too(vav, maps, tmp_path):
    (tmp_path / "east.py").write_text("def act(planes):\n    return 1\n")
    family = ("east:act", "--across", "vav/Archipelago-v0", "--env-arg", "size=3", "--count", 3)
    for arguments in (("right.npy", "--across", "maps"), family):
        survey = json.loads(
            vav("verify", *arguments, "--search", 0, "--report", "s.html", "--json").out
        )
        alone = json.loads(vav(*first_command(tmp_path / "s.html"), "--json").out)
        assert alone["audit"]["regret"] == max(row["regret"] or 0 for row in survey["worlds"])


def test_an_agent_is_trained_further_from_a_survey_or_a_report(vav, span, tmp_path):
    ppo = pytest.importorskip("stable_baselines3").PPO
    outcome = vav(*VARIED, "--factor", "heavy=span:heavy", "--report", "s.json")
    assert "predicts failure is" in outcome.out
    short = ("--env", "span:Bridge", "--steps", 1)
    assert vav("train", "--algo", "a2c", *short, "--out", "old.zip").code == 0
    outcome = vav("train", "--from", "s.json", *short, "--agent", "old.zip", "--seed", 1)
    assert "Trained A2C" in outcome.out
    assert "--seed 1 --vary load=0.0,9.0 --rule 'P(crash) <= 0.2'" in outcome.out
    old, new = (ppo.load(tmp_path / f"{name}.zip").policy for name in ("old", "old-retrained"))
    assert (old.value_net.weight - new.value_net.weight).abs().max() < 0.05
    vav(*VARIED[:8], "--env-arg", "load=7", "--report", "r.json")
    assert (
        vav("train", "--algo", "a2c", "--from", "r.json", *short, "--env-arg", "load=7").code == 0
    )
    assert "needs --env" in vav("train", "--from", "r.json").err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--vary", "wind=3"), "two finite numbers"),
        (("--vary", "wind=a,b"), "two finite numbers"),
        (("--vary", "load=1,2"), "Give each once"),
        (("--world", "load=2"), "does not go with --world"),
        (("--factor", "x=3"), "Cannot read the factor"),
        (("--resume", "span.py"), "must end in .json"),
    ],
)
def test_bad_input_to_vary_is_refused(vav, span, arguments, message):
    outcome = vav(*VARIED, *arguments)
    assert (outcome.code, message in outcome.err) == (2, True)
