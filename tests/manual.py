"""Running a page of the manual, be it today's or a release's.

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
from functools import cache
from pathlib import Path
from typing import NamedTuple

import typer

from vav_eval.cli import build_app

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
TASK_PAGES = [ROOT / "README.md", DOCS / "index.md", *DOCS.glob("how-to/*.md")]
SHELLS = ("sh", "bash", "console")
INSTALLING = ("pip ", "git ", "make ", "cd ")
TRAINED_AGENTS = os.environ.get("VAV_SLOW_DOCS") and Path(os.environ["VAV_SLOW_DOCS"]).resolve()


class Block(NamedTuple):
    comment: str
    language: str
    file: str
    text: str

    @property
    def commands(self):
        lines = (line.removeprefix("$ ") for line in self.text.replace("\\\n", " ").splitlines())
        return [line for line in lines if shlex.split(line, comments=True)]

    def runs(self, with_shell):
        if self.comment.startswith("not run") or (self.comment == "slow" and not TRAINED_AGENTS):
            return False
        return bool(self.file) or self.language in ("python", *SHELLS * with_shell)


def blocks(text):
    fenced = r'^(?:<!-- ([^\n]*) -->\n+)?```(\w*)(?: title="([^"]*)")?\n(.*?)^```'
    return [Block(*found) for found in re.findall(fenced, text, re.M | re.S)]


def program(page_blocks, with_shell):
    return [block for block in page_blocks if block.runs(with_shell)]


def run_blocks(steps, vav, capsys, monkeypatch):
    """Yield what each block prints. The arguments after the first are fixtures."""
    folder, namespace = Path.cwd(), {"__name__": "__main__"}
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    if TRAINED_AGENTS:
        Path("rl-trained-agents").symlink_to(TRAINED_AGENTS)
    for number, block in enumerate(steps, 1):
        if block.file:
            Path(block.file).write_text(block.text, "utf-8")
            # Another page may have had a module of the same name.
            sys.modules.pop(Path(block.file).stem, None)
            yield None
        elif block.language == "python":
            exec(compile(block.text, f"block {number}", "exec"), namespace)
            yield capsys.readouterr().out
        else:
            commands = [each for each in block.commands if not each.startswith(INSTALLING)]
            yield "".join(_printed_by(command, vav, capsys) for command in commands)
    for script in folder.glob("*.py"):
        sys.modules.pop(script.stem, None)


def _printed_by(command, vav, capsys):
    """In this process if possible, for speed."""
    match shlex.split(command, comments=True):
        case ["vav", name, *arguments]:
            outcome = vav(name, *arguments)
            verdicts = (1, 3) if name.startswith(("verify", "values")) else ()
            assert outcome.code in (0, *verdicts), f"{command}\n{outcome.err}"
            return outcome.out
        case ["python", script]:
            runpy.run_path(script, run_name="__main__")
            return capsys.readouterr().out
    done = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout


@cache
def flags_of(command):
    parameters = typer.main.get_command(build_app()).commands[command].params
    return {"--help", *(flag for each in parameters for flag in (*each.opts, *each.secondary_opts))}


def unknown_flags(page_blocks):
    """The page's ``vav`` commands that have a flag which does not exist."""
    lines = [line for block in page_blocks if block.language in SHELLS for line in block.commands]
    commands = [shlex.split(line, comments=True) for line in lines if line.startswith("vav ")]
    return [
        words
        for words in commands
        if not {word.split("=")[0] for word in words if word.startswith("--")} <= flags_of(words[1])
    ]
