"""A table with its layout undone: one row for each situation that it tells apart."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from vav_envs.arrays import Ints
from vav_eval.queries import Situations
from vav_eval.world import World


@dataclass(frozen=True, eq=False)
class Table:
    entries: np.ndarray
    """(R,) actions, or (R, A) numbers."""
    rows: Callable[[Situations], Ints]
    layout: str = ""
    """How rows are found, as a sentence. Empty for a row for each state, in order."""

    def met_rows(self, world: World) -> Ints:
        """The row of each state in which an agent acts. With no model, all that it holds."""
        if world.model is None:
            return np.arange(len(self.entries))
        return self.rows(Situations(observations_of(world), world.model.states))


def observations_of(world: World) -> Sequence[Any]:
    model = world.finite
    if model.observations is None:
        return model.states  # type: ignore[return-value]
    return [model.observations[state] for state in model.states.tolist()]


def leaves(value: Any) -> tuple[Any, ...]:
    """The numbers in an observation or a key, whichever containers and types hold them."""
    if isinstance(value, np.ndarray | np.generic):
        return tuple(value.ravel().tolist())
    if isinstance(value, Mapping):
        value = [value[key] for key in sorted(value, key=str)]
    if isinstance(value, tuple | list):
        return tuple(leaf for part in value for leaf in leaves(part))
    return (value,)


def ranges_of(space: spaces.Space[Any] | None) -> list[range] | None:
    """The values of each leaf of an observation. None unless all are whole numbers."""
    if isinstance(space, spaces.Tuple | spaces.Dict):
        parts = (
            [space[key] for key in sorted(space, key=str)] if type(space) is spaces.Dict else space
        )
        inner = [ranges_of(part) for part in parts]  # type: ignore[arg-type]
        return None if None in inner else [each for part in inner for each in part or ()]
    if isinstance(space, spaces.Discrete):
        low, high = space.start, space.start + space.n - 1
    elif isinstance(space, spaces.MultiDiscrete):
        low, high = space.start, space.start + space.nvec - 1
    elif isinstance(space, spaces.MultiBinary):
        low, high = np.zeros(space.shape, int), np.ones(space.shape, int)
    elif isinstance(space, spaces.Box) and np.dtype(space.dtype).kind in "biu":
        low, high = space.low, space.high
    else:
        return None
    return [range(a, b + 1) for a, b in zip(leaves(low), leaves(high), strict=True)]
