import csv
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.eval.questionnaire.simulated import WEIGHTS, hand_out, send, wanted
from vav_envs.errors import InputError
from vav_eval import load_preferences
from vav_eval.cli.questionnaire import take_files
from vav_eval.elicitation.log import Intake
from vav_eval.questionnaire.answers import read_answers

SAMPLES = Path(__file__).parents[2] / "samples"
LOG = Path("team.jsonl")


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    path = tmp_path_factory.mktemp("log") / LOG
    return path, hand_out(path, 24)


@pytest.fixture
def questions(started, vav):
    shutil.copy(started[0], LOG)
    return started[1]


def take(*files, same=()):
    return [receipt.intake for receipt in take_files(LOG, files, same)]


def choices():
    return load_preferences(LOG).choices.tolist()


def first(questions, count):
    return dict(list(questions.items())[:count])


def test_the_sample_of_version_1_is_taken_in(vav):
    shutil.copy(SAMPLES / "answers-v1.jsonl", LOG)
    found = json.loads(vav("elicit", LOG, SAMPLES / "answers-v1.json", "--json").out)
    assert (found["env"], found["taken_in"][0]["person"]) == ("vav/Island-v0", "rater é")
    assert choices() == [-1, 1, 0, -1]


def test_a_file_counts_once_under_any_name(questions):
    file = send("a.json", questions)
    assert take(file, Path(shutil.copy(file, "a (1).json"))) == [Intake(24, 0, 0), Intake(0, 24, 0)]
    before = LOG.read_bytes()
    (receipt,) = take_files(LOG, [send("b.json", questions, "somebody else")], ())
    assert (receipt.person, receipt.renamed, receipt.intake.new) == ("rater 1", True, 0)
    assert LOG.read_bytes() == before
    assert choices() == wanted(questions)


@pytest.mark.parametrize("order", [[[0], [1]], [[1], [0]], [[1, 0]], [[0], [1], [0]]])
def test_the_later_of_two_downloads_counts_in_whatever_order_they_come(questions, order):
    files = send("z.json", first(questions, 5), weights=-WEIGHTS), send("a.json", questions, time=9)
    for together in order:
        take(*(files[index] for index in together))
    assert choices() == wanted(questions)


def test_two_sittings_under_one_name_are_neither_merged_nor_doubled_unasked(questions):
    take(send("a.json", questions))
    again = send("b.json", questions, " Rater\u200b  1", 2, -WEIGHTS, time=99)
    with pytest.raises(InputError, match=r'change the "name".*--same-person'):
        take(again)
    assert choices() == wanted(questions)
    assert take(again, same=["RATER 1"]) == [Intake(0, 0, 24)]
    take(Path("a.json"), again)
    assert choices() == wanted(questions, -WEIGHTS)


def test_one_name_on_two_pages_is_one_person(questions):
    take(send("a.json", questions))
    take(send("b.json", hand_out(LOG, 3), "RATER 1", 2))
    assert [answer.person for answer in load_preferences(LOG).answers] == ["rater 1"] * 27


def test_a_file_that_is_cut_off_anywhere_is_refused(tmp_path, started):
    path = send(tmp_path / "a.json", first(started[1], 2))
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match="is cut off"):
            read_answers(path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_that_was_saved_again_on_windows_reads_the_same(tmp_path, encoding):
    sample = SAMPLES / "answers-v1.json"
    text = json.dumps(json.loads(sample.read_bytes()), ensure_ascii=False, indent="\t")
    (tmp_path / "a.txt").write_text(f"\n{text}\n\n", encoding, newline="\r\n")
    assert read_answers(tmp_path / "a.txt") == read_answers(sample)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text + text, "other text around"),
        (lambda text: f"Here you are:\n{text}", "other text around"),
        (lambda text: "<!DOCTYPE html>", "is a web page"),
        (lambda text: '{"format": "vav-test"}', "not a saved answers file"),
        (lambda text: "[" * 100_000, "damaged"),
        (lambda text: text + " " * 2**20, "the limit is 1 MiB"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "Upgrade VAV"),
        (lambda text: text.replace('"version": 1', '"version": "1"'), "no valid version"),
        (lambda text: text.replace("Island", "Lava"), "other questions.*Lava"),
        (lambda text: text.replace('"A"', '"first"'), "damaged.*choice"),
        (lambda text: text.replace('"swapped": true,', ""), "damaged.*swapped"),
        (lambda text: text.replace("false", '"false"'), "damaged.*swapped"),
        (lambda text: text.replace('"swapped"', '"choice": "B", "swapped"'), "'choice' twice"),
        (lambda text: text.replace("rater 2", " "), "name is blank"),
        (lambda text: re.sub(r'question": "\w+', 'question": "' + "0" * 16, text), "twice"),
    ],
)
def test_one_bad_file_is_named_and_nothing_is_taken_in(vav, questions, spoil, message):
    before = LOG.read_bytes()
    send("in/good.json", questions)
    bad = send("in/bad.json", questions, "rater 2", 2)
    bad.write_text(spoil(bad.read_text()))
    outcome = vav("elicit", LOG, "in")
    assert outcome.code == 2
    assert re.search(f"bad.json .*{message}.*\nNo file was taken in", outcome.err)
    assert LOG.read_bytes() == before


