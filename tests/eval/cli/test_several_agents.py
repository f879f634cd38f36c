import csv
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from stable_baselines3 import PPO

from tests.browser import BROWSER, chromium
from vav_eval import load_report
from vav_eval.across.run_names import short_names

pytestmark = pytest.mark.filterwarnings("ignore:Path .* does not exist")

BRIEF = ("--max-episodes", "12", "--search", "0")


@pytest.mark.parametrize(
    ("names", "short", "pattern"),
    [
        ("r/a/best.zip r/b/best.zip", ["a", "b"], "r/*/best.zip"),
        ("r/a/best.zip r/best.zip", ["a/best.zip", "best.zip"], "r/*"),
        ("x/1/m.zip y/1/n.zip", ["x/1/m.zip", "y/1/n.zip"], ""),
        ("m:agent m:agent", ["m:agent", "m:agent (2)"], ""),
    ],
)
def test_names_keep_what_tells_the_runs_apart(names, short, pattern):
    assert short_names(names.split()) == (short, pattern)


def test_every_form_gives_each_score_with_its_interval(vav):
    for seed in (0, 1):
        PPO("MlpPolicy", "CartPole-v1", seed=seed).save(f"runs/seed{seed}/best_model.zip")
    files = ("--report", "all.json", "--csv", "all.csv")
    outcome = vav("verify", "runs", "--env", "CartPole-v1", *BRIEF, *files)
    agents = json.loads(Path("all.json").read_text())["agents"]
    rows = list(csv.DictReader(Path("all.csv").read_text().splitlines()))
    assert outcome.out.splitlines()[1] == "Required: score >= 475 (the env's threshold)."
    assert [agent["report"] for agent in agents] == ["all/1-seed0.json", "all/2-seed1.json"]
    for agent, row, line in zip(agents, rows, outcome.out.splitlines()[4:], strict=False):
        report = load_report(agent["report"])
        low, high = report.score_interval
        assert low < report.score == report.scores.mean() < high
        for found in (agent, row):
            figures = [float(found[key]) for key in ("score low", "score", "score high")]
            assert (figures, found["unmet"]) == ([low, report.score, high], "score >= 475")
        assert line.split()[:3] == [agent["name"], report.verdict, f"{report.score:.4g}"]
        assert f"{low:.4g} to {high:.4g}" in line


def test_runs_of_different_envs_are_each_verified_in_their_own(vav):
    for name, steps in (("CartPole-v1", 5), ("CartPole-v1", 7), ("MountainCar-v0", 3)):
        run = Path(f"logs/{name}_{steps}")
        PPO("MlpPolicy", name, seed=0).save(run / f"{name}.zip")
        (run / "args.yml").write_text(f"env: {name}")
        (run / "config.yml").write_text(f"env_kwargs: {{max_episode_steps: {steps}}}")
    rows = json.loads(vav("verify", "logs", *BRIEF, "--json", "--report", "all.html").out)
    assert [(row["env"], row["score"]) for row in rows] == [
        ("CartPole-v1 (variant 1)", 5),
        ("CartPole-v1 (variant 2)", 7),
        ("MountainCar-v0", -3),
    ]
    assert "in 3 envs" in Path("all.html").read_text("utf-8")


def test_ctrl_c_keeps_the_agents_that_are_done(vav, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("stoppers.py").write_text("def left(_): return 0\ndef stop(_): raise KeyboardInterrupt\n")
    agents = ("stoppers:left", "stoppers:stop", "stoppers:left")
    outcome = vav("verify", *agents, "--env", "CartPole-v1", *BRIEF, "--report", "all.json")
    saved = json.loads(Path("all.json").read_text())
    assert (outcome.code, saved["untried"]) == (130, ["stoppers:left"])
    verdicts = [(agent["verdict"], agent["interrupted"]) for agent in saved["agents"]]
    assert verdicts == [("fail", False), ("inconclusive", True)]
    assert "1 not tried" in outcome.out


@pytest.mark.skipif(BROWSER is None, reason="needs Chromium")
def test_the_overview_states_the_bar_works_alone_and_its_reports_lead_back(vav, tmp_path):
    names = [f"a-rather-long-name-of-agent-{action}.npy" for action in range(2)]
    for action, name in enumerate(names):
        np.save(name, np.full(16, action))
    options = "--env", "FrozenLake-v1", "--rule", "score >= 0.5", "--test", "arp-bb"
    vav("verify", *names, *options, "--report", "all.html")
    with chromium(tmp_path / "profile") as tab:
        tab.open(next((tmp_path / "all").iterdir()), 360)
        assert tab.of("a", "each.href")[0] == (tmp_path / "all.html").as_uri()
        shutil.rmtree("all")
        tab.open(tmp_path / "all.html", 360, height=500, phone=True)
        assert "Required: score >= 0.5." in tab.value("document.body.innerText")
        reached = tab.of("td a", "document.querySelector(each.hash).innerText")
        assert [f"agent-{n}.npy" in text for n, text in enumerate(reached)] == [True, True]
        # No row is hidden, and a shadow shows that columns are.
        assert tab.of(".scroll", "each.scrollHeight <= each.clientHeight") == [True]
        assert tab.of(".scroll", "each.scrollWidth > each.clientWidth") == [True]
        box = tab.of(".scroll", "each.getBoundingClientRect().toJSON()")[0]
        tab.screenshot(tmp_path / "phone.png")
    pixels = np.asarray(PIL.Image.open(tmp_path / "phone.png").convert("L"))
    rows = slice(round(box["bottom"]) - 30, round(box["bottom"]))
    left, right = (np.median(pixels[rows, round(x)]) for x in (box["left"] + 2, box["right"] - 2))
    assert right < 200 < left
