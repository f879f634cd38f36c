"""Timing two ways of doing one thing."""

import sys
import time
from collections.abc import Callable
from statistics import median
from typing import Any

from vav_eval.studies.runner import Row

Work = Callable[[], object]


def seconds(work: Work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def side_by_side(ours: Work, baseline: Work, rounds: int) -> tuple[float, float]:
    """The median times. The two take turns, so that a busy moment falls on both."""
    times = [(seconds(ours), seconds(baseline)) for _ in range(rounds)]
    return median(pair[0] for pair in times), median(pair[1] for pair in times)


def take_steps(env: Any, actions: list[Any], seed: int | None) -> None:
    env.reset(seed=seed)
    for action in actions:
        if any(env.step(action)[2:4]):
            env.reset()


def timing_row(what: str, ours: float, baseline: str, theirs: float) -> Row:
    return {
        "what": what,
        "seconds": ours,
        "baseline": baseline,
        "baseline seconds": theirs,
        "times faster": theirs / ours,
        "peak MiB": _peak_memory(),
    }


def _peak_memory() -> int | None:
    """Of this whole process, the interpreter and the baseline included."""
    if sys.platform == "win32":
        return None
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak // (2**20 if sys.platform == "darwin" else 2**10)
