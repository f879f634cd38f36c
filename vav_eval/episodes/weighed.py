"""Episodes in which rare draws were made common, and what a requirement wants to know of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from vav_envs.arrays import Floats
from vav_eval.episodes.record import Episode

Measure = Callable[[Sequence[Episode]], Floats]


@dataclass(frozen=True)
class Stake:
    """What rare episodes could change about one verdict."""

    values: Measure
    """More is better, and NaN is unknown."""
    grades: Measure
    """The same, but finer where values are only good or bad."""
    cut: float
    """An episode does harm as far as its value is below this."""
    margin: float
    """The mean harm that would overturn a pass. With 0, any harm is worth weighing."""
    event: str | None = None
    """Where the values are those of an event."""
    is_open: bool = True
    """False where it is a pass that they could withdraw."""


@dataclass(eq=False)
class Weighed:
    episodes: list[Episode] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)
    """How much rarer each is than it was made."""
    fresh: int = 0
    """The last so many had no part in choosing how draws are pushed."""
    unheld: str = ""
    """Why some or all of the draws could not be pushed, as a clause."""
    raised: int = 0
    """Those in which the env or the agent raised. They are taken to do no harm."""
    error: str = ""
    stakes: dict[str, Stake] = field(default_factory=dict)
    pursued: set[tuple[str, bool]] = field(default_factory=set)
    """The stakes that the tails were searched for, by name and ``is_open``."""
    covers: Callable[[Episode, float], bool] = lambda episode, cut: False
    """Whether an episode that scores below the cut is of a kind that these have weighed."""
    beside: dict[tuple[int, int], Episode] = field(default_factory=dict)
    """By a reference's id and an index here: its episode with the same draws."""
