"""What the studies' charts share. Without pyplot, they need no display and no global state."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from vav_envs.files import replacing

SERIES_STYLES = (
    ("#0072B2", "o"),
    ("#D55E00", "s"),
    ("#009E73", "^"),
    ("#CC79A7", "D"),
    ("#E69F00", "v"),
    ("#56B4E9", "P"),
    ("#000000", "X"),
    ("#999999", "*"),
)
"""Colours that colour-blind readers can tell apart (Okabe and Ito), each with its own marker."""


def save_figure(figure: Figure, path: Path) -> Path:
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=130)
    return path


def mean_interval(values: Sequence[float]) -> tuple[float, float]:
    """The mean, and half the width of its 95% confidence interval."""
    if len(values) < 2:
        return float(np.mean(values)), float("nan")
    error = np.std(values, ddof=1) / np.sqrt(len(values))
    return float(np.mean(values)), float(stats.t.ppf(0.975, len(values) - 1) * error)
