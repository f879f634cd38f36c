import re
import sys

import pytest

from vav_envs import progress
from vav_envs.progress import Progress


@pytest.fixture
def clock(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(progress, "monotonic", lambda: now[0])
    return now


def work(clock, seconds, label="Playing"):
    with Progress(label, "episodes") as shown:
        for done in range(seconds):
            shown.show(done, seconds)
            clock[0] += 1


def test_short_work_is_quiet(clock, capsys):
    work(clock, 4)
    assert capsys.readouterr() == ("", "")


def test_a_log_gets_a_few_plain_lines_with_the_time_left(clock, capsys):
    work(clock, 20, "a\x1b[2J")
    assert capsys.readouterr() == (
        "",
        "a\\x1b[2J: 5/20 episodes, about 15 s left\na\\x1b[2J: 15/20 episodes, about 5 s left\n",
    )


def test_short_parts_of_long_work_show_on_its_line(clock, capsys):
    with Progress("Verifying", "agents") as outer:
        for done in range(2):
            outer.show(done, 2)
            work(clock, 4)
    assert capsys.readouterr().err == (
        "Verifying: 1/2 agents, about 5 s left; Playing: 1/4 episodes, about 3 s left\n"
    )


def test_a_terminal_gets_a_bar_that_fits_and_is_erased(clock, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "60")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    work(clock, 4)
    *lines, last = re.sub(r"\x1b\[\d+m", "", capsys.readouterr().err).split("\x1b[K\r")
    assert lines[0].startswith("━" * 10)
    assert lines[0].endswith("2/4 episodes, about 2 s left")
    assert (len(lines), max(map(len, lines)) < 60, last) == (2, True, "\x1b[K")