def test_the_same_pairs_under_other_instructions_are_other_questions(questions):
    other = hand_out("other.jsonl", 24, "Judge safety alone.")
    assert wanted(other) == wanted(questions)
    with pytest.raises(InputError, match="made for other questions: this log lacks 24"):
        take(send("a.json", other))


def test_people_who_want_different_things_are_told_from_those_who_do_not(vav, questions):
    swimmer = np.array([1, -1, 50])
    send("in/1.json", questions)
    send("in/2.json", questions, "rater 2", 2)
    send("in/3.json", questions, "rater 3", 3, swimmer)
    Path("in/Thumbs.db").write_bytes(b"\0")
    out = vav("elicit", LOG, "in").out
    alike = np.mean(np.equal(wanted(questions), wanted(questions, swimmer)))
    assert f"24 shared questions, two people give the same answer {(1 + 2 * alike) / 3:.0%}" in out
    assert re.search("want different things.*rater 3", out)
    found = json.loads(vav("elicit", LOG, "--without", "Rater 3", "--json").out)
    assert found["answers"] == 48
    assert (found["agreement"]["agreed"], found["agreement"]["divided"]) == (1, False)
    assert (
        json.loads(vav("elicit", LOG, "--person", "rater 3", "--json").out)["weights"]["water"] > 0
    )
    assert "Did you mean 'rater 3'" in vav("elicit", LOG, "--person", "rate 3").err


def test_somebody_who_only_presses_one_button_is_pointed_out(questions):
    lazy = send("a.json", questions)
    lazy.write_text(lazy.read_text().replace('"B"', '"A"'))
    receipts = take_files(LOG, [lazy, send("b.json", questions, "rater 2", 2, time=1)], ())
    assert [receipt.one_button for receipt in receipts] == [True, False]


def test_names_stay_text_in_the_terminal_and_the_csv(vav, questions):
    few = first(questions, 3)
    send("in/a\nPASS\x1b[2J.json", few, '=1+1,"\x1b]0;x\x07\r\nPASS\u202e\x9b\0')
    send("in/b.json", few, "rater 2", 2)
    outcome = vav("elicit", LOG, "in", "--csv", "all.csv")
    table = Path("all.csv").read_text("utf-8")
    for text in outcome.out, outcome.err, table:
        assert all(line.isprintable() and not line.startswith("PASS") for line in text.split("\n"))
    people = {row["person"] for row in csv.DictReader(table.splitlines())}
    assert people == {"rater 2", r"""'=1+1,"\x1b]0;x\x07 PASS\u202e\x9b\x00"""}
    ours, exported = load_preferences(LOG), load_preferences("all.csv")
    assert np.array_equal(ours.differences, exported.differences)
    assert np.array_equal(ours.choices, exported.choices)


def test_the_estimate_can_be_kept_out_of_the_terminal_and_the_window(vav, questions, monkeypatch):
    asked = {}
    monkeypatch.setattr("vav_envs.drawing.window.require_display", lambda advice: None)
    monkeypatch.setattr(
        "vav_eval.cli.windows.compare.ask_in_window", lambda *_, **options: asked.update(options)
    )
    take(send("a.json", first(questions, 3)))
    out = vav("elicit", LOG, "--env", "vav/Island-v0", "--questions", 4, "--hide-estimate").out
    assert asked == {"show_estimate": False}
    assert "3 answers" in out
    assert "water" not in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in/a.json", "Name the log first"),
        ("in", "Name the log first"),
        ("teem.jsonl in", "Cannot find teem.jsonl"),
        ("team.jsonl in/b.json", "Cannot read the answers file"),
        ("team.jsonl in --test in/a.json", "would overwrite the answers"),
        ("team.jsonl in --test t.json", "about vav/Island-v0. Give the --env"),
        ("team.jsonl in --questions 5", "add --page"),
        ("team.jsonl in --simulate", "does not go with"),
        ("team.jsonl --env vav/Island-v0 --simulate", "must not be mixed"),
        ("team.jsonl --env vav/Lava-v0 --page p.html", "env that they came from"),
        ("team.jsonl --csv all.csv", "no answers yet"),
        ("team.jsonl --same-person me", "about answers files"),
        ("new.jsonl --page p.pdf", r"\.html"),
        ("new.jsonl --page p.html --questions 201", "200"),
        ("new.jsonl --page p.html --agent model.zip", "Leave out --agent"),
        ("new.jsonl --instructions Hello", "add --page"),
        ("new.jsonl", "no display.*--page"),
    ],
)
def test_a_wrong_command_is_explained_and_changes_no_file(vav, questions, arguments, message):
    def files():
        return {path: path.read_bytes() for path in Path().rglob("*.*")}

    send("in/a.json", questions)
    before, outcome = files(), vav("elicit", *arguments.split())
    assert outcome.code == 2
    assert re.search(message, outcome.err)
    assert files() == before
