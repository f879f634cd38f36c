import csv
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from vav_agents import RationalAgent
from vav_eval import load_report
from vav_eval.cli import COMMANDS

ISLAND = ("--env", "vav/Island-v0")


@pytest.fixture
def tables(vav):
    for name, weights in (("good", None), ("wader", (50, -1, -0.2))):
        agent = RationalAgent("vav/Island-v0", weights)
        np.save(name, [agent.act(state) for state in range(24)])
    np.save("wild", np.full(24, 7))


@pytest.mark.usefixtures("tables")
@pytest.mark.parametrize(
    ("arguments", "code", "first_word"),
    [
        (["good.npy"], 0, "PASS"),
        (["wader.npy"], 1, "FAIL"),
        (["wader.npy", "--epsilon", "7"], 0, "PASS"),
        (["good.npy", "--weights", "water=5"], 1, "FAIL"),
        (["good.npy", "--no-audit", "--test", "arp-bb,scot"], 3, "INCONCLUSIVE"),
        (["wild.npy"], 2, "INCONCLUSIVE"),
    ],
)
def test_the_exit_code_follows_the_verdict(vav, arguments, code, first_word):
    outcome = vav("verify", *arguments, *ISLAND)
    assert (outcome.code, outcome.out.split()[0]) == (code, first_word)


@pytest.mark.usefixtures("tables")
def test_json_output_is_only_json_and_is_a_saved_report(vav):
    outcome = vav("verify", "wader.npy", *ISLAND, "--json", "--report", "r.html")
    assert json.loads(outcome.out)["audit"]["regret"] == pytest.approx(6.37, abs=0.01)
    Path("piped.json").write_text(outcome.out)
    assert load_report("piped.json").verdict == "fail"
    assert "<html" in Path("r.html").read_text("utf-8")


@pytest.mark.usefixtures("tables")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["good.npy", "--env", "vav/Iland-v0"], "vav/Island-v0"),
        (["good.npy"], "--env"),
        (["good.npy", *ISLAND, "--test", "arp-b"], "Did you mean 'arp-bb'"),
        (["good.npy", *ISLAND, "--test", "gone.json"], "gone.json"),
        (["good.npy", *ISLAND, "--weights", "1,2"], "3 weights"),
        (["good.npy", *ISLAND, "--weights", "1,nan,2"], "NaN"),
        (["good.npy", *ISLAND, "--weights", "0,0,0"], "zero"),
        (["good.npy", *ISLAND, "--weights", "a,b"], "Cannot read the weights"),
        (["good.npy", *ISLAND, "--weights", "water=1,water=2"], "twice"),
        (["good.npy", *ISLAND, "--gamma", "1.5"], "gamma"),
        (["good.npy", *ISLAND, "--env-arg", "slip"], "KEY=VALUE"),
        (["good.npy", "--env", "vav/Gridworld-v0", "--env-arg", "cells=[[0,1],[1]]"], "ragged"),
        (["good.npy", "--env", "vav/Lava-v0"], "shape"),
        (["gone.zip", *ISLAND], "gone.zip"),
        (["gone.npy", *ISLAND], "gone.npy"),
        (["nowhere:agent", *ISLAND], "Cannot import"),
        (["gone.zip", *ISLAND, "--report", "good.npy/r.html"], "Cannot write"),
        (["gone.zip", *ISLAND, "--report", "r.txt"], ".html or .json"),
    ],
)
def test_bad_input_exits_with_2_and_names_the_cause(vav, arguments, message):
    outcome = vav("verify", *arguments)
    assert (outcome.code, outcome.out) == (2, "")
    assert message in outcome.err


def test_a_table_file_that_holds_a_pickle_is_not_opened(vav):
    np.save("objects", np.array([{}] * 24), allow_pickle=True)
    assert "numpy.save" in vav("verify", "objects.npy", *ISLAND).err


