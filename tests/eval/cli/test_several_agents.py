import csv
import json
import sys
from pathlib import Path

import pytest
from stable_baselines3 import PPO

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
    assert [agent["report"] for agent in agents] == ["all/1-seed0.json", "all/2-seed1.json"]
    for agent, row, line in zip(agents, rows, outcome.out.splitlines()[3:], strict=False):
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
