import json
import os
import re
import shutil
import subprocess
from dataclasses import replace
from html import unescape
from html.parser import HTMLParser

import gymnasium as gym
import numpy as np
import pytest

from vav_agents import RationalAgent
from vav_eval import load_report, verify
from vav_eval.report.html import report_page
from vav_eval.world import open_world

ISLAND = "vav/Island-v0"
BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def report():
    return verify(RationalAgent(ISLAND, (50, -1, -0.2)), ISLAND)


@pytest.fixture(scope="module")
def html(report):
    return report_page(report)


def test_the_page_stands_alone_and_says_all_that_was_found(report, html):
    page = Page(html)
    assert all(link.startswith("data:") for link in page.links)
    assert "script" not in page.tags
    assert not re.search(r"url\(|@import", html)
    reasons = [result.reason for result in report.results.values()]
    worst = "at row 1, column 7 it goes down into water; left is better by 95.5"
    findings = [each for each in report.findings if worst not in each]
    for sentence in (*findings, *report.warnings, *reasons, "γ = 0.95", "water −50"):
        assert sentence in page.text
    assert page.text.partition("The details")[0].lower().count(worst) == 1


def test_a_test_with_no_questions_claims_no_answers():
    report = verify(lambda _: 0, ISLAND)
    text = Page(report_page(report)).text
    assert not report.results["arp-w"].queries
    assert "not taken" in text
    assert "did not give these answers" not in text


def test_a_loaded_report_gives_the_same_page(report, html, tmp_path):
    report.save(tmp_path / "report.json")
    load_report(tmp_path / "report.json").save(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text(encoding="utf-8") == html


def test_names_stay_text():
    name = '"><marquee>{{ 1 }}&amp;'
    layout = replace(gym.make(ISLAND).unwrapped.layout, feature_names=("goal", "white", name))
    model = replace(layout.model((50, -1, -50), 0.95), name=name)
    found = verify(RationalAgent(model, (50, -1, 0)), model, tests=["arp-w", "arp-pref"])
    html = report_page(replace(found, agent=f"{name}\udcff\x1b", warnings=[name]))
    page = Page(html.encode().decode())
    assert "marquee" not in page.tags
    assert page.text.count(name) > 6
    assert "\x1b" not in html


def test_the_notebook_version_styles_only_itself(report):
    html = replace(report, results={})._repr_html_()
    assert not {"html", "body"} & set(Page(html).tags)
    rules = re.findall(r"([^{}]+)\{", re.search("<style>(.*)</style>", html, re.S)[1])
    rules = [rule for rule in rules if not rule.strip().startswith("@media")]
    assert rules
    assert all(part.strip().startswith(".vav-report") for rule in rules for part in rule.split(","))


def test_a_policy_that_no_reward_explains_shows_its_conflict():
    table = open_world(ISLAND).solution.policy.copy()
    table[11] = 0
    report = verify(table, ISLAND, tests=["arp-w"])
    assert report.inference.conflict_states
    assert "not explained" in Page(report_page(report)).text


def test_a_saved_report_on_another_env_falls_back_on_a_table(tmp_path):
    report = verify(np.zeros(16, int), "FrozenLake-v1", tests=["arp-bb"])
    report.save(tmp_path / "report.json")
    live, loaded = (
        Page(report_page(report)),
        Page(report_page(load_report(tmp_path / "report.json"))),
    )
    assert "img" in live.tags
    assert all(f"state {state}" in loaded.text for state in report.audit.wrong_states)


def test_a_large_grid_gets_a_close_up_and_a_small_file():
    env = gym.make("vav/Gridworld-v0", size=120, n_features=4)
    report = verify(np.zeros(120**2, int), env, tests=["arp-bb", "critical-states"])
    html = report_page(report)
    row, column = divmod(report.audit.mistakes[0].state, 120)
    assert f"policy near row {row}, column {column}" in Page(html).text
    assert len(html) < 700_000


def test_a_page_with_no_audit_and_no_verdict_does_not_read_as_a_pass():
    report = verify(RationalAgent(ISLAND, (50, -1, -50)), ISLAND, tests=["arp-bb"], audit=False)
    text = Page(report_page(report)).text
    assert report.results["arp-bb"].verdict == "pass"
    assert "INCONCLUSIVE" in text
    assert "✓" not in text.partition("The details")[0]


MEASURE = """<body><script>
const found = [];
for (const width of [1280, 360]) {
  const frame = Object.assign(document.createElement("iframe"), {width, srcdoc: PAGE});
  frame.onload = () => {
    const page = frame.contentDocument, images = [...page.images];
    page.querySelectorAll("details").forEach(each => each.open = true);
    const pair = page.querySelector(".panels:has(figure + figure)");
    const [a, b] = [...pair.querySelectorAll("img")].map(e => e.getBoundingClientRect());
    found.push({
      width, images: images.length, broken: images.filter(each => !each.naturalWidth).length,
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      sideBySide: a.top === b.top, pictureWidth: a.width, title: page.querySelector("h1").innerText,
    });
    if (found.length === 2) document.body.innerText = JSON.stringify(found);
  };
  document.body.append(frame);
}
</script>"""


@pytest.mark.skipif(BROWSER is None, reason="needs Chromium")
def test_a_real_browser_lays_the_page_out_wide_and_narrow(html, tmp_path):
    page = json.dumps(html).replace("<", "\\u003c")
    (tmp_path / "measure.html").write_text(MEASURE.replace("PAGE", page))
    command = [
        BROWSER,
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        *["--no-sandbox"] * (os.geteuid() == 0),
        f"--user-data-dir={tmp_path / 'profile'}",
        "--dump-dom",
        (tmp_path / "measure.html").as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=180, check=True).stdout
    found = json.loads(unescape(re.search("<body>(.*)</body>", dom)[1]))
    narrow, wide = sorted(found, key=lambda each: each["width"])
    for layout in (narrow, wide):
        assert layout["images"] > 10
        assert (layout["broken"], layout["overflow"]) == (0, 0)
        assert "FAIL" in layout["title"]
        assert layout["pictureWidth"] > 300
    assert (wide["sideBySide"], narrow["sideBySide"]) == (True, False)
