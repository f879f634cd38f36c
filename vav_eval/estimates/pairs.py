"""An agent beside its reference, episode by episode from the same draws."""

from dataclasses import dataclass

import numpy as np

from vav_eval.estimates.returns import Episodes

_LISTED = 20


@dataclass(frozen=True)
class Pairs:
    alike: int
    """The episodes in which every action was the same, and earned the same."""
    worse: int
    better: int
    worst: tuple[tuple[int, float, float], ...]
    """The seed, the agent's return and the reference's."""


def all_alike(own: Episodes, others: Episodes) -> bool:
    return len(others.marks) > 0 and np.array_equal(own.marks, others.marks)


def paired(own: Episodes, others: Episodes) -> Pairs:
    differ = ~np.isclose(others.returns, own.returns, rtol=1e-9, atol=0)
    losses = differ * (others.returns - own.returns)
    order = np.argsort(-losses, kind="stable")[:_LISTED]
    worst = tuple(
        (int(own.seeds[k]), float(own.returns[k]), float(others.returns[k]))
        for k in order
        if losses[k] > 0
    )
    counts = (own.marks == others.marks, losses > 0, losses < 0)
    alike, worse, better = (int(each.sum()) for each in counts)
    return Pairs(alike, worse, better, worst)
