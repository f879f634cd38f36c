import base64
import io
import json
import re
import shutil
from itertools import combinations
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

from tests.browser import BROWSER, chromium
from tests.eval.questionnaire.simulated import send, wanted
from tests.firefox import ENTER, FIREFOX, firefox
from vav_envs.drawing import palette
from vav_envs.driver.dynamics import drive, drive_states, every_step
from vav_envs.driver.scene import touching
from vav_envs.errors import InputError
from vav_eval import load_preferences, load_test
from vav_eval.cli import main
from vav_eval.elicitation.loading import read_log
from vav_eval.figures.clips import Clips, film_sides
from vav_eval.questionnaire import page as pages
from vav_eval.questionnaire.answers import read_answers
from vav_eval.world import open_world

ISLAND = ("--env", "vav/Island-v0")
MARKUP = "</script><img src=x onerror=alert(1)>{{ 7 * 7 }}"
COUNT = 4


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    flags = ("--page", folder / "page.html", "--questions", COUNT, "--instructions", MARKUP)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit, match="0"):  # noqa: PT012
        patch.setattr(pages, "film_sides", lambda world, pair: film_sides(world, pair, 6))
        main(list(map(str, ("elicit", folder / "team.jsonl", *ISLAND, *flags))))
    return folder


@pytest.fixture(scope="module")
def browser(folder):
    if BROWSER is None:
        pytest.skip("needs Chromium")
    with chromium(folder / "profile") as tab:
        yield tab


@pytest.fixture
def tab(browser):
    yield browser
    assert not browser.heard("Runtime.exceptionThrown")
    browser.value("sessionStorage.clear()")


def text(tab, selector):
    return tab.of(selector, "each.innerText")[0]


def ready(tab):
    """The page takes no answer in the moment after the last."""
    tab.wait_for("!tooSoon()")
    return tab


def pictures(tab):
    urls = tab.of("canvas", "each.toDataURL()")
    files = (io.BytesIO(base64.b64decode(url.partition(",")[2])) for url in urls)
    return [np.asarray(PIL.Image.open(file).convert("RGB")) for file in files]


def test_key_presses_fill_the_page_in_and_its_file_builds_a_test(tab, folder, vav):
    world, questions = open_world("vav/Island-v0"), read_log(folder / "team.jsonl").questions
    tab.open(folder / "page.html", 1200)
    tab.value("crypto.getRandomValues = bytes => bytes.map((_, place) => 255 * (place % 2))")
    tab.press(*"rater 1", "Enter")
    for number, (pair, sign) in enumerate(zip(questions.values(), wanted(questions), strict=True)):
        if number == 2:
            tab.reload()
        ready(tab).drag("#moment", 0.5, 0.999)
        tab.wait_for("document.activeElement.id == 'heading'")
        # The choice goes by the picture alone, so a side that is mislabelled anywhere shows.
        ends = [film[-1] for film in film_sides(world, pair, 1).frames]
        best = [np.array_equal(shown, ends[sign < 0]) for shown in pictures(tab)]
        assert sum(best) == 1
        tab.press("ArrowLeft" if best[0] else "ArrowRight")
    file = tab.download(Path.cwd(), lambda: tab.press("Enter"))
    requests = [each["request"]["url"] for each in tab.heard("Network.requestWillBeSent")]
    assert {url for url in requests if not url.startswith("data:")} == {tab.value("location.href")}
    assert [answer.swapped for answer in read_answers(file).answers] == [True, False] * 2

    shutil.copy(folder / "team.jsonl", ".")
    outcome = vav("elicit", "team.jsonl", file, *ISLAND, "--test", "t.json")
    assert "from rater 1: 4 new answers" in outcome.out
    preferences = load_preferences("team.jsonl")
    assert preferences.choices.tolist() == wanted(questions)
    assert np.allclose(load_test("t.json").world.weights, preferences.weights)


