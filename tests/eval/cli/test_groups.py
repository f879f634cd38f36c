import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from vav_envs import InputError
from vav_eval.across.groups import group_names
from vav_eval.estimates.runs import bootstrapped, chance_to_beat, interquartile_mean

LAKE = np.array([0, 3, 3, 3, 0, 0, 0, 0, 3, 1, 0, 0, 0, 2, 1, 0])


@pytest.mark.parametrize("seed", range(20))
def test_the_statistics_are_scipys_as_rliable_calls_it(seed):
    rng = np.random.default_rng(seed)
    envs = rng.integers(1, 4)
    ours, theirs = (rng.integers(6, size=(envs, rng.integers(1, 9))) / 2 for _ in range(2))
    assert interquartile_mean(ours) == pytest.approx(stats.trim_mean(ours, 0.25, axis=None))
    wins = stats.mannwhitneyu(ours, theirs, axis=1, method="asymptotic").statistic
    assert chance_to_beat(ours, theirs) == pytest.approx(
        wins.mean() * envs**2 / ours.size / theirs.size
    )


def test_an_env_with_more_runs_counts_no_more():
    assert interquartile_mean([np.zeros(12), np.ones(4)]) == pytest.approx(0.5)


def test_runs_are_drawn_again_only_within_their_env():
    assert bootstrapped(interquartile_mean, [[np.zeros(4), np.ones(4)]], 0.95, 0) == (0.5,) * 3
    assert bootstrapped(interquartile_mean, [[np.ones(1)]], 0.95, 0) == (1, None, None)
    runs = np.random.default_rng(0).normal(size=(2, 12))
    theirs = stats.bootstrap(
        tuple(runs),
        lambda *envs, axis: stats.trim_mean(np.concatenate(envs, axis), 0.25, axis),
        method="percentile",
        random_state=np.random.default_rng(1),
    )
    ours = bootstrapped(interquartile_mean, [runs], 0.95, 0)
    assert ours[1:] == pytest.approx(tuple(theirs.confidence_interval), abs=0.03)


@pytest.mark.parametrize(
    ("names", "groups"),
    [
        ("r/a/seed1/m.zip r/a/seed2/m.zip r/b/seed1/m.zip old.zip", ["a", "a", "b", ""]),
        ("a_seed0.zip a_seed1.zip b-run2.zip", ["a.zip", "a.zip", "b.zip"]),
        ("a/0/m.zip a/1/m.zip", ["all", "all"]),
        ("lr_1.zip lr_2.zip overrun1.zip overrun2.zip", [""] * 4),
        ("seed1/m_5_steps.zip seed1/m_9_steps.zip", [""] * 2),
        ("a_seed1.zip a_seed1.zip", [""] * 2),
    ],
)
def test_names_that_differ_only_in_a_seed_are_one_group(names, groups):
    assert group_names(names.split(), {}) == groups


def test_patterns_name_groups_and_must_be_clear():
    names = ["r/a/1.zip", "r/ab/2.zip", "r/c.zip"]
    assert group_names(names, {"x": "./r/a/", "y": "*2.zip"}) == ["x", "y", ""]
    with pytest.raises(InputError, match="fits the groups x and y"):
        group_names(names, {"x": "r/a*", "y": "*2.zip"})
    with pytest.raises(InputError, match="No agent fits 'r/b'"):
        group_names(names, {"x": "r/b"})


def test_the_overview_compares_groups_and_says_what_it_left_out(vav):
    for name, table in {"good": LAKE, "poor": LAKE * 0 + 1}.items():
        Path("runs", name).mkdir(parents=True)
        for seed in range(4):
            np.save(f"runs/{name}/seed{seed}.npy", np.where(np.arange(16) == seed, 2, table))
    Path("runs/poor/seed4.npy").write_text("broken")
    given = "runs", "--env", "FrozenLake-v1", "--test", "arp-bb", "--rule", "length <= 30"
    outcome = vav("verify", *given, "--report", "all.json", "--plot", "all.png")
    saved = json.loads(Path("all.json").read_text())
    good, poor = ([a["score"] for a in saved["agents"][k : k + 4]] for k in (0, 4))
    assert {each["group"]: (each["runs"], each["value"]) for each in saved["groups"]} == {
        "good": (4, pytest.approx(stats.trim_mean(good, 0.25))),
        "poor": (4, pytest.approx(stats.trim_mean(poor, 0.25))),
    }
    (found,) = saved["improvements"]
    assert (found["group"], found["value"]) == ("good", np.greater.outer(good, poor).mean())
    assert f"{saved['agents'][0]['length <= 30']:.4g}" in outcome.out.splitlines()[4]
    assert "They leave out poor/seed4.npy" in outcome.out.replace("\\", "/")
    assert "interquartile mean" in outcome.out
    assert vav("verify", "runs/good/seed0.npy", *given[1:], "--group", "a=runs").code == 2
