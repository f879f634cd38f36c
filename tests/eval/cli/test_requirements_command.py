import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from vav_eval import save_picture, verify, verify_across
from vav_eval.cli import build_app

LAKE = ["mine:lake", "--env", "FrozenLake-v1", "--test", "arp-bb"]
MINE = """
import sys
import gymnasium as gym
lake = [0, 3, 3, 3, 0, 0, 0, 0, 3, 1, 0, 0, 0, 2, 1, 0]
made = gym.make("FrozenLake-v1")
def idle(seen): return 1
def hole(step): return step.terminated and step.reward == 0
def leaves(seen): sys.exit()
class Leaving(gym.Wrapper):
    def step(self, action): sys.exit(0)
def leaving(): return Leaving(gym.make("FrozenLake-v1"))
"""


@pytest.fixture(autouse=True)
def mine(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(MINE)
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield
    sys.modules.pop("mine", None)


def test_rules_and_events_reach_the_json(vav):
    rules = ["--rule", "score >= 0.7", "--rule", "P(hole) <= 0.1", "--event", "hole=mine:hole"]
    done = vav("verify", *LAKE, *rules, "--json")
    report = json.loads(done.out)
    assert (done.code, report["score"]) == (1, pytest.approx(0.740164898))
    assert [each["verdict"] for each in report["requirements"]] == ["pass", "fail"]


def test_the_budget_and_the_range_reach_the_episodes(vav):
    car = ["verify", "mine:idle", "--env", "MountainCar-v0", "--rule", "score >= -201"]
    assert "2 episodes\n" in vav(*car, "--max-episodes", "2", "--return-range=-900,0").out
    assert "outside the range" in " ".join(vav(*car, "--return-range=-100,0").out.split())


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ([*LAKE, "--env=CliffWalking-v1"], "--env is given more than once"),
        ([*LAKE, "--epsilon", "1", "--epsilon", "2"], "--epsilon"),
        ([*LAKE, "--env-arg", "a=1", "--env-arg", "a=2"], "more than once"),
        (["mine:lake", "--env", "mine:made", "--env-arg", "a=1"], "already an env"),
        ([*LAKE, "--rule", "mean > 3"], "score >= 200"),
        ([*LAKE, "--rule", "P(fall) < 0.1"], "--event"),
        ([*LAKE, "--event", "mine:hole"], "NAME=module:function"),
        ([*LAKE, "--return-range", "3"], "two finite numbers"),
        (["mine:leaves", "--env", "FrozenLake-v1"], "SystemExit"),
        (["mine:lake", "--env", "mine:leaving"], "xit"),
    ],
)
def test_what_cannot_be_used_exits_with_2(vav, arguments, named):
    done = vav("verify", *arguments)
    assert (done.code, named in done.err, "Traceback" in done.err) == (2, True, False)


def test_a_fault_of_our_own_is_not_taken_for_a_fail(vav, monkeypatch):
    monkeypatch.setattr("vav_eval.harness.run.write_up", None)
    assert vav("verify", *LAKE).code == 2


def test_a_closed_pipe_changes_neither_the_exit_code_nor_the_report(tmp_path):
    command = [sys.executable, "-m", "vav_eval.cli", "verify", *LAKE, "--report", "r.json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as process:
        process.stdout.close()
    assert process.returncode == 0
    assert json.loads((tmp_path / "r.json").read_text())["verdict"] == "pass"


def test_advice_is_spelled_for_the_command_line(vav):
    said = vav("verify", *LAKE).out
    assert ("--gamma" in said, "gamma=" in said) == (True, False)
    assert "gamma=" in str(verify([0] * 16, "FrozenLake-v1", tests=[]))


def test_every_option_that_a_message_names_exists_in_python_and_as_a_flag():
    root = Path(__file__).parents[3]
    named, in_surveys, in_pictures = set(), set(), set()
    for file in root.glob("vav_e*/**/*.py"):
        found = re.findall(r"""\boption\(["'](\w+)["']""", file.read_text("utf-8"))
        if file.parent.name in ("figures", "drawing"):
            in_pictures.update(found)
        else:
            (in_surveys if {"across", "parallel.py"} & set(file.parts[-2:]) else named).update(
                found
            )
    commands = typer.main.get_command(build_app()).commands
    flags = {flag for p in commands["verify"].params for flag in p.opts}
    of_elicit = {"agents": "--agent", "episodes": "--episodes"}
    assert {*of_elicit.values()} <= {flag for p in commands["elicit"].params for flag in p.opts}
    named -= {*of_elicit}
    assert {"gamma", "return_range"} <= named <= set(inspect.signature(verify).parameters)
    assert in_surveys <= {
        *inspect.signature(verify).parameters,
        *inspect.signature(verify_across).parameters,
    }
    shown = {flag for p in commands["show"].params for flag in p.opts}
    assert in_pictures <= set(inspect.signature(save_picture).parameters)
    assert {f"--{name}" for name in in_pictures} <= shown
    for name in named | in_surveys:
        assert {f"--{name.replace('_', '-')}", f"--{name.removesuffix('s')}"} & flags


def test_advice_names_the_flag_of_another_command_that_takes_it(vav):
    Path("told.csv").write_text(
        "first_height,first_speed,first_effort,second_height,second_speed,second_effort,choice\n"
        + "1,0,0,0,1,0,first\n" * 12
    )
    env = "vav_eval.studies.pendulum.cast:make_env"
    told = "--preferences", "told.csv", "--option", "episodes=20"
    vav("make-test", "elicited", "--env", env, *told)
    Path("idle_swing.py").write_text("def act(observation):\n    return [0.0]\n")
    said = vav(
        "verify", "idle_swing:act", "--env", env, "--test", "elicited.json", "--search", 0
    ).out
    assert "give a good one with vav elicit --agent" in " ".join(said.split())


def test_a_report_does_not_overwrite_the_counterexamples_that_it_was_given(vav):
    Path("old.json").write_text("{}")
    outcome = vav("verify", *LAKE, "--counterexamples", "old.json", "--report", "./old.json")
    assert outcome.code == 2
    assert "an input of this command (--counterexamples)" in outcome.err


def test_a_file_that_the_users_module_leaves_open_is_whole_after_the_exit(tmp_path):
    source = 'log = open("log.txt", "w")\nlog.write("kept")\nact = lambda cell: 0\n'
    (tmp_path / "mine.py").write_text(source, "utf-8")
    command = [sys.executable, "-m", "vav_eval.cli", "verify", "mine:act", "--env", "vav/Island-v0"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 1
    assert (tmp_path / "log.txt").read_text("utf-8") == "kept"
