"""``vav show`` and ``vav play`` on an X server of their own, driven by real key events."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import PIL.ImageGrab
import pytest

from vav_envs.grid.layout import ACTION_NAMES
from vav_eval import make_test
from vav_eval.figures.slides import slides_of_test
from vav_eval.figures.viewer import staged

pytestmark = pytest.mark.skipif(
    not (shutil.which("Xvfb") and shutil.which("xdotool")), reason="needs Xvfb and xdotool"
)
PATIENCE = 60


@pytest.fixture(scope="module")
def display():
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1400x900x24", "-nolisten", "tcp"]
    with subprocess.Popen(
        [*command, "-noreset"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as server:
        yield f":{server.stdout.readline().strip()}"
        server.terminate()


class Session:
    def __init__(self, process, env):
        self.process, self.env = process, env
        self.wait_for(lambda picture: picture.std() > 10 and picture[0, 0].min() == 255)
        # No window manager runs, so nothing else would give it the keyboard.
        pointer = self.xdotool("mousemove", "700", "400", "getmouselocation")
        self.xdotool("windowfocus", "--sync", pointer.split("window:")[1].strip())

    def xdotool(self, *arguments):
        command = ["xdotool", *arguments]
        return subprocess.check_output(command, env=self.env, text=True, timeout=PATIENCE)

    def picture(self):
        """The window, which opens in the middle of the screen, without its line of keys."""
        return np.array(PIL.ImageGrab.grab((80, 50, 1320, 810), xdisplay=self.env["DISPLAY"]))

    def wait_for(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition(self.picture()):
            assert self.process.poll() is None, self.process.stderr.read()
            assert time.monotonic() < deadline
            time.sleep(0.1)

    def finish(self, *keys):
        """The keys come faster than frames are drawn, and none may be lost."""
        self.xdotool("key", *keys)
        out, err = self.process.communicate(timeout=PATIENCE)
        assert err == ""
        return self.process.returncode, out


@contextmanager
def running(display, *arguments):
    env = {**os.environ, "DISPLAY": display, "SDL_VIDEODRIVER": "x11"}
    command = [sys.executable, "-m", "vav_eval.cli", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=env, text=True, **pipes) as process:
        try:
            yield Session(process, env)
        finally:
            process.kill()


def test_the_viewer_shows_the_slide_that_each_key_asks_for(display):
    slides = slides_of_test(make_test("arp-pref", "vav/Island-v0"), None)
    with running(display, "show", "arp-pref", "--env", "vav/Island-v0") as session:
        for key, slide in (("Right", slides[1]), ("End", slides[-1]), ("Home", slides[0])):
            expected = staged(slide.image(), "")[:760]
            session.xdotool("key", key)
            session.wait_for(lambda picture, expected=expected: (picture == expected).all())
        assert session.finish("Escape") == (0, "")


def test_a_person_walks_to_the_goal(display):
    grid = ("--env-arg", "cells=[[1,0]]", "--env-arg", "terminal=[0]", "--weights", "10,-1")
    with running(display, "play", "vav/Gridworld-v0", *grid, "--gamma", "0.5", "--json") as session:
        code, out = session.finish("Up", "Right", "q")
    (episode,) = json.loads(out)["episodes"]
    assert (code, episode["discounted_return"], episode["ended"]) == (0, 4, True)


def test_a_person_sits_a_saved_test_and_passes(display, tmp_path):
    test = make_test("arp-bb", "vav/Lava-v0")
    test.save(tmp_path / "test.json")
    keys = [
        ACTION_NAMES[test.world.solution.policy[state]].title() for state in sorted(test.states)
    ]
    with running(display, "play", "--test", str(tmp_path / "test.json"), "--json") as session:
        code, out = session.finish(*keys, "q")
    assert (code, json.loads(out)["verdict"]) == (0, "pass")
