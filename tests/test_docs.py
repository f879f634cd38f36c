"""The manual's examples run, its commands exist, and the output that it quotes is real.

A page's blocks run in order, in one empty folder. A ``python`` block is run, or is saved if it has
a ``title="NAME.py"``. On the task pages the ``sh`` blocks run too, and a ``text`` block is what the
block before it printed, with ``...`` for what is left out. A comment on the line above a block
makes an exception:

``<!-- not run: WHY -->``  It needs a person, or the reader's own files.
``<!-- numbers vary -->``  This output comes from a trained network, so only its words are compared.
``<!-- slow -->``          It runs only with ``VAV_SLOW_DOCS=path/to/rl-trained-agents``.
"""

import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
import typer

from vav_eval.cli import build_app
from vav_eval.episodes.checking import _QUIET_STEPS
from vav_eval.harness.searching import SMALL_STEPS

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
TASK_PAGES = [ROOT / "README.md", DOCS / "index.md", *DOCS.glob("how-to/*.md")]
SHELLS = ("sh", "bash", "console")
INSTALLING = ("pip ", "git ", "make ", "cd ")
TRAINED_AGENTS = os.environ.get("VAV_SLOW_DOCS") and Path(os.environ["VAV_SLOW_DOCS"]).resolve()
NUMBER = r"-?\d+(?:[.,]\d+)*(?:e[+-]\d+)?"


class Block(NamedTuple):
    comment: str
    language: str
    file: str
    text: str

    @property
    def commands(self):
        lines = (line.removeprefix("$ ") for line in self.text.replace("\\\n", " ").splitlines())
        return [line for line in lines if shlex.split(line, comments=True)]


def blocks(page):
    fenced = r'^(?:<!-- ([^\n]*) -->\n+)?```(\w*)(?: title="([^"]*)")?\n(.*?)^```'
    return [Block(*found) for found in re.findall(fenced, page.read_text("utf-8"), re.M | re.S)]


def pages_with(*languages):
    return [page for page in PAGES if any(block.language in languages for block in blocks(page))]


def each(pages):
    return pytest.mark.parametrize("page", sorted(pages), ids=lambda p: str(p.relative_to(ROOT)))


def quotes(quoted, printed, numbers_vary=False):
    """Whether these are the same words, however the lines are broken."""
    quoted, printed = " ".join(quoted.split()), " ".join(printed.split())
    if numbers_vary:
        quoted, printed = re.sub(NUMBER, "0", quoted), re.sub(NUMBER, "0", printed)
    pattern = ".*".join(re.escape(part.strip()) for part in quoted.split("..."))
    return re.fullmatch(pattern, printed) is not None


@pytest.fixture
def shell(vav, capsys, tmp_path, monkeypatch):
    """Run one command, and return what it prints: in this process if possible, for speed."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    if TRAINED_AGENTS:
        Path("rl-trained-agents").symlink_to(TRAINED_AGENTS)

    def run(command):
        match shlex.split(command, comments=True):
            case ["vav", name, *arguments]:
                outcome = vav(name, *arguments)
                verdicts = (1, 3) if name.startswith("verify") else ()
                assert outcome.code in (0, *verdicts), f"{command}\n{outcome.err}"
                return outcome.out
            case ["python", script]:
                runpy.run_path(script, run_name="__main__")
                return capsys.readouterr().out
        done = subprocess.run(command, shell=True, capture_output=True, text=True)
        assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
        return done.stdout

    yield run
    for script in tmp_path.glob("*.py"):  # Another page may have a module of the same name.
        sys.modules.pop(script.stem, None)


@each({*pages_with("python"), *TASK_PAGES})
def test_the_examples_run_and_print_what_is_quoted(page, shell, capsys, monkeypatch):
    is_task, namespace, printed = page in TASK_PAGES, {"__name__": "__main__"}, None
    if is_task:  # They quote the search and the checks at the length that a reader gets.
        monkeypatch.setattr("vav_eval.episodes.checking._QUIET_STEPS", _QUIET_STEPS)
        monkeypatch.setattr("vav_eval.harness.searching.SMALL_STEPS", SMALL_STEPS)
    for number, block in enumerate(blocks(page), 1):
        if block.comment.startswith("not run") or (block.comment == "slow" and not TRAINED_AGENTS):
            printed = None
        elif block.file:
            Path(block.file).write_text(block.text, "utf-8")
        elif block.language == "python":
            exec(compile(block.text, f"{page.name}, block {number}", "exec"), namespace)
            printed = capsys.readouterr().out
        elif is_task and block.language in SHELLS:
            printed = "".join(shell(c) for c in block.commands if not c.startswith(INSTALLING))
        elif is_task and block.language == "text" and printed is not None:
            is_real = quotes(block.text, printed, block.comment == "numbers vary")
            assert is_real, f"{page.name} quotes:\n{block.text}\nBut this was printed:\n{printed}"


@pytest.mark.parametrize(
    ("quoted", "numbers_vary", "is_real"),
    [
        ("FAIL\n\nIt loses 6.37\n  of 44.82.", False, True),
        ("FAIL\n...\nof 44.82.", False, True),
        ("FAIL It loses 6.37", False, False),
        ("FAIL It loses 6.4 ...", False, False),
        ("FAIL It loses 6.4 ...", True, True),
        ("PASS It loses 6.4 ...", True, False),
    ],
)
def test_a_quotation_must_match(quoted, numbers_vary, is_real):
    assert quotes(quoted, "FAIL  It loses 6.37 of 44.82.\n", numbers_vary) == is_real


@each(pages_with(*SHELLS))
def test_the_commands_and_their_flags_exist(page):
    commands = typer.main.get_command(build_app()).commands
    lines = [line for block in blocks(page) if block.language in SHELLS for line in block.commands]
    for line in filter(lambda line: line.startswith("vav "), lines):
        _, name, *arguments = shlex.split(line, comments=True)
        known = {flag for p in commands[name].params for flag in (*p.opts, *p.secondary_opts)}
        flags = {argument.split("=")[0] for argument in arguments if argument.startswith("--")}
        assert flags <= known | {"--help"}, line
