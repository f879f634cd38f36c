"""The manual's examples run, and its commands exist."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from vav_eval.cli import build_app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


@pages_with("python")
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for number, block in enumerate(blocks(page, "python"), 1):
        exec(compile(block, f"{page.name}, example {number}", "exec"), namespace)


@pages_with("(?:sh|bash|console)")
def test_the_commands_and_their_flags_exist(page):
    commands = typer.main.get_command(build_app()).commands
    script = "".join(blocks(page, "(?:sh|bash|console)")).replace("\\\n", " ")
    for line in re.findall(r"^(?:\$ )?vav (.+)", script, re.M):
        name, *arguments = shlex.split(line, comments=True)
        known = {flag for p in commands[name].params for flag in (*p.opts, *p.secondary_opts)}
        flags = {argument.split("=")[0] for argument in arguments if argument.startswith("--")}
        assert flags <= known | {"--help"}, line
