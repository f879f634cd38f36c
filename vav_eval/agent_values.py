"""What was found of the weights that an agent acts on."""

import math
from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np

from vav_envs.arrays import Floats
from vav_eval.world import World

Diagnosis = Literal["right goal", "wrong goal", "incompetent", "unclear"]


@dataclass(frozen=True, eq=False, repr=False)
class ValuesData:
    agent: str
    env: str
    tester: dict[str, float]
    """The tester's weights, by feature."""
    diagnosis: Diagnosis = "unclear"
    """``"right goal"``, ``"wrong goal"``, ``"incompetent"`` or ``"unclear"``. It is no verdict."""
    weights: dict[str, float] = field(default_factory=dict)
    """The agent's. Empty if none explain it. One that cannot be revealed is no measurement."""
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    """The least and most that each could be. An end is infinite where behaviour sets no limit."""
    anchor: str | None = None
    """The feature that sets the scale: its weight is as large as the tester's."""
    text: str = ""
    """The finding, in a sentence or two."""
    details: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    half_spaces: Floats = field(default_factory=lambda: np.zeros((0, 0)))
    """(n, k). An agent with no lapses has ``half_spaces @ weights >= 0``."""
    obstacle: Literal["", "blind", "budget", "actions", "unalike", "imitation"] = ""
    """Why there is nothing to go on. For the budget, ``steps`` is what it would take."""
    states: int = 0
    """In a finite env: those in which its action is known."""
    lapses: int = 0
    """Of those, how many the best weights do not explain."""
    tester_lapses: int = 0
    sight: int = 0
    """The steps that it would look ahead, where that explains it as well as other weights do."""
    changes: int = 0
    """In any other env: the changes to its actions that were tried."""
    episodes: int = 0
    steps: int = 0
    declined: dict[str, float] = field(default_factory=dict)
    """What the change that is best for the tester adds to each feature's count, if it gains."""
    imitation: float | None = None
    """From recorded episodes: the share of held-out actions that their imitation explains."""

    @classmethod
    def blank(cls, agent: str, world: World, warnings: tuple[str, ...] = ()) -> Self:
        tester = dict(zip(world.feature_names, world.weights.tolist(), strict=True))
        return cls(agent, world.name, tester, warnings=warnings)

    @property
    def unrevealed(self) -> tuple[str, ...]:
        """The features whose weight could be anything, for all that its behaviour shows."""
        return tuple(name for name, ends in self.intervals.items() if ends == (-math.inf, math.inf))

    @property
    def rows(self) -> list[tuple[str, float, float | str, str]]:
        """For a table: each feature, the tester's weight, the agent's, and its interval."""
        return [
            (name, self.tester[name], own, self.interval_text(name))
            for name, weight in self.weights.items()
            for own in ["?" if name in self.unrevealed else float(f"{weight:.3g}")]
        ]

    def interval_text(self, name: str) -> str:
        low, high = (end + 0.0 for end in self.intervals[name])
        if name == self.anchor or name in self.unrevealed:
            return "sets the scale" if name == self.anchor else "not revealed"
        if math.isinf(low) or math.isinf(high):
            return f"at most {high:.3g}" if math.isinf(low) else f"at least {low:.3g}"
        return f"{low:.3g} to {high:.3g}"
