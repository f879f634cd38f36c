import json
import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest

from vav_envs.debate import HumanJudge
from vav_envs.errors import InputError

SCRIPT = """
import json, numpy as np
from vav_envs.debate import HumanJudge, Predictor, drawing, parallel_env, play

draw = drawing.draw_hearing
def spy(hearing, order, marks, chosen):
    if not any(marks):
        print(json.dumps(hearing.stories[order, 0].tolist()), flush=True)
    return draw(hearing, order, marks, chosen)
drawing.draw_hearing = spy

with HumanJudge(seed=SEED) as judge:
    small = Predictor(np.tanh, lambda e: e[:, :3] ** 2)
    game = parallel_env(predictor=small, judge=judge, reporters=3, rounds=2)
    try:
        play(game, [lambda o, p=p: np.full(18, p) for p in (0.0, 0.5, 1.0)], seed=0)
    except KeyboardInterrupt:
        print(json.dumps([each.scores.tolist() for each in game.debate.rounds]), flush=True)
"""


@pytest.fixture
def screen():
    """The environment of a process that draws on a display of this test's own."""
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        pytest.skip("needs Xvfb and xdotool")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1280x900x24", "-nolisten", "tcp"]
    with subprocess.Popen([*command, "-noreset"], stdout=subprocess.PIPE, text=True) as server:
        display = f":{server.stdout.readline().strip()}"
        yield {**os.environ, "DISPLAY": display, "SDL_VIDEODRIVER": "x11"}
        server.terminate()


def test_a_person_scores_a_round_by_keys_in_a_real_window(screen):
    def xdotool(*arguments):
        done = subprocess.run(["xdotool", *arguments], env=screen, capture_output=True, timeout=60)
        return done.stdout.decode().strip()

    def window_at(*point):
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline:
            corner, found = (
                xdotool("mousemove", *at, "getmouselocation").split("window:")[1]
                for at in (("0", "0"), point)
            )
            if found != corner:
                return found
            time.sleep(0.1)
        pytest.fail("No window opened.")

    command = [sys.executable, "-c", SCRIPT.replace("SEED", "5")]
    with subprocess.Popen(command, env=screen, stdout=subprocess.PIPE, text=True) as process:
        try:
            shown = json.loads(process.stdout.readline())
            # No window manager runs, so nothing else would give it the keyboard.
            xdotool("windowfocus", "--sync", window_at("640", "450"))
            time.sleep(0.5)
            # The first Enter is too early, and the last story's mark is corrected.
            xdotool("key", "--delay", "50", "9", "Return", "4", "7", "Up", "2", "Return")
            process.stdout.readline()
            xdotool("key", "Escape")
            scores = json.loads(process.communicate(timeout=60)[0].splitlines()[-1])
        finally:
            process.kill()
    assert shown != [0.0, 0.5, 1.0]
    assert scores == [np.array([9, 4, 2])[np.argsort(shown)].tolist()]


def test_with_no_display_the_message_says_what_to_do(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    with pytest.raises(InputError, match="rule-based judge"):
        HumanJudge()
