"""The study's charts."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from vav_eval.studies.plots import SERIES_STYLES, mean_interval, save_figure
from vav_eval.studies.runner import Row, column, grouped, select


def draw(rows: list[Row], folder: Path) -> list[Path]:
    paper = select(rows, experiment="paper")
    most = max(row["answers"] for row in paper)
    figures = {
        "learning": _learning(select(rows, experiment="learning")),
        "accuracy": _accuracy(select(rows, experiment="accuracy", scored="nearby")),
        "paper": _paper(select(paper, source="exact"), "answers"),
        "noise": _paper(select(paper, answers=most), "source"),
    }
    return [save_figure(figure, folder / f"driver-{name}.png") for name, figure in figures.items()]


def _lines(axes: Axes, rows: list[Row], series: tuple[str, ...], x: str, y: str) -> None:
    """Means over people, with their 95% intervals."""
    for (name, group), (colour, marker) in zip(
        grouped(rows, *series).items(), SERIES_STYLES, strict=False
    ):
        columns = {at: column(point, y) for (at,), point in grouped(group, x).items()}
        points = [(at, *mean_interval(values)) for at, values in columns.items() if values]
        if not points:
            continue
        xs, means, errors = np.transpose(points)
        axes.plot(xs, means, color=colour, marker=marker, ms=4, label=", ".join(map(str, name)))
        axes.fill_between(xs, means - errors, means + errors, color=colour, alpha=0.12, linewidth=0)
    axes.spines[["top", "right"]].set_visible(False)


def _learning(rows: list[Row]) -> Figure:
    figure = Figure(figsize=(6, 3.8), layout="constrained")
    axes = figure.subplots()
    _lines(axes, rows, ("method",), "answers", "cosine")
    axes.set(xlabel="answers, with logistic noise", ylabel="cosine with the person's weights")
    axes.set_ylim(top=1)
    axes.legend(frameon=False)
    return figure


def _accuracy(rows: list[Row]) -> Figure:
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    names = ("balanced_accuracy", "false_pass", "false_fail")
    for axes, name in zip(figure.subplots(1, 3), names, strict=True):
        _lines(axes, rows, ("method", "source"), "epsilon_share", name)
        axes.set(xlabel="ε, as a share of the range", title=name.replace("_", " "), ylim=(0, 1))
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False
    )
    return figure


def _paper(rows: list[Row], series: str) -> Figure:
    figure = Figure(figsize=(9, 5.4), layout="constrained")
    grid = figure.subplots(2, 3)
    for line, scored in zip(grid, ("constraints", "planning"), strict=True):
        for axes, name in zip(line[1:], ("false_pass", "false_fail"), strict=True):
            _lines(axes, select(rows, scored=scored), (series,), "epsilon", name)
            axes.set(xlabel="ε", title=f"{name.replace('_', ' ')}, by {scored}", ylim=(-0.02, 1.02))
    sizes, key = grid[:, 0]
    _lines(sizes, select(rows, scored="planning"), (series,), "epsilon", "questions")
    sizes.set(xlabel="ε", title="questions in the test", ylim=(0, None))
    key.axis("off")
    key.legend(*sizes.get_legend_handles_labels(), title=series, loc="center", frameon=False)
    return figure
