"""What an agent is shown in each state, made afresh whenever it is asked for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any


class Observations(Sequence[Any]):
    """Images take no memory until they are used, and an agent may change what it is handed."""

    def __init__(self, n_states: int, show: Callable[[int], Any]) -> None:
        self._states = range(n_states)
        self._show = show

    def __len__(self) -> int:
        return len(self._states)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self._show(state) for state in self._states[index]]
        return self._show(self._states[index])


def stored(observations: Sequence[Any], state: int) -> Any:
    return deepcopy(observations[state])