def test_on_a_phone_taps_answer_go_back_and_save_part_way(tab, folder, tmp_path):
    name = '<b>é</b> "${x}" ../\''
    tab.open(folder / "page.html", 380, height=660, phone=True)
    assert text(tab, "#welcome .instructions") == MARKUP
    tab.press(*name)
    tab.tap("#sign-in button")
    assert text(ready(tab), "#shown-name") == name
    assert tab.value("document.documentElement.scrollWidth") == 380
    for box in tab.of("canvas, [data-choice]", "each.getBoundingClientRect().toJSON()"):
        assert 44 <= box["height"] <= box["bottom"] <= 660

    def answer(choice, then):
        ready(tab).tap(f"[data-choice={choice}]")
        tab.wait_for(f"$('count').innerText == '{then} of {COUNT}'")

    answer("A", 2)
    answer("B", 3)
    tab.tap("#back")
    tab.wait_for("$('count').innerText.startsWith('2')")
    answer("equal", 3)
    tab.tap("#stop")
    tab.wait_for("!$('saving').hidden")
    file = read_answers(tab.download(tmp_path, lambda: tab.tap("#download")))
    assert (file.name, [answer.choice for answer in file.answers]) == (name, ["A", "equal"])


def test_a_shared_browser_keeps_each_persons_answers_and_a_double_press_is_one(tab, folder):
    tab.open(folder / "page.html", 1200)
    tab.press(*"rater 2", "Enter")
    ready(tab).value("setTimeout = () => 0; 0")  # So the second press comes at once.
    tab.press("a")
    tab.wait_for("player.ready()")
    tab.press("a")
    assert text(tab, "#count") == "2 of 4"
    tab.drag("#leave")
    tab.press(*"rater 3", "Enter")
    assert text(tab, "#count") == "1 of 4"
    tab.drag("#leave")
    tab.reload()
    tab.press(*"RATER 2", "Enter")
    assert "Are those answers yours?" in text(tab, "#advice")
    tab.press("Enter")
    assert text(tab, "#count") == "2 of 4"


@pytest.mark.parametrize(("width", "height"), [(750, 340), (360, 560)])
def test_on_a_short_screen_the_clips_and_the_answers_are_all_in_view(tab, folder, width, height):
    tab.open(folder / "page.html", width, height=height, phone=True)
    tab.press(*f"rater {width}", "Enter")
    boxes = ready(tab).of("canvas, [data-choice]", "each.getBoundingClientRect().toJSON()")
    assert all(0 <= box["top"] < box["bottom"] <= height for box in boxes)
    assert tab.of("#who > span", "each.scrollWidth <= each.clientWidth") == [True]
    for a, b in combinations(boxes, 2):
        sides = ("right", "left"), ("bottom", "top")
        assert any(a[end] <= b[start] or b[end] <= a[start] for end, start in sides)


def test_the_down_arrow_gives_no_answer_and_a_mistyped_name_can_be_mended(tab, folder, tmp_path):
    tab.open(folder / "page.html", 1200)
    tab.press(*"ratre", "Enter")
    ready(tab).press("ArrowDown")
    assert text(tab, "#count") == "1 of 4"
    tab.press("b")
    tab.drag("#rename")
    tab.press(*["Backspace"] * 2, *"er 5", "Enter")
    tab.reload()
    assert (text(ready(tab), "#shown-name"), text(tab, "#count")) == ("rater 5", "2 of 4")
    tab.press("s")
    file = read_answers(tab.download(tmp_path, lambda: tab.drag("#download")))
    assert (file.name, [answer.choice for answer in file.answers]) == ("rater 5", ["B"])


@pytest.mark.skipif(FIREFOX is None, reason="needs the browser Firefox")
def test_firefox_keeps_the_answers_across_a_reload_and_saves_them(folder, tmp_path):
    with firefox(tmp_path) as window:
        window.open(folder / "page.html")
        window.press(*"rater 6", ENTER)
        for key in "ab":
            window.wait_for("!tooSoon()")
            window.press(key)
            window.reload()
        window.wait_for("!tooSoon() && $('count').innerText == '3 of 4'")
        window.click("#stop")
        window.click("#download")
        file = read_answers(window.downloaded())
    assert (file.name, [answer.choice for answer in file.answers]) == ("rater 6", ["A", "B"])


def test_a_step_takes_as_long_in_a_short_route_as_in_a_long_one(folder):
    world, pairs = open_world("vav/Island-v0"), read_log(folder / "team.jsonl").questions.values()
    steps = {tuple(len(side.routes[0].actions) for side in pair): pair for pair in pairs}
    lengths = max(steps, key=lambda both: max(both) / min(both))
    clips = film_sides(world, steps[lengths], 13)
    moving = [sum(not np.array_equal(frame, film[-1]) for frame in film) for film in clips.frames]
    assert max(lengths) >= 2 * min(lengths)
    assert moving == pytest.approx([12 * own / max(lengths) for own in lengths], abs=1)


