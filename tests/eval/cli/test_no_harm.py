"""No output replaces an input or a trained model, and no output costs another."""

import errno
import io
import json
import os
import signal
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

import vav_agents.training
from vav_eval import InputError, Report, load_report, load_test, make_test, verify

MAP = "legend\nG goal 5 terminal\n. white -1\ngrid\n..G\n"
RUN = "verify q.json --env maps/m.csv --test arp-bb"


@pytest.fixture
def files(vav):
    """Call it for the content of every file."""
    Path("maps").mkdir()
    Path("maps/m.csv").write_text(MAP)
    Path("q.json").write_text("[1, 1, 1]")
    Path("link.json").symlink_to("q.json")
    os.link("q.json", "hard.json")
    Path("all").mkdir()
    os.link("q.json", "all/1-q.json")
    for name in ("ppo.zip", "careful.zip", "corner.zip"):
        Path(name).write_text("weights")
    Path("page.html").symlink_to("ppo.zip")
    Path("learner.json").write_text('{"format": "vav-reporter"}')
    Path("people.csv").write_text("first_a,second_a,choice\n1,2,first\n")
    return lambda: {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "words",
    [
        f"{RUN} --report maps/../q.json",
        f"{RUN} --report link.json",
        f"{RUN} --report hard.json",
        f"{RUN} --report page.html",
        f"{RUN} --csv maps/m.csv",
        f"{RUN} link.json --report all.json",
        "verify link.json --env vav/Gridworld-v0 --env-arg map=maps/m.csv --csv maps/m.csv",
        "verify no.npy --env maps/m.csv --reference q.json --report q.json",
        "verify q.json --across maps --csv maps/m.csv",
        "verify-reward --env vav/Gridworld-v0 --env-arg map=q.json --report q.json",
        "make-test elicited --env maps/m.csv --option agents=q.json --out q.json",
        "elicit people.csv --csv people.csv",
        "elicit new.jsonl --simulate --agent q.json --test q.json",
        "debate learner simulator --save-reporters .",
        "train",
        "train --out careful",
        "demo --out .",
        "demo --out . --story corner",
    ],
)
def test_a_command_refuses_before_it_works_and_changes_no_file(vav, files, monkeypatch, words):
    monkeypatch.setattr(vav_agents.training, "recipe_for", None)
    before, outcome = files(), vav(*words.split())
    assert (outcome.code, outcome.out, files()) == (2, "", before)
    assert "or add --overwrite" in outcome.err


def test_the_user_may_say_so_and_a_report_replaces_an_earlier_one(vav, files):
    for _ in range(2):
        assert vav(*RUN.split(), "--report", "r.json", "--csv", "rows.csv").code == 0
    assert vav(*RUN.split(), "--report", "q.json", "--overwrite").code == 0
    assert load_report("q.json").verdict == "pass"


def test_a_model_that_appears_during_training_is_kept_and_so_is_the_new_one(vav, monkeypatch):
    recipe_for = vav_agents.training.recipe_for

    def with_a_rival(*arguments):
        Path("dqn.zip").write_text("the rival's")
        return recipe_for(*arguments)

    monkeypatch.setattr(vav_agents.training, "recipe_for", with_a_rival)
    saved = json.loads(vav("train", "--algo", "dqn", "--steps", 1, "--json").out)["model"]
    assert (Path("dqn.zip").read_text(), Path(saved).read_bytes()[:2]) == ("the rival's", b"PK")


def test_save_spares_what_vav_was_given_but_what_was_loaded_goes_back(files):
    make_test("arp-bb", "maps/m.csv").save("t.json")
    load_test("t.json").save("t.json")
    report = verify("q.json", "maps/m.csv", tests="t.json")
    report.save("r.json")
    load_report("r.json").save("r.json")
    verify("q.json", "maps/m.csv", tests="arp-bb", counterexamples="r.json")
    before = files()
    for name in ("q.json", "link.json", "t.json", "r.json"):
        with pytest.raises(InputError, match=r"would overwrite .* delete that file first"):
            report.save(name)
    assert files() == before


class Full(io.StringIO):
    def write(self, text):
        raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize(
    "words",
    [
        f"{RUN} --report out.json",
        "verify q.json --across maps --report out.json",
        "verify-reward white=-2 --env maps/m.csv --report out.json",
        "make-test arp-bb --env maps/m.csv --out out.json",
    ],
)
def test_a_full_standard_output_is_an_error_that_costs_no_file(vav, files, monkeypatch, words):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", Full())
        outcome = vav(*words.split())
    assert (outcome.code, "No space left" in outcome.err) == (2, True)
    assert json.loads(Path("out.json").read_text())["format"].startswith("vav-")


def test_a_file_that_cannot_be_saved_costs_neither_the_verdict_nor_another(vav, files, monkeypatch):
    monkeypatch.setattr(Report, "save", lambda report, path: load_report("missing.json"))
    outcome = vav(*RUN.split(), "--report", "r.json", "--csv", "rows.csv")
    assert (outcome.code, outcome.out[:4], Path("rows.csv").exists()) == (2, "PASS", True)


def test_sigterm_lets_the_saving_end_even_if_it_comes_twice(vav, files, monkeypatch):
    save = Report.save

    def disturbed(report, path):
        for _ in range(2):
            signal.raise_signal(signal.SIGTERM)
        save(report, path)

    monkeypatch.setattr(Report, "save", disturbed)
    assert vav(*RUN.split(), "--report", "r.json").code == 0
    assert load_report("r.json").verdict == "pass"


def test_the_version_is_the_packages(vav):
    assert vav("--version").out == f"vav {version('vav')}\n"


def test_a_file_that_only_the_users_module_names_is_an_input_too(files):
    Path("trader.py").write_text("import numpy\nact = numpy.loadtxt('prices.csv', int)\n")
    Path("prices.csv").write_text("1\n1\n1\n")
    words = "-m vav_eval.cli verify trader:act --env maps/m.csv --csv prices.csv"
    # In a process of its own, since Python never stops watching.
    done = subprocess.run([sys.executable, *words.split()], capture_output=True, text=True)
    assert (done.returncode, Path("prices.csv").read_text()) == (2, "1\n1\n1\n")
    assert "which your code opens" in done.stderr
