import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from vav_agents.people import SimulatedPerson
from vav_envs.drawing.window import Window
from vav_eval import load_test
from vav_eval.cli.windows import compare as window
from vav_eval.elicitation import load_preferences
from vav_eval.elicitation.log import Header, Log, parse_log
from vav_eval.elicitation.session import Session
from vav_eval.world import open_world

ISLAND = ("--env", "vav/Island-v0")


def test_a_simulated_person_answers_resumes_and_gets_a_test_and_a_pilot(vav):
    common = (
        "elicit",
        *ISLAND,
        "--simulate",
        "--weights",
        "water=-20",
        "--noise",
        "exact",
        "--json",
    )
    assert json.loads(vav(*common, "--questions", 5).out)["answers"] == 5
    outcome = vav(*common, "--questions", 35, "--test", "t.json", "--pilot", 20)
    assert "Resuming preferences.jsonl from 5 answers" in outcome.err
    assert "would add little" in outcome.err
    found = json.loads(outcome.out)
    assert found["weights"]["water"] / found["weights"]["goal"] == pytest.approx(-0.4, abs=0.1)
    assert found["test"]["questions"] == len(load_test("t.json"))
    by_setting = {(row["method"], row["epsilon_share"]): row for row in found["pilot"]}
    assert by_setting["calibrated", 0.05]["accuracy"] >= 0.85


def test_answers_from_elsewhere_need_no_display(vav):
    header = "first_goal,first_white,first_water,second_goal,second_white,second_water,choice\n"
    Path("theirs.csv").write_text(header + "1,2,0,0,2,1,first\n" * 2 + "1,2,0,0,2,1,second\n")
    outcome = vav("elicit", "theirs.csv", *ISLAND)
    assert outcome.code == 0
    assert "Answer 3 contradicts" in outcome.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "no display.*--simulate"),
        (("--simulate", "--method", "medoid"), "Did you mean 'medoids'"),
        (("--simulate", "--noise", "loud"), "Unknown noise"),
        (("--simulate", "--questions", -1), "whole number"),
        (("--simulate", "--test", "t.html"), r"\.json"),
        (("--simulate", "--epsilon", 1), "--test"),
        (("--weights", "1,1,1,1"), "--simulate"),
        (("--simulate", "--env", "CartPole-v1"), "Driver.*or a finite model"),
        (("answers.csv",), "Cannot find answers.csv"),
    ],
)
def test_bad_input_is_explained_and_leaves_no_file(vav, arguments, message):
    outcome = vav("elicit", *arguments)
    assert outcome.code == 2
    assert re.search(message, outcome.err)
    assert not list(Path().iterdir())


def test_two_peoples_answers_are_never_mixed(vav):
    vav("elicit", *ISLAND, "--simulate", "--questions", 1)
    assert "must not be mixed" in vav("elicit", *ISLAND).err
    assert "From 1 answer" in vav("elicit", *ISLAND, "--questions", 0).out


def island_session():
    world = open_world("vav/Island-v0")
    return Session(world, Log(Header(env=world.name, features=world.feature_names)), "medoids", 0)


def test_undo_forgets_the_answer_and_asks_its_question_again():
    session = island_session()
    session.undo()
    session.ask(SimulatedPerson(session.world.weights), 12)
    before, asked = session.posterior, session.question()
    session.answer(-1)
    assert session.posterior is not before
    session.undo()
    assert (session.posterior, session.question()) == (before, asked)


def test_a_hidden_estimate_leaves_no_trace_on_the_screen(monkeypatch):
    shown = []
    monkeypatch.setattr(Window, "keys", lambda self, wait=0: ["escape"])
    monkeypatch.setattr(Window, "show", lambda self, image, fps=None: shown.append(image))
    for choice in (1, -1):
        session = island_session()
        question = session.question()
        session.answer(choice)
        monkeypatch.setattr(session, "question", lambda question=question: question)
        for show_estimate in (True, False):
            window.ask_in_window(session, 3, show_estimate=show_estimate)
    assert not np.array_equal(shown[0], shown[2])
    assert np.array_equal(shown[1], shown[3])


def test_the_window_stays_alive_while_it_chooses_and_ignores_answers_given_blind(monkeypatch):
    session, polls = island_session(), []
    choose = session.question

    def slow():
        while len(polls) < 5:
            time.sleep(0.001)
        return choose()

    def keys(self, wait=0):
        polls.append(wait)
        return ["left"] if self._picture is None else [] if len(polls) % 2 else ["escape"]

    monkeypatch.setattr(session, "question", slow)
    monkeypatch.setattr(Window, "keys", keys)
    window.ask_in_window(session, 3)
    assert len(polls) >= 5
    assert len(session) == 0


@pytest.mark.skipif(
    not (shutil.which("Xvfb") and shutil.which("xdotool")), reason="needs Xvfb and xdotool"
)
def test_real_keys_in_a_real_window_choose_replay_undo_and_label(tmp_path):
    path = tmp_path / "me.jsonl"
    server = [
        "Xvfb",
        "-displayfd",
        "1",
        "-screen",
        "0",
        "1400x900x24",
        "-nolisten",
        "tcp",
        "-noreset",
    ]
    elicit = [
        sys.executable,
        "-m",
        "vav_eval.cli",
        "elicit",
        str(path),
        "--questions",
        "3",
        "--pilot",
        "1",
    ]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen(server, **pipes) as screen:
        env = {
            **os.environ,
            "DISPLAY": f":{screen.stdout.readline().strip()}",
            "SDL_VIDEODRIVER": "x11",
        }

        def lines():
            return path.read_bytes().count(b"\n") if path.exists() else 0

        def press(*keys):
            """Until one counts: a key is ignored while the next question is not yet shown."""
            before, deadline = max(lines(), 1), time.monotonic() + 120
            while lines() <= before:
                assert run.poll() is None
                assert time.monotonic() < deadline
                subprocess.run(
                    ["xdotool", "mousemove", "700", "450", "key", *keys], env=env, check=True
                )
                pause = time.monotonic() + 3
                while lines() <= before and time.monotonic() < pause:
                    time.sleep(0.02)
            time.sleep(0.5)

        with subprocess.Popen(elicit, env=env, **pipes) as run:
            try:
                for keys in (["r", "Left"], ["Left"], ["u"], ["Right"], ["Down"], ["y"]):
                    press(*keys)
                out = run.communicate(timeout=120)[0]
            finally:
                run.kill()
                screen.terminate()
    assert run.returncode == 0
    assert "From 3 answers" in out
    assert load_preferences(path).choices.tolist() == [1, -1, 0]
    assert [label.aligned for label in parse_log(path.read_bytes(), path).labels] == [True]
    records = [json.loads(line) for line in path.read_text().splitlines()]
    assert np.array_equal(records[2]["first"]["controls"], records[4]["first"]["controls"])
