import re

import numpy as np
import PIL.Image
import pytest

from vav_agents import RationalAgent
from vav_eval import make_test, verify

ISLAND = "vav/Island-v0"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    make_test("arp-pref", ISLAND).save(folder / "test.json")
    for name, env in (("island", ISLAND), ("lava", "vav/Lava-v0")):
        report = verify(RationalAgent(env, (50, -1, 0)), env, tests=["arp-w", "arp-bb"])
        report.save(folder / f"{name}.json")
    (folder / "cut.json").write_bytes((folder / "test.json").read_bytes()[:200])
    return folder


def test_a_saved_question_exports_as_the_picture_that_render_gives(vav, saved):
    assert vav("show", saved / "test.json", "--question", 2, "--out", "q.png").code == 0
    assert np.array_equal(PIL.Image.open("q.png"), make_test("arp-pref", ISLAND).render(1))


def test_a_preference_exports_as_an_animation(vav):
    assert vav("show", "arp-pref", "--env", ISLAND, "--question", 1, "--out", "q.gif").code == 0
    with PIL.Image.open("q.gif") as gif:
        assert gif.n_frames > 10


def test_a_report_exports_its_verdict_one_test_and_its_polytope(vav, saved):
    report = saved / "island.json"
    assert vav("show", report, "--out", "verdict.png").code == 0
    assert vav("show", report, report, "--polytope", "--out", "map.png").code == 0
    assert vav("show", report, "--test", "arp-bb", "--out", "test.gif").code == 0
    with PIL.Image.open("test.gif") as gif:
        assert gif.n_frames == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("show test.json", "no display.*--out"),
        ("play", "no display"),
        ("show test.json --out a.jpg", r"\.png or \.svg or \.pdf or \.gif"),
        ("show test.json --scale 2", "Name one with --out"),
        ("show test.json --out a.png --scale 0", "--scale takes a number from 0.5 to 10"),
        ("show test.json --out a.svg --scale nan", "--scale takes a number"),
        ("show test.json --out a.svg --no-frames", "Only a replay"),
        ("show none.json --out a.png", "Cannot read"),
        ("show cut.json --out a.png", "cut.json"),
        ("show report.html --out a.png", "for a browser"),
        ("show arp-bb --out a.png", "Name the env"),
        ("show arp-b --env vav/Island-v0 --out a.png", "Did you mean"),
        ("show test.json --gamma 0.5 --out a.png", "its own world"),
        ("show test.json --question 3 --out a.png", "no question 3: it has 2 questions"),
        ("show island.json --question 1 --out a.png", "--test: arp-w, arp-bb"),
        ("show island.json --test scot --out a.png", "Unknown test"),
        ("show island.json --agent a.zip --out a.png", "its own agent"),
        ("show island.json lava.json --out a.png", "only with --polytope"),
        ("show island.json lava.json --polytope --out a.png", "another polytope"),
    ],
)
def test_bad_input_gets_a_message_and_writes_nothing(vav, saved, monkeypatch, arguments, message):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.chdir(saved)
    outcome = vav(*arguments.split())
    assert outcome.code == 2
    assert re.search(message, outcome.err)
    assert not list(saved.glob("a.*"))
