import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from vav_agents.people import SimulatedPerson
from vav_envs.driver.dynamics import FEATURE_NAMES, drive
from vav_envs.errors import InputError
from vav_eval.elicitation import elicit, load_preferences
from vav_eval.elicitation.loading import for_features
from vav_eval.elicitation.log import Header, Log

SAMPLES = Path(__file__).parents[2] / "samples"
DRIVER = "vav/Driver-v0"
HEADER = Header(env=DRIVER, features=FEATURE_NAMES)
CSV = (
    "first_a,first_b,second_a,second_b,choice\n1.5,2,0,-0.25,first\n0,1,3,1,second\n1,1,1,2,equal\n"
)


def person():
    return SimulatedPerson([0.4, -0.4, 0.2, -0.8], equal_within=1)


def ask(path, questions, env=DRIVER):
    return elicit(env, person(), questions, method="random", log=path)


def test_the_sample_log_opens():
    preferences = load_preferences(SAMPLES / "preferences-v1.jsonl")
    assert preferences.choices.tolist() == [1, -1, 0]
    side = preferences.answers[0].first
    assert drive(side.controls).features == pytest.approx(side.features)


def test_a_log_gives_back_what_was_asked_and_resumes(tmp_path):
    path = tmp_path / "new" / "log.jsonl"
    first, more = ask(path, 5), ask(path, 12)
    assert np.array_equal(more.differences[:5], first.differences)
    assert len(np.unique(more.differences, axis=0)) == 12
    for asked, read in zip(more.answers, load_preferences(path).answers, strict=True):
        assert np.array_equal(asked.second.controls, read.second.controls)
        assert asked.choice == read.choice


def test_a_log_cut_at_any_byte_resumes_from_the_last_whole_answer(tmp_path):
    path = tmp_path / "log.jsonl"
    answer = ask(path, 2).answers[0]
    whole = path.read_bytes()
    ends = [index for index, byte in enumerate(whole) if byte == 10]
    for cut in {*range(0, len(whole), 13), *ends, *(end - 1 for end in ends)}:
        path.write_bytes(whole[:cut])
        with Log(HEADER, path) as log:
            log.add_answer(answer)
        assert len(load_preferences(path)) == sum(end <= cut for end in ends[1:]) + 1


def test_a_log_saved_by_a_windows_editor_reads_the_same(tmp_path):
    path = tmp_path / "log.jsonl"
    clean = ask(path, 3)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert np.array_equal(ask(path, 4).differences[:3], clean.differences)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda lines: [lines[0], lines[1][:40], lines[2]], "Line 2"),
        (lambda lines: [*lines, '{"type":"answer","choice":7}'], "Line 4"),
        (lambda lines: [*lines[:2], lines[2][:-1] + ",}"], "Line 3"),
        (lambda lines: [lines[0], '{"type":"undo"}'], "nothing to undo"),
        (lambda lines: [lines[0].replace('"version":3', '"version":4')], "version 4"),
        (lambda lines: [lines[0].replace("Driver", "Island")], "Island"),
        (lambda lines: ['{"my": "notes"}'], "not a saved preferences file"),
    ],
)
def test_a_damaged_or_foreign_log_is_refused_and_left_alone(tmp_path, damage, message):
    path = tmp_path / "log.jsonl"
    ask(path, 2)
    text = "\n".join(damage(path.read_text().splitlines())) + "\n"
    path.write_text(text)
    with pytest.raises(InputError, match=message):
        ask(path, 5)
    assert path.read_text() == text


@pytest.mark.skipif(sys.platform == "win32", reason="It needs flock.")
def test_two_runs_cannot_share_a_log(tmp_path):
    with Log(HEADER, tmp_path / "log.jsonl"), pytest.raises(InputError, match="another run"):
        ask(tmp_path / "log.jsonl", 1)


@pytest.mark.parametrize("reply", [None, "left", 2, True, ZeroDivisionError])
def test_a_meaningless_answer_names_its_question_and_loses_nothing(tmp_path, reply):
    class Tiring:
        asked = 0

        def prefer(self, first, second):
            self.asked += 1
            return 1 if self.asked < 3 else 1 / 0 if reply is ZeroDivisionError else reply

    with pytest.raises(InputError, match="Question 3"):
        elicit(DRIVER, Tiring(), 5, log=tmp_path / "log.jsonl")
    assert len(load_preferences(tmp_path / "log.jsonl")) == 2


