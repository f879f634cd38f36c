"""Ranges against known edges, factors against planted cues, and retraining beside a control."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from vav_envs.errors import require_extra
from vav_eval.studies.plots import SERIES_STYLES, save_figure
from vav_eval.studies.ranges import cues, cure, edges
from vav_eval.studies.runner import Row, Study, Table, Task, column, grouped, select

_NOISE = "luck, the ranking alone"
_AGENTS = ("before", "control", "training_env")


def tasks(quick: bool, seed: int) -> list[Task]:
    def seeds(count: int) -> range:
        """Far enough apart that no two share the seed of an env."""
        return range(100_000 * seed, 100_000 * seed + 100 * (1 if quick else count), 100)

    cases = dict.fromkeys(cues.CASES, 10) | {"luck": 60, _NOISE: 20}
    return [
        *({"part": "cure", "seed": each, "quick": quick} for each in seeds(5)),
        *({"part": "cues", "case": c, "seed": each} for c, n in cases.items() for each in seeds(n)),
        *(
            {"part": "edges", "case": kind, "parameters": count, "seed": each}
            for each in seeds(5)
            for kind in edges.KINDS
            for count in range(1, 2 if quick else 5)
        ),
        *(
            {"part": "holes", "case": kind, "parameters": 1, "seed": each}
            for kind in edges.HOLES
            for each in seeds(10)
        ),
    ]


def run(task: Task) -> list[Row]:
    seed = task["seed"]
    if task["part"] == "cure":
        rows = cure.run(seed, task["quick"])
    elif task["part"] == "cues":
        rows = cues.run_on_noise(seed) if task["case"] == _NOISE else cues.run(task["case"], seed)
    else:
        rows = edges.run(task["case"], task["parameters"], seed)
    return [{**task, **row} for row in rows]


def summarise(rows: list[Row]) -> list[Table]:
    def total(own: list[Row], *keys: str) -> list[int]:
        return [round(sum(column(own, key))) for key in keys]

    def cost(own: list[Row]) -> list[float]:
        spent, for_ranges, *grids = total(own, "episodes", "for_ranges", *edges.GRIDS)
        return [spent // len(own), 100 * for_ranges / grids[0], *(100 * spent / n for n in grids)]

    known = select(rows, part="edges")
    groups = {
        f"{value} parameters" if key == "parameters" else value: own
        for key in ("case", "parameters")
        for (value,), own in grouped(known, key).items()
    } | {"all": known}
    holes = {case: own for (case,), own in grouped(select(rows, part="holes"), "case").items()}
    accuracy = [
        [
            name,
            len(own),
            *total(own, "wrong", "wrong_fail", "ends", "near"),
            100 * np.mean(column(own, "gap")),
        ]
        for name, own in groups.items()
    ]
    ranked = [
        [
            case,
            len(own),
            *total(own, "is_right"),
            ", ".join(sorted({r.get("diagnosis", "") for r in own})),
        ]
        for (case,), own in grouped(select(rows, part="cues"), "case").items()
    ]
    cured = [
        [
            row["seed"],
            row["agent"],
            100 * row["misleading"],
            100 * row["elsewhere"],
            f"{row['held_out_solved']:g} of {row['held_out']}",
        ]
        for row in select(rows, part="cure")
    ]
    wrong = "surveys", "with a failing value in a range"
    grids = "of a grid on each axis %", "of one that stops early %", "of the full grid %"
    return [
        Table(
            "Ranges against known edges",
            ("envs", *wrong, "with a wrong fail", "ends", "within 5%", "mean gap %"),
            accuracy,
        ),
        Table(
            "Episodes",
            ("envs", "a survey", "less the drawn worlds, of a grid on each axis %", *grids),
            [[name, *cost(own)] for name, own in groups.items()],
        ),
        Table(
            "A failing band inside the range",
            ("envs", *wrong),
            [[name, len(own), *total(own, "wrong")] for name, own in holes.items()],
        ),
        Table("The first factor is the cue, or none", ("env", "trials", "right", "goal"), ranked),
        Table(
            "Success in fresh worlds",
            ("seed", "agent", "cue misleads %", "elsewhere %", "held-out worlds"),
            cured,
        ),
    ]


def draw(rows: list[Row], folder: Path) -> list[Path]:
    figure = Figure(figsize=(7, 3.2), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    titles = {"misleading": "where the cue misleads", "elsewhere": "where it is right"}
    for axes, (key, title) in zip(panels, titles.items(), strict=True):
        for place, agent in enumerate(_AGENTS):
            shares = 100 * np.array(column(select(rows, part="cure", agent=agent), key))
            places = place + np.linspace(-0.2, 0.2, len(shares) + 2)[1:-1]
            axes.plot(places, shares, "o", color=SERIES_STYLES[0][0])
        axes.set_xticks(range(len(_AGENTS)), _AGENTS)
        axes.set(title=title, ylim=(0, 104), xlim=(-0.5, 2.5))
    panels[0].set_ylabel("success in fresh worlds (%)")
    return [save_figure(figure, folder / "ranges.png")]


def _check() -> None:
    require_extra("sb3", "This study", "stable_baselines3")


STUDY = Study(tasks, run, summarise, draw, check=_check)
