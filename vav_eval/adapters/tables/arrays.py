"""Which axis of an array is which."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from vav_envs.arrays import Ints
from vav_envs.errors import InputError
from vav_envs.layers import is_ours
from vav_eval.adapters.scores import are_distributions
from vav_eval.adapters.tables.table import Table, leaves, ranges_of
from vav_eval.queries import Situations
from vav_eval.read_as import ReadAs
from vav_eval.world import World

_MOST_AXES = 16

Indexing = tuple[tuple[int, ...], Callable[[Situations], Ints], str]
"""The shape of the states' axes, the row of each situation, and the same in words."""


def array_table(given: Any, world: World, n_actions: int, read_as: ReadAs) -> Table:
    try:
        entries = given if isinstance(given, np.ndarray) else np.array(given, dtype=np.float64)
    except (TypeError, ValueError):
        entries = np.array("")
    if entries.dtype.kind not in "biuf":
        raise InputError(
            "A table must hold numbers: an action for each state, or a row of Q-values or "
            "probabilities."
        )
    entries, indexings = np.asarray(entries), _indexings(world)
    for shape, rows, layout in indexings:
        if rows is _state_numbers and shape[0] in entries.shape and not _numbers_states(world):
            doubt = (
                f"{world.name} does not number its states, so it is not known which row is whose. "
                "Give a dict by observation, or a function that looks the action up."
            )
            read_as.require("model-order", doubt, "the rows are in the order of VAV's model")
        if entries.shape == shape:
            return Table(entries.reshape(-1), rows, layout)
        fitting = {
            word: meaning
            for word, wanted, meaning in (
                ("states-first", (*shape, n_actions), "it is indexed as table[state][action]"),
                ("actions-first", (n_actions, *shape), "it is indexed as table[action][state]"),
            )
            if entries.shape == wanted
        }
        if not fitting:
            continue
        axis = next(iter(fitting))
        # Rows that sum to 1 show which way round it is.
        in_doubt = len(fitting) > 1 and not are_distributions(entries.reshape(-1, n_actions)).all()
        if in_doubt or read_as.get("axis"):
            doubt = f"The table has the shape {entries.shape}, for {n_actions} actions."
            axis = read_as.pick("axis", doubt, fitting)
        if axis == "actions-first":
            entries, layout = np.moveaxis(entries, 0, -1), f"Its first axis is the action. {layout}"
        return Table(entries.reshape(-1, n_actions), rows, layout.strip())
    shapes = [shape for shape, *_ in indexings]
    raise InputError(
        f"A table for {world.name} has shape {' or '.join(map(str, shapes))} for actions, and "
        f"{' or '.join(str((*shape, n_actions)) for shape in shapes)} for Q-values or "
        f"probabilities, but this one has {entries.shape}."
    )


def _indexings(world: World) -> list[Indexing]:
    space, found = world.observation_space, list[Indexing]()
    if isinstance(space, spaces.Discrete):
        start = int(space.start)
        return [((int(space.n),), lambda s: np.asarray(s.observations).reshape(-1) - start, "")]
    if (ranges := ranges_of(space)) and len(ranges) <= _MOST_AXES:
        shape, starts = tuple(r.stop - r.start for r in ranges), [r.start for r in ranges]

        def rows(situations: Situations) -> Ints:
            places = np.array([leaves(seen) for seen in situations.observations], int) - starts
            return np.ravel_multi_index(tuple(places.T), shape)

        counted_from = f", counted from {tuple(starts)}" * any(starts)
        found.append(
            (shape, rows, f"It has an axis for each part of the observation{counted_from}.")
        )
    if world.model is not None:
        found.append(((world.model.n_states,), _state_numbers, ""))
    if not found:
        raise InputError(
            f"A table needs numbered states, and {world.name} has none. If you put observations "
            "into bins, give a function that does so and looks the action up."
        )
    return found


def _numbers_states(world: World) -> bool:
    """The model's numbers are the env's own, and not the order in which states were found."""
    base = None if world.env is None else world.env.unwrapped
    if base is None or is_ours(base) or hasattr(base, "tabular_model"):
        return True
    return isinstance(base.observation_space, spaces.Discrete)


def _state_numbers(situations: Situations) -> Ints:
    if situations.states is None:
        raise ValueError("a table needs the state's number, which this observation lacks")
    return situations.states