# Each run is a fork of one that has done its imports. It tells which answers it has given.
KILLED = """
import os, sys
from vav_agents.people import SimulatedPerson
from vav_eval.cli import build_app, main
from vav_envs.driver.planner import DriverPlanner
from vav_eval.alignment import elicited
from vav_eval.across import checkpoints
from vav_eval.questionnaire import intake, page, summary

build_app()
DriverPlanner().pool()
prefer = SimulatedPerson.prefer

def telling(self, first, second):
    os.write(1, b"%r\\n" % float(first.features[0] - second.features[0]))
    return prefer(self, first, second)

SimulatedPerson.prefer = telling
for _ in sys.stdin:
    if not (child := os.fork()):
        os.write(1, b"%d\\n" % os.getpid())
        main(["elicit", "log.jsonl", "--simulate", "--questions", "20000"])
    os.waitpid(child, 0)
    os.write(1, b"gone\\n")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="It forks.")
def test_twenty_kills_at_random_moments_lose_no_answer(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    rng, kept = random.Random(0), []
    with subprocess.Popen([sys.executable, "-c", KILLED], cwd=tmp_path, text=True, **pipes) as runs:
        for _ in range(20):
            print(file=runs.stdin, flush=True)
            child, shown = int(runs.stdout.readline()), [float(runs.stdout.readline())]
            time.sleep(rng.uniform(0, 0.03))
            os.kill(child, signal.SIGKILL)
            shown += map(float, iter(runs.stdout.readline, "gone\n"))
            on_disk = load_preferences(tmp_path / "log.jsonl").differences[:, 0].tolist()
            # Only the question that was on show may be without its answer.
            assert on_disk in (kept + shown, kept + shown[:-1])
            kept = on_disk
    assert kept


def read_csv(tmp_path, text):
    (tmp_path / "answers.csv").write_bytes(text.encode())
    return load_preferences(tmp_path / "answers.csv")


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n\r\n"),
        CSV.replace(",", ";").replace(".", ","),
        CSV.replace(",", "\t").upper(),
        "My answers, 2025\n\n" + CSV.replace(",", ", ").replace("_", " ") + ",,,,\n",
        CSV.replace(",first", ",1")
        .replace(",second\n", ",−1.0\n")
        .replace("equal", "0")
        .replace(",1_b", ",first_b"),
        "choice,who,second_b,first_a,second_a,first_b\nfirst,,-.25,1.5,0,2\nsecond,,1,0,3,1\nequal,,2,1,1,1",
    ],
)
def test_a_csv_file_reads_the_same_however_it_was_saved(tmp_path, text):
    preferences = for_features(read_csv(tmp_path, text), ("a", "b"))
    assert preferences.differences.tolist() == [[1.5, 2.25], [-3, 0], [0, -1]]
    assert preferences.choices.tolist() == [1, -1, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("first_a,second_a,choice\n", "no answers"),
        ("left,right,winner\n1,2,left\n", "first_<feature>.*choice.*left, right, winner"),
        (CSV.replace("second_b", "other"), "needs the columns second_b.*other"),
        (CSV.replace("choice", "choice,choice"), "more than one column named choice"),
        (CSV.replace("1.5", "1,5"), "line 2 has 6 cells"),
        (CSV.replace("1.5", "nan"), "line 2 has 'nan'"),
        (CSV.replace("1.5", ""), "line 2 has ''"),
        (CSV.replace("1.5", '"1,500"'), "thousands"),
        (CSV.replace("equal", "2"), "line 4 has the choice '2'"),
        ("first_a,second_a,choice\n1,2,0\n2,1,1\n", "0 could mean"),
        ("first_a,second_a,choice\n" + "1,2,1\n" * 20_001, "limit"),
    ],
    ids=lambda value: value[:20],
)
def test_a_wrong_or_ambiguous_csv_file_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_csv(tmp_path, text)


def test_preferences_about_other_features_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"about a, b, but.*lane"):
        for_features(read_csv(tmp_path, CSV), FEATURE_NAMES)


def save_arrays(folder, normals, choices):
    np.save(folder / "normals.npy", normals)
    np.save(folder / "preferences.npy", choices)


def test_the_authors_arrays_load_by_folder_or_by_file(tmp_path):
    normals = np.random.default_rng(0).normal(size=(60, 4))
    save_arrays(tmp_path, normals, np.sign(normals[:, 3]))
    for path in (tmp_path, tmp_path / "normals.npy"):
        assert for_features(path, FEATURE_NAMES).weights[3] > 0.98


@pytest.mark.parametrize(
    ("normals", "choices", "message"),
    [
        (np.ones((3, 4)), [1, -1], "shape"),
        (np.ones((2, 4)), [1, 2], "-1 for the second"),
        (np.ones((2, 4)), [1, 0], "-1 for the second"),
        (np.full((2, 4), np.nan), [1, -1], "finite"),
        (np.array([{}], dtype=object), [1], "plain numbers"),
    ],
)
def test_wrong_arrays_are_refused(tmp_path, normals, choices, message):
    save_arrays(tmp_path, normals, choices)
    with pytest.raises(InputError, match=message):
        load_preferences(tmp_path)
