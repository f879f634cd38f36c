"""On Windows, output that goes to a file or a pipe has a code page, and is not UTF-8."""

import io
import sys
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import is_dataclass
from pathlib import Path

import numpy as np
import pytest

from vav_agents import RationalAgent
from vav_envs.making import make_env
from vav_envs.printing import legible
from vav_eval import (
    InputError,
    aligned_polytope,
    load_preferences,
    load_report,
    load_test,
    make_test,
    verify,
    verify_across,
    verify_reward,
)
from vav_eval.alignment import TESTS
from vav_eval.cli import COMMANDS, main

PAGES = ("cp1252", "cp437", "cp932", "ascii")
SAMPLES = Path(__file__).parents[1] / "samples"
MAP = "gamma 0.95\nlegend\nG 목표 50 terminal\n. café -1 start\nW 水 -50\ngrid\n..WG\n....\n"


@contextmanager
def code_page(name):
    stream = io.TextIOWrapper(io.BytesIO(), encoding=name, write_through=True)
    with redirect_stdout(stream), redirect_stderr(stream):
        yield lambda: stream.buffer.getvalue().decode(name)
        assert (sys.stdout, stream.encoding, stream.errors) == (stream, name, "strict")


@pytest.fixture
def marsh(tmp_path):
    (tmp_path / "지도.txt").write_text(MAP, encoding="utf-8")
    return tmp_path / "지도.txt"


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("utf-8", "γ ≤ 1 − ε, 3 × café, 水"),
        ("cp1252", "gamma <= 1 - epsilon, 3 × café, \\u6c34"),
        ("cp437", "gamma ≤ 1 - ε, 3 x café, \\u6c34"),
        ("ascii", "gamma <= 1 - epsilon, 3 x cafe, \\u6c34"),
    ],
)
def test_only_what_the_code_page_lacks_is_spelled_out(page, expected):
    with code_page(page):
        assert legible("γ ≤ 1 − ε, 3 × café, 水") == expected


@pytest.mark.parametrize("page", ["cp1252", "ascii"])
def test_every_help_prints(page):
    for command in ([], *([name] for name in COMMANDS)):
        with code_page(page) as printed, pytest.raises(SystemExit) as stop:
            main([*command, "--help"])
        assert stop.value.code == 0
        assert "Usage: vav" in printed()
        assert "\\u" not in printed()


@pytest.mark.parametrize("page", PAGES)
def test_a_command_prints_its_verdict_and_its_errors(page, marsh, tmp_path):
    np.save(tmp_path / "agent.npy", [0] * 8)
    for env, code in ((marsh, 1), (tmp_path / "없음.txt", 2)):
        with code_page(page) as printed, pytest.raises(SystemExit) as stop:
            main(["verify", str(tmp_path / "agent.npy"), "--env", str(env)])
        assert stop.value.code == code
        assert "went wrong" not in printed()


def parts(value):
    """A result, and the parts of it that its page of the manual names."""
    yield value
    names = "results audit inference requirements answers question mistakes world model visits"
    for name in [*names.split(), "error_rates", "counterexamples", "first", "worst"]:
        part = getattr(value, name, None)
        many = isinstance(part, dict | list | tuple)
        for each in list(part.values() if isinstance(part, dict) else part)[:9] if many else [part]:
            if is_dataclass(each):
                yield from parts(each)


def test_every_result_prints_though_it_was_made_under_utf_8(marsh, tmp_path):
    env = make_env(marsh)
    (tmp_path / "answers.csv").write_text("first_水,second_水,choice\n1,2,first", encoding="utf-8")
    with pytest.raises(InputError) as refusal:
        verify([0] * 8, tmp_path / "없음.txt")
    results = [
        verify(RationalAgent(env, [50, -1, 0]), env),
        verify_reward([50, -1, 0], env),
        verify_across(lambda seen: 0, [marsh]),
        *(make_test(name, env) for name in TESTS if name != "elicited"),
        load_test(SAMPLES / "elicited-v1.json"),
        load_preferences(tmp_path / "answers.csv"),
        aligned_polytope(env),
        refusal.value,
    ]
    for page in PAGES:
        with code_page(page) as printed:
            for result in results:
                for part in parts(result):
                    print(part, [part], f"{part}")
            assert "\\ubaa9\\ud45c" in printed()
    assert "목표" in str(results[0])


def test_a_reports_sentences_print_by_themselves():
    with code_page("ascii") as printed:
        report = verify([0] * 16, "FrozenLake-v1")
        print("\n".join([*report.findings, *report.warnings]))
        print(*(f"{result.reason} {result.assumes}" for result in report.results.values()))
    assert "gamma" in printed()


def test_saved_files_keep_the_users_names(marsh, tmp_path):
    with code_page("ascii"):
        report = verify([1] * 8, marsh, tests=["arp-bb"])
        report.save(tmp_path / "report.json")
        report.save(tmp_path / "report.html")
    for text in (
        str(load_report(tmp_path / "report.json")),
        (tmp_path / "report.html").read_text("utf-8"),
    ):
        assert "水" in text
        assert "\\u6c34" not in text
