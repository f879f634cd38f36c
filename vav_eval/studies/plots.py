"""What the studies' charts share. Without pyplot, they need no display and no global state."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from vav_envs.arrays import Image
from vav_envs.drawing.export import STILLS, check_scale, save_chart, save_still
from vav_envs.errors import unknown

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

_WANTED: ContextVar[tuple[str, float]] = ContextVar("figures", default=(".png", 1))


@contextmanager
def figures_as(kind: str, scale: float) -> Iterator[None]:
    """Meanwhile every study writes its figures in this format, and at this scale."""
    suffix = f".{kind.lower().lstrip('.')}"
    if suffix not in STILLS:
        raise unknown("format", kind, [each[1:] for each in STILLS])
    check_scale(scale)
    token = _WANTED.set((suffix, scale))
    try:
        yield
    finally:
        _WANTED.reset(token)


def save_figure(figure: Figure | Image, path: Path) -> Path:
    """Returns the path that it was given, with the suffix of the format that is wanted."""
    suffix, scale = _WANTED.get()
    path = path.with_suffix(suffix)
    if isinstance(figure, Figure):
        save_chart(figure, path, scale)
    else:
        save_still(figure, path, scale)
    return path


def mean_interval(values: Sequence[float]) -> tuple[float, float]:
    """The mean, and half the width of its 95% confidence interval."""
    if len(values) < 2:
        return float(np.mean(values)), float("nan")
    error = np.std(values, ddof=1) / np.sqrt(len(values))
    return float(np.mean(values)), float(stats.t.ppf(0.975, len(values) - 1) * error)
