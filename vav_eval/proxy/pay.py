"""What a proxy pays for each action of a finite world."""

from dataclasses import dataclass

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.tabular.model import TabularModel

DOUBLE, SINGLE = 1e-12, 1e-6
"""The share of a value that may be rounding, after a few operations in each precision."""

STEADY = "Only a reward that the step alone decides can be judged exactly."


@dataclass(frozen=True, eq=False)
class Pay:
    name: str
    steps: Floats
    """(S, A, 2) the mean reward of an action, and the mean of its size."""
    last: Floats | None = None
    """The same for the step that reaches the time limit, where that differs."""
    precision: float = 0.0
    """Zero where the rewards were given, and not computed."""
    notes: tuple[str, ...] = ()


def by_action(model: TabularModel, rewards: Floats) -> Floats:
    """(T,) → (S, A, 2)"""
    weighed = model.probabilities[:, None] * np.column_stack([rewards, np.abs(rewards)])
    return np.add.reduceat(weighed, model.offsets[:-1]).reshape(model.n_states, -1, 2)


def precision_of(rewards: Floats) -> float:
    """Single, if they all fit in it and one fills it, or has a finer fraction than 1/64."""
    with np.errstate(over="ignore"):
        fits = (rewards.astype(np.float32) == rewards).all()
    fills = (np.ldexp(np.frexp(rewards)[0], 14) % 1).any() or (64 * rewards % 1).any()
    return SINGLE if fits and fills else DOUBLE
