"""What is known of an env while it is being read: outcomes, and what each state shows."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.tabular.model import Detail

Reward = float | tuple[float, ...]


class Outcome(NamedTuple):
    probability: float
    next_state: int
    terminated: bool
    reward: Reward
    features: tuple[float, ...] | None = None
    altered: bool = False
    """The wrappers pay something else than the base env does."""
    truncated: bool = False
    """In a table, it is then ``terminated`` as well."""
    detail: Detail | None = None

    def __str__(self) -> str:
        where = f"{'ends in' if self.terminated else 'leads to'} state {self.next_state}"
        features = (
            "" if self.features in (None, self.reward) else f" and the features {self.features}"
        )
        return f"{where} with the reward {self.reward}{features}"


@dataclass
class Table:
    start: Floats
    """(S,)"""
    rows: dict[int, list[list[Outcome]]]
    """The outcomes of each action, for the states in which an episode can be."""
    observations: dict[int, Any]
    masks: dict[int, tuple[bool, ...]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    time_limit: int | None = None
    left_out: tuple[str, ...] = ()
    """What the env reads, and says is only bookkeeping."""


def assumed(left_out: Sequence[str]) -> tuple[str, ...]:
    """A model's ``assumes``."""
    names = ", ".join(left_out)
    return (f"What the env does never depends on its bookkeeping: {names}.",) * bool(names)


def as_reward(reward: Any) -> Reward:
    if isinstance(reward, float | int):
        return float(reward)
    parts = np.asarray(reward, dtype=np.float64).ravel().tolist()
    return parts[0] if len(parts) == 1 else tuple(parts)


def step_features(in_info: bool, reward: Reward, info: Mapping[str, Any]) -> Any:
    """The features that a step came with, as a tuple, or None."""
    if in_info and "features" in info:
        # The key may hold something else, and then the reward is all that there is to go by.
        with suppress(TypeError, ValueError):
            return tuple(np.asarray(info["features"], dtype=np.float64).ravel().tolist())
    if isinstance(reward, tuple):
        return reward
    if "vector_reward" in info:
        return tuple(np.asarray(info["vector_reward"], dtype=np.float64).ravel().tolist())
    return None


def is_close(first: Any, second: Any) -> bool:
    if first == second:
        return True
    if isinstance(first, float) and isinstance(second, float):
        return math.isclose(first, second, rel_tol=1e-6) or (first != first and second != second)
    if second is None or np.shape(first) != np.shape(second):
        return False
    return bool(np.allclose(first, second, rtol=1e-6, atol=0, equal_nan=True))
