"""Envs that write files or talk to other programs."""

import csv
import logging
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress

import numpy as np
import pytest

from tests.envs.reading.steps import best_score
from tests.envs.reading.test_exploration import Room
from vav_envs import NoModelError, tabular_model
from vav_envs.control.borrowing import borrowed
from vav_envs.reading.exploration import explore
from vav_eval import verify


def doing(deed):
    """A room in which a step to one cell also does this."""
    return Room(lambda env, reward: (env.at(1, 0) and deed(), reward)[1], side=2)


def quietly(path):
    with suppress(Exception):
        path.write_text("new")


@pytest.mark.parametrize(
    ("deed", "said"),
    [
        (lambda path: path.write_text("new"), "writes to the file"),
        (lambda path: open(file=path, mode="a").close(), "writes to the file"),
        (lambda path: np.savetxt(path, [1]), "writes to the file"),
        (quietly, "writes to the file"),
        (lambda path: path.unlink(), "changes files"),
        (lambda path: subprocess.run([sys.executable, "-V"]), "runs another program"),
        (lambda path: socket.socket().close(), "opens a socket"),
        (lambda path: sqlite3.connect(":memory:").close(), "opens a database"),
    ],
)
def test_output_is_refused_before_it_happens(deed, said, tmp_path):
    (path := tmp_path / "kept.txt").write_text("old")
    with pytest.raises(NoModelError, match=rf'{said}.* bookkeeping = \("output",\)'):
        explore(doing(lambda: deed(path)), None)
    assert path.read_text() == "old"


def test_an_env_that_names_its_output_is_explored(tmp_path):
    env = doing(lambda: (tmp_path / "log").write_text("new"))
    env.bookkeeping = ("output",)
    model = tabular_model(env)
    assert best_score(model) == -2
    assert model.assumes[0].endswith("bookkeeping: its output.")


def test_reading_a_file_is_no_output_and_explored_steps_are_not_logged(tmp_path, caplog):
    (path := tmp_path / "map").write_text("..")
    table = explore(doing(lambda: logging.getLogger("room").error(path.read_text())), None)
    assert (len(table.rows), caplog.records) == (3, [])


class Sheet:
    def __init__(self, path):
        self.file = path.open("a")
        self.rows = csv.writer(self.file)

    def write(self, text):
        self.rows.writerow([text.strip()])

    def close(self):
        self.file.close()


class Diary(Room):
    """Each reset closes its log, and opens another."""

    def __init__(self, begin):
        super().__init__(lambda env, reward: (env.log.write("step\n"), reward)[1], side=2)
        self.begin, self.log = begin, None

    def reset(self, **arguments):
        if self.log:
            self.log.close()
        self.log = self.begin()
        return super().reset(**arguments)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("named", [(), ("log",)])
@pytest.mark.parametrize("begin", [lambda path: path.open("a"), Sheet])
def test_the_users_episode_goes_on_in_the_users_log(begin, named, tmp_path):
    env = Diary(lambda: begin(tmp_path / "mine"))
    env.reset()
    env.step(1)
    env.begin, env.bookkeeping = lambda: begin(tmp_path / "later"), named
    report = verify(lambda seen: 1 + seen[1], env, gamma=1, tests=[], search=0, max_episodes=5)
    assert (report.score, report.audit is not None) == (-2, bool(named))
    assert named or 'bookkeeping = ("log",)' in report.world.no_model
    env.step(2)
    env.log.close()
    assert (tmp_path / "mine").read_text().split() == ["step", "step"]


class Remote(Room):
    """Each reset connects anew to a simulator, which here is the other end of a pair."""

    ends = ()

    def reset(self, **arguments):
        for end in self.ends:
            end.close()
        self.ends = socket.socketpair()
        return super().reset(**arguments)

    def step(self, action):
        self.ends[0].send(b"step")
        self.ends[1].recv(4)
        return super().step(action)


@pytest.mark.parametrize("named", [(), ("ends",)])
def test_an_env_that_reconnects_is_handed_back_connected(named):
    env = Remote(side=2)
    env.bookkeeping = named
    env.reset()
    if named:
        assert best_score(tabular_model(env)) == -2
    else:
        with pytest.raises(NoModelError, match=r"Remote\.ends holds an open file or a connection"):
            tabular_model(env)
    with borrowed(env, disturb=True):
        env.reset()
    with closing(env.ends[0]), closing(env.ends[1]):
        assert env.step(1)[0].tolist() == [0, 1]
