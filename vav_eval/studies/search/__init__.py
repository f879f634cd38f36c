"""Failures found, and episodes to the first: by the search, by random episodes and by a fuzzer."""

import math
import os
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from vav_eval.studies.plots import SERIES_STYLES, mean_interval, save_figure
from vav_eval.studies.runner import Row, Study, Table, Task, column, grouped, select
from vav_eval.studies.search.cases import RUNS, case_names, case_of
from vav_eval.studies.search.methods import METHODS, run


def tasks(quick: bool, seed: int) -> list[Task]:
    episodes = 300 if os.environ.get(RUNS) else 200
    runs, episodes, corrections = (2, 15, 1) if quick else (10, episodes, 2)
    return [
        {
            "case": case,
            "method": method,
            "seed": 1000 * seed + index,
            "episodes": episodes,
            "corrections": corrections,
        }
        for case in case_names()
        for method in reversed(METHODS)
        for index in range(runs)
    ]


def check() -> None:
    for name in case_names():
        case_of(name)


def median_first(rows: list[Row]) -> tuple[float, float, float]:
    """The median episodes to the first failure, and its 95% interval. Infinite past the budget.

    Random episodes are independent, so theirs follows from the share that failed in all runs.
    """
    if rows[0]["method"] == "random":
        failures, played = (int(sum(column(rows, key))) for key in ("failures", "episodes"))
        low, high = stats.binomtest(failures, played).proportion_ci()
        return _waiting(failures / played), _waiting(high), _waiting(low)
    firsts = [1, *sorted(row["first"] or math.inf for row in rows), math.inf]
    rank = int(stats.binom.ppf(0.025, len(rows), 0.5))
    return float(np.median(firsts[1:-1])), firsts[rank], firsts[-1 - rank]


def _episodes(rows: list[Row]) -> int:
    return int(min(column(rows, "episodes")))


def _waiting(chance: float) -> float:
    return float(stats.geom.median(chance)) if chance else math.inf


def summarise(rows: list[Row]) -> list[Table]:
    found, corrected = [], []
    for (case, method), own in grouped(rows, "case", "method").items():
        mean, half = mean_interval(column(own, "in a run"))
        median, low, high = (f"{n:,g}" if n < math.inf else "more" for n in median_first(own))
        runs = f"{len(column(own, 'first'))} of {len(own)}"
        found.append([case, method, runs, f"{mean:.1f} ± {half:.1f}", median, f"{low} to {high}"])
        if method == "search":
            given, fixed, again, before, after = (
                int(sum(column(own, key)))
                for key in ("given", "corrected", "rechecks", "before", "after")
            )
            shares = [f"{count} of {again}" if again else None for count in (before, after)]
            corrected.append([case, f"{fixed} of {given}", *shares])
    return [
        Table(
            f"Failures in runs of {_episodes(rows)} episodes, with 95% intervals",
            ["case", "method", "runs with one", "failures a run", "median to first", "interval"],
            found,
        ),
        Table(
            "Corrections of failures that the search found, tried again on fresh draws",
            ["case", "corrected", "fail without", "fail with"],
            corrected,
        ),
    ]


def draw(rows: list[Row], folder: Path) -> list[Path]:
    cases = [case for (case,) in grouped(rows, "case")]
    across = min(len(cases), 3)
    down = math.ceil(len(cases) / across)
    figure = Figure(figsize=(1 + 3.2 * across, 0.8 + 2.6 * down), layout="constrained")
    counts = np.arange(1, _episodes(rows) + 1)
    for index, case in enumerate(cases):
        axes = figure.add_subplot(down, across, index + 1, title=case, ylim=(-3, 103))
        for method, (colour, _), line in zip(
            METHODS, SERIES_STYLES, (":", "--", "-"), strict=False
        ):
            firsts = [row["first"] or math.inf for row in select(rows, case=case, method=method)]
            shares = 100 * (np.array(firsts)[:, None] <= counts).mean(axis=0)
            axes.step(counts, shares, line, where="post", color=colour, label=method)
    figure.supxlabel("episodes")
    figure.supylabel("runs that have met a failure (%)")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return [save_figure(figure, folder / "search.png")]


STUDY = Study(tasks, run, summarise, draw, check=check)