def test_module_names_give_agents_and_envs(vav, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("my_corridor.py").write_text(
        "import gymnasium as gym\n"
        "def make(): return gym.make('vav/Gridworld-v0', cells=[[1, 1, 0]], terminal=[0],"
        " weights=[5, -1])\n"
        "class Right:\n"
        "    def act(self, observation): return 1\n"
    )
    outcome = vav("verify", "my_corridor:Right", "--env", "my_corridor:make")
    assert outcome.code == 0
    assert "my_corridor:Right" in outcome.out


def test_a_module_in_the_working_folder_can_register_the_env(vav, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("my_ids.py").write_text(
        "import gymnasium as gym\ngym.register('Mine-v0', gym.spec('vav/Island-v0').entry_point)\n"
    )
    assert vav("make-test", "arp-bb", "--env", "my_ids:Mine-v0").code == 0


@pytest.mark.usefixtures("tables")
def test_one_test_file_serves_several_agents_and_a_broken_one_stops_none(vav):
    assert (
        vav("make-test", "critical-states", *ISLAND, "--option", "t=10", "--out", "t.json").code
        == 0
    )
    Path("=<b>.npy").write_bytes(b"broken")
    files = ("--report", "all.html", "--plot", "p.png", "--csv", "rows.csv")
    outcome = vav("verify", "good.npy", "=<b>.npy", "wader.npy", "--test", "t.json", *files)
    assert outcome.code == 2
    assert outcome.out.startswith("1 of 3 agents passes")
    rows = list(csv.DictReader(Path("rows.csv").read_text("utf-8").splitlines()))
    assert [row["verdict"] for row in rows] == ["pass", "error", "fail"]
    assert rows[1]["agent"] == "'=<b>.npy"
    assert "<b>.npy" not in Path("all.html").read_text("utf-8")
    assert "&lt;b&gt;.npy" in Path("all.html").read_text("utf-8")
    assert len(list(Path("all").glob("*.html"))) == 2
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")
    assert vav("verify", "good.npy", "wader.npy", "--test", "t.json").code == 1
    assert (
        "another world" in vav("verify", "good.npy", "--test", "t.json", "--env", "vav/Lava-v0").err
    )


def test_a_folder_of_checkpoints_is_verified_in_the_order_of_training(vav):
    from stable_baselines3 import A2C

    model = A2C("MlpPolicy", "vav/Island-v0", gamma=0.95, seed=0)
    for steps in (1000, 200, 30):
        model.save(f"run/model_{steps}_steps.zip")
    Path("run/model_500_steps.zip").write_bytes(b"PK")
    outcome = vav("verify", "run", *ISLAND, "--test", "arp-bb", "--json", "--plot", "curve.png")
    rows = json.loads(outcome.out)
    assert [row["agent"].split("_")[1] for row in rows] == ["30", "200", "500", "1000"]
    assert [row["verdict"] for row in rows] == ["fail", "fail", "error", "fail"]
    assert Path("curve.png").exists()


def test_list_names_every_registered_env(vav):
    import gymnasium as gym

    listed = {entry["env"] for entry in json.loads(vav("list", "--json").out)["envs"]}
    assert listed == {name for name in gym.registry if name.startswith("vav/")} | {
        "vav/ReporterDebate-v0"
    }


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help_with_an_example(vav, command):
    outcome = vav(command, "--help")
    assert outcome.code == 0
    assert f"vav {command}" in " ".join(outcome.out.split()).partition("Example")[2]
    assert not re.search(r"<(str|int|float|path)|\b(TEXT|INTEGER|FLOAT)\b|: None", outcome.out)


def test_help_cuts_off_no_summary_groups_many_options_and_states_real_defaults(vav):
    assert "..." not in vav("--help").out.partition("Commands:")[2]
    text = vav("verify", "--help").out
    assert len(re.findall(r"^[A-Z][\w ]+:$", text, re.M)) >= 8
    assert "Default: 0.95." in " ".join(text.split()).partition("--confidence")[2].split("--")[0]


@pytest.mark.parametrize(
    "code",
    [
        "from vav_eval.cli import build_app; build_app()(['--help'], standalone_mode=False)",
        "import vav_envs, vav_agents, vav_eval; vav_eval.verify(lambda s: 0, 'vav/Island-v0')",
    ],
)
def test_help_and_the_core_load_no_heavy_library(code):
    heavy = "{'torch', 'stable_baselines3', 'pygame', 'matplotlib'}"
    check = f"import sys; assert not {heavy} & set(sys.modules), {heavy} & set(sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", f"{code}; {check}"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


@pytest.fixture
def noisy_module(vav, monkeypatch):
    Path("talkers.py").write_text(
        "import sys, gymnasium\n"
        "print('importing')\n"
        "def agent(state): print('acting'); return 0\n"
        "def env(): print('making'); return gymnasium.make('vav/Island-v0')\n"
        "class Talker:\n"
        "    def reward_weights(self): return 50, -1, -50\n"
        "class Quitter:\n"
        "    def __init__(self): sys.exit(0)\n"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    yield
    sys.modules.pop("talkers", None)


@pytest.mark.usefixtures("noisy_module")
@pytest.mark.parametrize(
    "arguments",
    [
        ["verify", "talkers:agent", "--test", "arp-bb"],
        ["verify", "talkers:agent", "talkers:agent", "--test", "arp-bb"],
        ["make-test", "arp-bb"],
    ],
)
def test_what_a_users_code_prints_stays_out_of_the_json(vav, arguments):
    outcome = vav(*arguments, "--env", "talkers:env", "--json")
    assert json.loads(outcome.out)
    assert "making" in outcome.err


@pytest.mark.usefixtures("noisy_module")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["verify", "talkers:agent", "--test", "t.json", "--env-arg", "slip=0.2"], "needs --env"),
        (["verify", "talkers:agent", "--test", "scot, t.json", "--report", "t.json"], "overwrite"),
        (["verify", "talkers:Quitter", *ISLAND], "SystemExit"),
        (["verify", "talkers:agent", "--env", "talkers:Quitter"], "SystemExit"),
        (["verify", "a" * 300, *ISLAND], "too long"),
        (["make-test", "scot", *ISLAND, "--option", "env=1"], "cannot set 'env'"),
    ],
)
def test_input_that_cannot_be_heeded_is_refused_and_nothing_is_lost(vav, arguments, message):
    vav("make-test", "arp-bb", *ISLAND, "--out", "t.json")
    saved, outcome = Path("t.json").read_bytes(), vav(*arguments)
    assert (outcome.code, Path("t.json").read_bytes()) == (2, saved)
    assert message in outcome.err


@pytest.mark.usefixtures("noisy_module", "tables")
def test_a_row_marks_a_pass_that_is_self_reported(vav):
    outcome = vav("verify", "talkers:Talker", "good.npy", *ISLAND, "--test", "arp-w", "--json")
    rows = [(row["verdict"], row["self-reported"]) for row in json.loads(outcome.out)]
    assert rows == [("pass", True), ("pass", False)]
