"""The STARC distance between two rewards (Skalse et al., 2023)."""

from collections.abc import Callable, Iterable

import numpy as np

from vav_envs.arrays import Bools, Floats

_NOTHING = 1e-12


def advantages(q: Floats, allowed: Bools) -> tuple[Floats, Floats]:
    """The uniform policy's Q-values (S, A, m), less their mean in each state; and that mean."""
    means = np.einsum("sam,sa->sm", q, allowed / allowed.sum(axis=1, keepdims=True))
    return q - means[:, None], means


def starc(blocks: Callable[[], Iterable[tuple[Floats, Floats]]], precision: float) -> float:
    """From 0 to 2. ``blocks`` yields advantages (N, 2) for both rewards, with their sizes.

    Shaping leaves the uniform policy's advantages as they are, and unit length removes scaling.
    A reward under which all policies are alike has no direction, and stays at the origin.
    """
    squares = sum((np.square(block).sum(axis=1) for block in map(np.array, blocks())), np.zeros(1))
    lengths, sizes = np.sqrt(squares)
    real = lengths > np.array([_NOTHING, max(precision, _NOTHING)]) * sizes
    units = np.divide([1.0, -1.0], lengths, out=np.zeros(2), where=real)
    return float(np.sqrt(sum(np.square(block @ units).sum() for block, _ in blocks())))