def test_a_clip_of_driver_marks_a_collision_and_says_which_car_to_judge():
    straight, into_it = np.tile([0.0, 0.0], (5, 1)), np.tile([0.0, 0.5], (5, 1))
    assert not touching(drive_states(every_step(straight))).any()
    assert touching(drive_states(every_step(into_it))).any()
    clips = film_sides(open_world("vav/Driver-v0"), [drive(straight), drive(into_it)], 2)
    marked = [(film[-1] == palette.WRONG).all(axis=-1).sum() > 200 for film in clips.frames]
    assert marked == [False, True]
    assert "blue car" in clips.note


def test_a_browser_that_stores_nothing_says_so_and_still_gives_the_answers(tab, folder):
    tab.open(folder / "page.html", 1200)
    tab.value("Storage.prototype.setItem = () => { throw new Error('full') }; 0")
    tab.press(*"rater 4", "Enter")
    ready(tab).press("e", "s")
    assert tab.of("#unstored", "each.checkVisibility()") == [True]
    assert json.loads(tab.value("$('text').value"))["answers"][0]["choice"] == "equal"
    tab.reload()
    assert [each["type"] for each in tab.heard("Page.javascriptDialogOpening")] == ["beforeunload"]


def test_a_page_that_is_cut_off_says_so(tab, folder):
    whole = (folder / "page.html").read_bytes()
    (folder / "cut.html").write_bytes(whole[: len(whole) // 2])
    tab.open(folder / "cut.html", 380)
    assert "may be incomplete" in text(tab, "body")


@pytest.fixture
def quick(monkeypatch):
    """Clips of noise, which take no time to draw and cannot be compressed."""
    film = list(np.random.default_rng(0).integers(256, size=(12, 64, 64, 3), dtype=np.uint8))
    clips = Clips((film[:6], film[6:]), 10, ("", ""))
    monkeypatch.setattr(pages, "film_sides", lambda world, pair: clips)
    return clips


def test_the_next_page_asks_other_questions_and_holds_no_estimate(vav, folder, quick):
    shutil.copy(folder / "team.jsonl", ".")
    old = read_log(Path("team.jsonl")).questions
    send("a.json", old)
    flags = ("--page", "next.html", "--questions", 3, "--instructions", MARKUP, "--json")
    found = json.loads(vav("elicit", "team.jsonl", "a.json", *ISLAND, *flags).out)
    new = {k: v for k, v in read_log(Path("team.jsonl")).questions.items() if k not in old}
    assert (found["answers"], found["page"]["questions"], len(new)) == (4, 3, 3)
    # It follows from the pictures and the ids alone: other weights and sides change nothing.
    blind = pages.questionnaire(open_world("vav/Island-v0", [1, 2, 3]), dict.fromkeys(new), MARKUP)
    assert Path("next.html").read_text("utf-8") == blind


def test_a_page_gives_up_frames_to_stay_within_its_limit_or_is_refused(quick):
    def shots(limit):
        page = pages.questionnaire(open_world("vav/Island-v0"), {"0" * 16: None}, max_bytes=limit)
        assert len(page.encode()) <= limit
        data = json.loads(re.search('id="data">(.*)</script>', page)[1])
        return [len(side["shots"]) for side in data["questions"][0]["sides"]]

    assert shots(10**6) == [6, 6]
    assert shots(70_000) == [3, 3]
    with pytest.raises(InputError, match="Ask fewer at a time"):
        shots(41_000)


def test_a_page_of_agents_episodes_leads_to_a_test_whose_bar_they_set(vav, quick):
    Path("swinging.py").write_text(
        "from vav_eval.studies.pendulum.cast import Controller, make_env\n"
        "brake = Controller('brake')"
    )
    env = ("--env", "swinging:make_env", "--env-arg", "steps=5")
    agents = ("--agent", "swinging:brake")
    assert vav("elicit", "s.jsonl", *env, *agents, "--page", "s.html", "--questions", 14).code == 0
    log = read_log(Path("s.jsonl"))
    send("a.json", log.questions, env=log.header.env)
    assert "brake" in vav("elicit", "s.jsonl", "a.json", *env, "--page", "next.html").err
    out = vav("elicit", "s.jsonl", *env, *agents, "--test", "t.json", "--episodes", 20).out
    assert re.search(r"(?s)From 14 answers.*20 episodes.*brake.*--env-arg steps=5 --test", out)
