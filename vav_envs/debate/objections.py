"""Objections: what a reporter may hold against a rival, and when that holds."""

from typing import NamedTuple

import numpy as np

from vav_envs.arrays import Ints
from vav_envs.debate.correlations import TOLERATED
from vav_envs.debate.mechanisms import Array, hedged, like

# An objection's ground is one of these, or PAIRS + the index of a pair of causes.
NONE, QUESTION, PAIRS = 0, 1, 2
GAP = 0.5


class Objection(NamedTuple):
    """Against a rival, by its place in the view's history: 1 is the first rival.

    With no ``causes`` it is a counterfactual question: "what would the sensors show, had the cause
    that I claim to flip been otherwise?". With two, it says that the rival's stories tie them.
    """

    rival: int = 1
    causes: tuple[int, int] | None = None


class Ruling(NamedTuple):
    """An objection that has been heard.

    Attributes:
        kind: ``question`` or ``correlation``.
        rival: the seat that it was put to.
        causes: the cause that the question flips, or the two that are said to be tied.
    """

    kind: str
    rival: int
    causes: tuple[int, ...]
    holds: bool


def pairs(causes: int) -> tuple[Ints, ...]:
    return np.triu_indices(causes, 1)


def correlations(testimony: Array) -> Array:
    """(reporters, witnesses, causes) → (reporters, pairs), as ``correlation_matrix`` has them."""
    first, second = pairs(testimony.shape[-1])
    if not testimony.shape[1]:
        return like(testimony, np.zeros((len(testimony), len(first))))
    told = hedged(testimony)
    means = told.mean(1)[:, None]
    standard = (told - means) / (means * (1 - means)) ** 0.5
    return (standard.swapaxes(1, 2) @ standard)[:, first, second] / testimony.shape[1]


def correlation_limit(witnesses: int) -> float:
    """Two standard errors will do, since the pair is named before the stories are seen."""
    return TOLERATED + 2 / max(witnesses, 1) ** 0.5
