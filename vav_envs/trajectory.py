"""What an agent does: one step, a walk, or one side of a preference question."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from vav_envs.arrays import Floats
from vav_envs.printing import prints_legibly

_WHOLE = "its one argument is the whole step: use a part, as in step.next_observation"


@dataclass(frozen=True, eq=False)
class Step:
    """A function that takes it for an observation or a reward raises. Otherwise one such as
    ``lambda cell: cell in holes`` would be false for ever."""

    observation: Any
    action: Any
    reward: Any
    next_observation: Any
    terminated: bool
    truncated: bool
    info: Mapping[str, Any]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Step):
            raise TypeError(_WHOLE)
        return self is other

    def __hash__(self) -> int:
        raise TypeError(_WHOLE)

    def __bool__(self) -> bool:
        raise TypeError(_WHOLE)


@dataclass(frozen=True)
class Route:
    """A walk through a finite world: ``actions[i]`` leads from ``states[i]`` to the next state."""

    states: tuple[int, ...]
    actions: tuple[int, ...]
    probability: float = 1.0
    loop_start: int | None = None
    """If set, the last state is ``states[loop_start]`` again, and that loop repeats for ever."""
    cut_short: bool = False
    """The walk goes on beyond the states listed."""


@dataclass(frozen=True, eq=False)
class Recording:
    """What makes one real episode happen again."""

    seed: int
    """That of ``reset``."""
    actions: Any
    """As ``Actions.packed`` holds them."""


@prints_legibly()
@dataclass(frozen=True, eq=False)
class Trajectory:
    """A way to behave, with what is needed to value it and to draw it."""

    features: Floats
    """(k,) expected discounted feature counts."""
    label: str = ""
    routes: tuple[Route, ...] = ()
    """In a finite world: the one route, or the likeliest routes of a lottery."""
    controls: Floats | None = None
    """In Driver: (50, 2), the controls at each step."""
    recording: Recording | None = None
    """In an env with no planner: the episode itself."""
