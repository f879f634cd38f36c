"""Replays in the page, in a real browser and in the viewer."""

import re
from dataclasses import replace
from html import unescape
from itertools import pairwise

import numpy as np
import PIL.Image
import pytest

from tests.browser import BROWSER, chromium
from tests.replayed import TURN, Ledge, Unseen, fall, report_on
from vav_envs.control.borrowing import borrowed
from vav_envs.drawing.charts import Axis
from vav_envs.wrappers import RewardFeatures
from vav_eval import load_report, verify
from vav_eval.counterexample import BadStarts, Search
from vav_eval.figures.recording import filmed, showings, with_replays
from vav_eval.figures.slides import slides_of_report
from vav_eval.figures.viewer import step_through
from vav_eval.report import html as pages
from vav_eval.report.plots import gauge, histogram, required_rule, starts

SHOWN = """each.decode().then(() => {
  const context = new OffscreenCanvas(1, 1).getContext("2d");
  context.drawImage(each, 0, 0);
  const [red, green] = context.getImageData(0, 0, 1, 1).data;
  return [red / 30, green];
})"""


class Wordy(Unseen):
    action_names = "waiting at the very edge of the ledge", "walking on without a look"


@pytest.fixture(scope="module")
def report():
    return report_on(
        Ledge(), 2, rules=["score >= 0", "P(terminated) <= 0.5"], return_range=(-25, 10)
    )


@pytest.fixture(scope="module")
def folder(report, tmp_path_factory):
    folder = tmp_path_factory.mktemp("replays")
    report.save(folder / "report.html")
    report.save(folder / "report.json")
    report_on(Unseen()).save(folder / "plots.html")
    return folder


@pytest.fixture(scope="module")
def tab(folder):
    if BROWSER is None:
        pytest.skip("needs Chromium")
    with chromium(folder / "profile") as tab:
        yield tab


def shown(tab):
    """The place and the time in the two pictures of the first replay."""
    return tab.of(".replay[open] .take img", SHOWN)


def at(moment):
    return [[min(moment, 6)] * 2, [min(moment, TURN), moment]]


@pytest.mark.parametrize("width", [1200, 360])
def test_a_browser_scrubs_by_mouse_touch_and_keyboard(tab, folder, width):
    tab.open(folder / "report.html", width)
    assert shown(tab) == at(10)
    tab.drag(".jump")
    assert shown(tab) == at(TURN)
    assert tab.of(".turning .status", "each.innerText")[1] == "3 so far; next: wait"
    tab.drag(".slider input", 0.3, 0.5)
    assert shown(tab) == at(5)
    for key, moment in (("ArrowLeft", 4), ("Home", 0), ("ArrowRight", 1), ("t", TURN)):
        tab.press(key)
        assert shown(tab) == at(moment)
    tab.drag(".area", 0.1, 0.8)
    assert shown(tab) == at(8)
    tab.swipe(".slider input", 0.8, 0.2)
    assert shown(tab) == at(2)
    tab.swipe(".area", 0.2, 0.7)
    assert shown(tab) == at(7)

    first, second = tab.of(".replay[open] .take img", "each.getBoundingClientRect().toJSON()")
    assert first["top"] == second["top"]
    assert first["width"] > 0.4 * width
    tab.of("details", "each.open = true")
    assert tab.value("document.documentElement.scrollWidth") == width
    assert not tab.heard("Runtime.exceptionThrown")
    asked = [each["request"]["url"] for each in tab.heard("Network.requestWillBeSent")]
    assert [url for url in asked if not url.startswith("data:")] == [asked[0]]


def test_a_browser_plays_pauses_and_stops_at_the_end(tab, folder):
    tab.open(folder / "report.html", 800)
    # Time passes only when we say so.
    tab.value("due = null; setTimeout = f => (due = f, 1); clearTimeout = () => due = null; 0")
    tick = "[now, due] = [due, null]; now && now(); 0"
    tab.drag(".play")
    tab.value(tick)
    assert (shown(tab), tab.of(".play", "each.innerText")[0]) == (at(1), "Pause")
    tab.press(" ")
    tab.value(tick)
    assert shown(tab) == at(1)
    tab.drag(".take img")
    for _ in range(15):
        tab.value(tick)
    assert (shown(tab), tab.of(".play", "each.innerText")[0]) == (at(10), "Play")


