"""Each form of rule: against brute force where it is exact, and at its threshold where it is not.

Also how often the intervals on groups of runs hold the truth.
"""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from vav_eval.estimates.runs import bootstrapped, chance_to_beat, interquartile_mean
from vav_eval.harness.run import verify_whole
from vav_eval.studies.plots import SERIES_STYLES, save_figure
from vav_eval.studies.rules.brute_force import EVENTS, FORMS, SmallWorld, drawn_rule
from vav_eval.studies.rules.trek import Trek, truths
from vav_eval.studies.runner import Row, Study, Table, Task, grouped, select

MAX_EPISODES = 1_200
_MARGIN = 0.2
"""How far a clear case is from its threshold, as a share of one episode's spread."""
_PLACES = {"at": 0, "inside": 1, "outside": -1}
_RUNS, _GROUP_TRIALS = (3, 5, 10, 20), 100


def tasks(quick: bool, seed: int) -> list[Task]:
    worlds, trials, groups = (10, 1, 1) if quick else (300, 200, 10)
    return [
        *({"part": "exact", "seed": [seed, 0, k]} for k in range(worlds)),
        *(
            {"part": "groups", "runs": n, "seed": [seed, n, k]}
            for n in _RUNS
            for k in range(groups)
        ),
        *(
            {"part": "episodes", "place": place, "seed": 10_000 * seed + k}
            for place in _PLACES
            for k in range(trials if place == "at" else max(trials // 10, 1))
        ),
    ]


def run(task: Task) -> list[Row]:
    part = {"exact": _exact, "episodes": _by_episodes, "groups": _groups}[task["part"]]
    return [{"part": task["part"], **row} for row in part(task)]


def _exact(task: Task) -> list[Row]:
    rng = np.random.default_rng(task["seed"])
    world, rules = SmallWorld.drawn(rng), [drawn_rule(form, rng) for form in FORMS]
    options: dict[str, Any] = {"events": EVENTS, "tests": [], "read_as": "probabilities"}
    texts, episodes = [rule.text for rule in rules], list(world.episodes())
    report = verify_whole(
        world.policy, world.model, rules=texts, deterministic=False, max_episodes=20, **options
    )
    found = {each.text: each for each in report.requirements}
    return [
        {
            "form": form,
            "rule": rule.text,
            "exact": found[rule.text].interval == (found[rule.text].value,) * 2,
            "error": abs(np.float64(found[rule.text].value) - rule.truth(episodes)),
        }
        for form, rule in zip(FORMS, rules, strict=True)
    ]


def _by_episodes(task: Task) -> list[Row]:
    rows, options = [], {"max_episodes": MAX_EPISODES, "search": 0, "tests": []}
    for number, (form, (truth, spread)) in enumerate(truths().items()):
        slack = _PLACES[task["place"]] * _MARGIN * spread * (-1 if form.endswith(">=") else 1)
        seed = len(truths()) * task["seed"] + number
        rule = f"{form} {max(truth + slack, 0.001) if form[0] == 'P' else truth + slack:.9g}"
        (found,) = verify_whole(_still, Trek(), rules=rule, seed=seed, **options).requirements
        low, high = found.interval or (-np.inf, np.inf)
        row = {"form": form, "place": task["place"], "verdict": found.verdict}
        rows.append(row | {"missed": not low <= truth <= high})
    return rows


def _still(observation: Any) -> list[float]:
    return [0.0]


def _groups(task: Task) -> list[Row]:
    """Scores of runs in one env are normal, and one method leads by a standard deviation."""
    rng, rows = np.random.default_rng(task["seed"]), []
    for seed in range(_GROUP_TRIALS):
        ours, theirs = ([rng.normal(mean, 1, int(task["runs"]))] for mean in (1, 0))
        found = {
            "mean": (bootstrapped(interquartile_mean, [ours], 0.95, seed), 1),
            "chance": (
                bootstrapped(chance_to_beat, [ours, theirs], 0.95, seed),
                stats.norm.cdf(0.5**0.5),
            ),
        }
        held = {name: each.low <= truth <= each.high for name, (each, truth) in found.items()}
        rows.append({"runs": task["runs"], **held})
    return rows


def summarise(rows: list[Row]) -> list[Table]:
    def percent(own: list[Row], **wanted: Any) -> float:
        return 100 * len(select(own, **wanted)) / len(own)

    exact = [
        [form, len(own), percent(own, exact=True), f"{np.max([r['error'] for r in own]):.0e}"]
        for (form,), own in grouped(select(rows, part="exact"), "form").items()
    ]
    played = []
    for (form,), own in grouped(select(rows, part="episodes"), "form").items():
        at, inside, outside = (select(own, place=place) for place in _PLACES)
        wrong = [percent(at, verdict="pass"), percent(at, verdict="fail"), percent(at, missed=True)]
        right = [percent(inside, verdict="pass"), percent(outside, verdict="fail")]
        played.append([f"{form} n", len(at), *wrong, *right])
    held = [
        [runs, len(own), percent(own, mean=True), percent(own, chance=True)]
        for (runs,), own in grouped(select(rows, part="groups"), "runs").items()
    ]
    at_it = "rule", "trials", "passed %", "failed %", "interval misses %"
    return [
        Table("Against brute force", ("form", "rules", "exact %", "largest error"), exact),
        Table(
            "At the threshold, at 95% confidence, and then clear of it",
            (*at_it, "inside: passed %", "outside: failed %"),
            played,
        ),
        Table(
            "95% intervals on groups that hold the truth",
            ("runs", "trials", "interquartile mean %", "chance to beat %"),
            held,
        ),
    ]


def draw(rows: list[Row], folder: Path) -> list[Path]:
    lines = summarise(rows)[1].rows
    figure = Figure(figsize=(8, 5), layout="constrained")
    axes, places = figure.subplots(), np.arange(len(lines))
    axes.plot([line[2] + line[3] for line in lines], places, "o", color=SERIES_STYLES[0][0])
    axes.axvline(5, color="grey", linestyle="--")
    axes.set_yticks(places, [line[0] for line in lines])
    axes.invert_yaxis()
    axes.set_xlabel("verdicts at the threshold (%), of which 5% are allowed")
    return [save_figure(figure, folder / "rules.png")]


STUDY = Study(tasks, run, summarise, draw)
