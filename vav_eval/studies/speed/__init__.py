"""Time and memory, each beside its baseline in the same run.

Every benchmark has a fresh process, so that its peak memory is its own.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from matplotlib.figure import Figure

from vav_eval.studies.plots import SERIES_STYLES, save_figure
from vav_eval.studies.runner import Row, Study, Table, Task
from vav_eval.studies.speed.benchmarks import BENCHMARKS
from vav_eval.studies.speed.solving import BASELINE

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def tasks(quick: bool, seed: int) -> list[Task]:
    return [{"benchmark": name, "quick": quick, "seed": seed} for name in BENCHMARKS]


def run(task: Task) -> list[Row]:
    command = [sys.executable, "-m", __name__, json.dumps(task)]
    done = subprocess.run(
        command, env=os.environ | _ONE_THREAD, stdout=subprocess.PIPE, text=True, check=True
    )
    return json.loads(done.stdout)


def summarise(rows: list[Row]) -> list[Table]:
    columns = ["what", "seconds", "baseline", "baseline seconds", "times faster", "peak MiB"]
    title = "Speed"
    if not any(row["baseline"].startswith(BASELINE) for row in rows):
        title += (
            f". To time the solver beside {BASELINE} too, install vav[speed], with "
            'pip install ".[speed]" in the checkout.'
        )
    tables = [Table(title, columns, [[row[column] for column in columns] for row in rows])]
    if games := {row["game"]: row["seconds a step"] for row in rows if "game" in row}:
        sides = list(next(iter(games.values())))
        cells = [[game, *(1e6 * each[side] for side in sides)] for game, each in games.items()]
        tables.append(Table("Microseconds a step, with a PPO model", ["env", *sides], cells))
    return tables


def draw(rows: list[Row], folder: Path) -> list[Path]:
    figure = Figure(figsize=(10, 1 + 0.55 * len(rows)), layout="constrained")
    axes = figure.subplots()
    labels = [f"{row['what']}\nagainst {row['baseline']}" for row in rows]
    ratios = [row["times faster"] for row in rows]
    bars = axes.barh(labels, [ratio - 1 for ratio in ratios], left=1, color=SERIES_STYLES[0][0])
    axes.bar_label(bars, [f"{ratio:.3g}" for ratio in ratios], padding=3)
    axes.axvline(1, color="black", lw=1)
    axes.set(xscale="log", xlabel="times faster than the baseline")
    axes.set_xlim(min(ratios) / 3, max(ratios) * 3)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    return [save_figure(figure, folder / "speed.png")]


STUDY = Study(tasks, run, summarise, draw, timed=True)