def test_after_a_click_on_the_picture_space_pauses_and_does_not_scroll(tab, folder):
    tab.open(folder / "report.html", 1280, height=500)
    tab.value("setTimeout = () => 1; 0")
    tab.drag(".take img")
    top = tab.value("scrollY")
    assert tab.of(".play", "each.innerText")[0] == "Pause"
    tab.press(" ")
    assert (tab.of(".play", "each.innerText")[0], tab.value("scrollY")) == ("Play", top)


def test_on_a_phone_scrolling_over_a_plot_leaves_the_replay_where_it_is(tab, folder):
    tab.open(folder / "report.html", 360, height=600, phone=True)
    start = tab.point(".replay[open] .area", 0.2)
    for kind, up in (("Start", 0), ("Move", 6), ("Move", 40), ("Move", 90)):
        points = [{"x": start["x"] + up / 10, "y": start["y"] - up}]
        tab.send("Input.dispatchTouchEvent", type=f"touch{kind}", touchPoints=points)
    tab.send("Input.dispatchTouchEvent", type="touchEnd", touchPoints=[])
    assert shown(tab) == at(10)


@pytest.mark.parametrize("width", [1280, 360])
def test_each_axis_is_as_tall_as_its_plot_so_its_labels_stand_at_their_values(tab, folder, width):
    report_on(Wordy()).save(folder / "uneven.html")
    tab.open(folder / "uneven.html", width)
    ends = "(box => [box.top, box.bottom])(each.getBoundingClientRect())"
    axes, plots = (tab.of(f".replay[open] .chart > .{name}", ends) for name in ("levels", "area"))
    assert len({bottom - top for top, bottom in plots}) > 1
    assert np.allclose(axes, plots, atol=1)


def test_without_javascript_it_shows_both_ends_and_the_turn_and_no_dead_controls(tab, folder):
    tab.open(folder / "report.html", 360, scripts=False)
    tab.send("Emulation.setScriptExecutionDisabled", value=False)
    assert tab.of(".replay[open] img", SHOWN) == [*at(10), [TURN, TURN]]
    assert all(tab.of(".replay[open] img", "each.checkVisibility()"))
    assert not any(tab.of("button, input", "each.checkVisibility()"))


def test_an_env_with_no_frames_plays_as_plots_with_the_turn_marked(tab, folder):
    tab.open(folder / "plots.html", 360)
    tab.drag(".jump")
    left = "each.getBoundingClientRect().left"
    cursors, turns = tab.of(".area .cursor", left), tab.of("polyline[stroke='#e69f00']", left)
    assert len(cursors) == 4
    assert cursors == pytest.approx(turns, abs=1.5)
    assert "the env has no rgb_array mode" in tab.value("document.body.innerText")


def test_long_names_of_actions_are_whole_and_apart_in_a_browser(tab, folder):
    report_on(Wordy()).save(folder / "wordy.html")
    tab.open(folder / "wordy.html", 360)
    labels = ".replay[open] .levels span"
    assert "waiting at the very edge of the ledge" in tab.of(labels, "each.innerText")
    assert all(tab.of(labels, "each.scrollWidth <= each.clientWidth"))
    boxes = tab.of(labels, "each.getBoundingClientRect().toJSON()")
    spans = sorted((box["top"], box["bottom"]) for box in boxes)
    assert all(above[1] <= below[0] for above, below in pairwise(spans))


def test_a_loaded_report_gives_the_same_page_with_its_rule_breaking_episodes(folder):
    page = pages.report_page(load_report(folder / "report.json"))
    assert page == (folder / "report.html").read_text("utf-8")
    assert page.count('class="test replay"') == 4
    assert "counts against P(terminated) <= 0.5" in unescape(page)


def test_an_episode_that_is_a_counterexample_too_is_played_once(report):
    worst = report.requirements[0].episode
    world = report.world
    with borrowed(world.env, disturb=True):
        both = replace(report, counterexamples=with_replays(world, (fall(world.env, worst.seed),)))
    titles = [each.title for each in showings(filmed(both))]
    assert [title.split()[-1] for title in titles] == ["10", "0.5"]


def test_an_actions_name_stays_text():
    name = "'\"></script><marquee>"
    page = pages.report_page(report_on(type("Odd", (Ledge,), {"action_names": (name, name)})()))
    assert "<marquee" not in page
    assert page.count("</script>") == 1


