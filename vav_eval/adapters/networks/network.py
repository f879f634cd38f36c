"""What all networks have in common: a batch goes in, and named arrays come out."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces

Batch = Any
"""An array with a row for each observation, or a dict of batches."""
Outputs = dict[str, np.ndarray]

KEEP_MEMORY = (
    "Give an object that keeps its memory: act(observation) calls the network, and "
    "reset() clears the memory."
)


class Network(ABC):
    name: str
    what: str
    """As in "a torch module"."""
    takes_raw_pixels = False
    is_recurrent = False
    is_pure = False
    """Its parts are known to keep no state and to draw nothing."""
    samples = False
    """It has been seen to make a draw that ``quiet`` can replace."""
    is_noisy = False
    """It has been seen to make another draw."""
    begin_episode: Callable[[], None] | None = None
    """Clears its memory, if it has one."""

    @abstractmethod
    def run(self, batch: Batch, quiet: bool) -> Outputs:
        """With ``quiet``, each draw gives its most likely value."""

    def reseed(self, seed: int) -> None:  # noqa: B027
        """Start its draws afresh, if they can be seeded."""


def stacked(values: Sequence[Any], flatten: Space[Any] | None = None) -> Batch:
    """Given their space they are flat, with discrete parts one-hot. Text is left out."""
    if flatten is not None:
        return np.array([spaces.flatten(flatten, value) for value in values], float)
    if isinstance(values[0], Mapping):
        keys = [key for key, value in values[0].items() if not isinstance(value, str)]
        return {key: stacked([value[key] for value in values]) for key in keys}
    return np.array(values)


def each_part(change: Any, batch: Batch) -> Batch:
    if isinstance(batch, dict):
        return {key: each_part(change, part) for key, part in batch.items()}
    return change(batch)
