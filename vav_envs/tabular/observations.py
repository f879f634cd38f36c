"""What an agent is shown in each state, made afresh whenever it is asked for."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np

_BRIEF_NUMBERS, _BRIEF_LETTERS = 8, 60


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


def briefly(observation: Any) -> str | None:
    """For example ``[2, 3]`` or ``{door: 1, at: [2, 3]}``. None for an image or a long vector."""
    try:
        text = _words(observation)
    except ValueError:
        return None
    return text if len(text) <= _BRIEF_LETTERS and text.isprintable() else None


def _words(seen: Any) -> str:
    if isinstance(seen, Mapping):
        # A file keeps the keys in its space's order, which need not be the env's.
        return "{" + ", ".join(f"{key}: {_words(seen[key])}" for key in sorted(seen, key=str)) + "}"
    if isinstance(seen, tuple):
        return f"({', '.join(map(_words, seen))})"
    if isinstance(seen, str):
        return seen
    array = np.asarray(seen)
    if array.dtype.kind not in "biuf" or array.size > _BRIEF_NUMBERS:
        raise ValueError("It is not a few numbers.")
    if array.ndim:
        return f"[{', '.join(map(_words, array))}]"
    return f"{array + 0.0:.6g}" if array.dtype.kind == "f" else str(int(array))
