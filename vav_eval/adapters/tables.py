"""Tables of actions or of probabilities, as arrays or ``.npy`` files."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from vav_envs.arrays import Ints
from vav_envs.errors import InputError
from vav_eval.queries import Asking, Queries, Situations
from vav_eval.world import World


def table_queries(agent: Any, world: World, asking: Asking) -> Queries | None:
    if isinstance(agent, str | os.PathLike) and (path := Path(agent)).suffix.lower() == ".npy":
        return replace(_look_up(_read(path), world), name=path.name)
    return _look_up(agent, world) if isinstance(agent, np.ndarray | list | tuple) else None


def _read(path: Path) -> np.ndarray:
    """An array that ``numpy.save`` wrote. It is mapped, so a wrong size is refused unread."""
    try:
        return np.load(path.expanduser(), mmap_mode="r", allow_pickle=False)
    except (OSError, ValueError, EOFError) as error:
        cause = getattr(error, "strerror", None) or "it is not a whole array of numbers"
        raise InputError(
            f"Cannot read the table {path}: {cause}. Save it with numpy.save."
        ) from None


def _look_up(table: Any, world: World) -> Queries:
    """Rows go by observation where observations are ``Discrete``, and by state elsewhere."""
    try:
        entries = table if isinstance(table, np.ndarray) else np.array(table, dtype=np.float64)
    except (TypeError, ValueError):
        entries = np.array("")
    if entries.dtype.kind not in "biuf":
        raise InputError(
            "A table must hold numbers: an action for each state, or a row of probabilities."
        )
    observations, actions = world.observation_space, world.action_space
    if isinstance(observations, spaces.Discrete):
        n_rows = int(observations.n)
    elif world.model is not None:
        n_rows = world.model.n_states
    else:
        raise InputError(f"A table needs numbered states, and {world.name} has none.")
    if not isinstance(actions, spaces.Discrete):
        raise InputError(f"A table needs Discrete actions, but {world.name} has {actions}.")
    if entries.shape not in ((n_rows,), (n_rows, actions.n)):
        raise InputError(
            f"A table for {world.name} has shape ({n_rows},) for actions or ({n_rows}, "
            f"{actions.n}) for probabilities, but this one has {entries.shape}."
        )

    def rows(situations: Situations) -> Ints:
        if isinstance(observations, spaces.Discrete):
            return np.asarray(situations.observations).reshape(-1) - observations.start
        if situations.states is None:
            raise ValueError("a table needs the state's number, which this observation lacks")
        return situations.states

    def look_up(situations: Situations) -> Any:
        return entries[rows(situations)]

    if entries.ndim == 1:
        return Queries("a table of actions", actions=look_up, repeatable=True)
    return Queries("a table of probabilities", probabilities=look_up, repeatable=True)