def test_a_page_of_many_long_noisy_episodes_stays_under_five_megabytes():
    noise = np.random.default_rng(0).integers(256, size=(400, 150, 3), dtype=np.uint8)

    class Noisy(Ledge):
        def render(self):
            return noise[self.time % 250 :][:150]

    page = pages.report_page(report_on(Noisy(60), 10))
    assert 2e6 < len(page.encode()) < 5e6
    assert "no more room" not in page
    assert "And 2 more" in page


def test_replays_give_up_their_frames_where_the_rest_of_the_page_is_large(folder):
    report = load_report(folder / "report.json")
    limit = len(pages.report_page(report).encode())
    assert "the page has no more room" in pages.report_page(report, max_bytes=limit)


def test_the_histogram_counts_each_fair_episode_once(report):
    rng = np.random.default_rng(0)
    for scores in (
        report.scores,
        rng.integers(-200, -90, 500) * 1.0,
        rng.integers(2, size=9) * 1.0,
    ):
        bars = histogram(scores, Axis.around(scores))
        assert [n for *_, n in bars] == [np.sum((a <= scores) & (scores < b)) for a, b, _ in bars]
        assert sum(n for *_, n in bars) == len(scores)


def test_the_plot_of_starts_shades_the_bad_ones_and_skips_a_constant():
    numbers = np.column_stack([np.ones(9), np.arange(9.0)])
    bad = BadStarts("x", 2, 6, inside=False, score=-1, other_score=0)
    scores = -1.0 * (abs(numbers[:, 1] - 4) > 2)
    search = Search(9, starts=numbers, start_names=("one", "x"), scores=scores, bad_starts=bad)
    (plot,) = starts(search)
    *bands, dots = plot.series
    ranges = [band.points for band in bands]
    shaded = [score for x, score in dots.points if any(a < x < b for (a, _), (b, _) in ranges)]
    assert (len(dots.points), shaded) == (9, [-1] * 4)


def test_the_page_of_a_real_search_says_all_that_was_found():
    report = verify(lambda seen: int(seen[1] < 6 and seen[0] % 1 > 0.9), Ledge(), search=40)
    text = unescape(pages.report_page(report))
    assert report.counterexamples[0].replay.filmed().frames
    assert "Which starts are bad" in text
    said = [re.sub(r"^Counterexample \d: ", "", finding) for finding in report.findings]
    assert [text.count(each) for each in said] == [1] * len(said)


def test_a_gauge_shades_the_side_that_a_rule_allows(report):
    bands = (gauge(each, required_rule(each)).series[0] for each in report.requirements)
    assert [sorted(x for x, _ in band.points) for band in bands] == [[0, np.inf], [-np.inf, 0.5]]


def test_the_terminal_and_the_page_say_what_each_part_earned():
    env = RewardFeatures(Ledge(), lambda step: [1, step.terminated], ["time", "fall"], [2, -30])
    report = verify(lambda _: 1, env, max_episodes=3, search=0)
    assert "-30 from fall and 12 from time." in str(report)
    text = " ".join(re.sub("<.*?>", " ", pages.report_page(report)).split())
    assert "add up to its score. fall −30 time 12" in text
    assert "Earned" not in str(verify(lambda _: 1, Ledge(), max_episodes=3, search=0))


def test_the_viewer_pauses_and_steps_through_a_replay(folder):
    slides = slides_of_report(load_report(folder / "report.json"))
    keys, seen = iter(["t", ".", ".", ",", "r", "p", ",", "q"]), []

    class Keyboard:
        closed = False

        def show(self, image, fps):
            red, green, _ = image[280, 400].tolist()
            seen.append((red // 30, green))

        def keys(self, wait):
            return [next(keys)]

    step_through(Keyboard(), slides, 1)
    assert seen == [(moment, moment) for moment in (0, 3, 4, 5, 4, 0, 0, 0)]


def test_vav_show_exports_a_replay(vav, folder):
    saved = folder / "report.json"
    assert "replay 1 of 4" in vav("show", saved, "--out", "first.gif").err
    assert vav("show", saved, "--replay", 4, "--out", "rule.gif").code == 0
    with PIL.Image.open("first.gif") as first, PIL.Image.open("rule.gif") as rule:
        assert (first.n_frames, rule.n_frames) == (11, 7)
    refused = vav("show", saved, "--replay", 5, "--out", "none.gif")
    assert (refused.code, "has 4 replays" in refused.err) == (2, True)
