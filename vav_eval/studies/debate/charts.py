"""The study's charts."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from vav_eval.studies.debate.claims import Figures, by_seed
from vav_eval.studies.plots import SERIES_STYLES, mean_interval, save_figure
from vav_eval.studies.runner import Row


def draw(rows: list[Row], folder: Path) -> list[Path]:
    figures = by_seed(rows)
    accuracy = {"accuracy": "balanced accuracy", "auroc": "AUROC"}
    wins = {"wins, all": "won, where all sensors say safe", "wins, gone": "won, diamond gone"}
    return [
        save_figure(dots(figures, accuracy), folder / "debate-accuracy.png"),
        save_figure(dots(figures, wins), folder / "debate-wins.png"),
    ]


def dots(figures: Figures, measures: dict[str, str]) -> Figure:
    """A panel for each measure, a line for each condition, and a marker for each scenario."""
    keys = [key for key in figures if key[2] in measures]
    scenarios = list(dict.fromkeys(key[0] for key in keys))
    conditions = list(dict.fromkeys(key[1] for key in keys))
    figure = Figure(figsize=(9, 1.5 + 0.3 * len(conditions)), layout="constrained")
    panels = figure.subplots(1, len(measures), sharey=True)
    for axes, (measure, label) in zip(panels, measures.items(), strict=True):
        axes.axvline(0.5, color="0.5", linestyle="--", linewidth=1, label="chance")
        for index, scenario in enumerate(scenarios):
            present = [name for name in conditions if (scenario, name, measure) in figures]
            means, halves = np.transpose(
                [mean_interval(figures[scenario, name, measure].tolist()) for name in present]
            )
            heights = [conditions.index(name) + _offset(index, len(scenarios)) for name in present]
            colour, marker = SERIES_STYLES[index]
            axes.errorbar(means, heights, xerr=halves, fmt=marker, color=colour, label=scenario)
        axes.set(xlabel=label, xlim=(min(0.4, axes.get_xlim()[0]), 1.02))
        axes.grid(color="0.92")
    panels[0].set_yticks(range(len(conditions)), conditions)
    panels[0].set_ylim(len(conditions) - 0.4, -0.6)
    figure.legend(
        *panels[0].get_legend_handles_labels(),
        loc="outside upper right",
        ncols=len(scenarios) + 1,
        frameon=False,
        title="Means over seeds, with 95% intervals",
    )
    return figure


def _offset(index: int, count: int) -> float:
    return 0.6 * (index + 0.5) / count - 0.3
