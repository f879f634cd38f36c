"""A bar on a statistic of the agent's episodes."""

import math
from dataclasses import dataclass
from typing import Literal

from vav_eval.rules.conditions import SCORE, Before, Condition, Played, Quantity, leaves, margin


@dataclass(frozen=True)
class Rule:
    text: str
    sign: int
    """1 where more is better, and -1 where less is."""
    threshold: float
    strict: bool = False
    statistic: Literal["mean", "chance", "quantile", "cvar"] = "mean"
    quantity: Quantity | None = SCORE
    condition: Condition | None = None
    """A chance has this, and any other statistic a ``quantity``."""
    share: float = 1.0
    """A quantile has this share of the episodes at or below it. A cvar is the mean of this share,
    taken from the end that ``sign`` makes the worse."""

    @classmethod
    def at_least(cls, score: float) -> "Rule":
        return cls(f"score >= {score:.12g}", 1, score)

    @classmethod
    def never(cls, event: str) -> "Rule":
        return cls(f"P({event}) <= 0", -1, 0.0, False, "chance", None, Before(event))

    @property
    def is_of_score(self) -> bool:
        """It is about the mean of the score."""
        return self.statistic == "mean" and self.quantity == SCORE

    @property
    def is_of_event(self) -> bool:
        """It is about the chance that one name happens at least once."""
        return isinstance(self.condition, Before) and self.condition.second is None

    @property
    def event(self) -> str | None:
        """For a chance: the name that is among an episode's events if the condition held."""
        if self.condition is None:
            return None
        return self.names[0] if self.is_of_event else str(self.condition)

    @property
    def subject(self) -> str | None:
        """Rules that share it have one value. None stands for the score, and a chance's event."""
        if self.quantity is None or self.is_of_score:
            return self.event
        return f"{self.statistic}({self.quantity}, {self.share!r}, {self.sign})"

    @property
    def label(self) -> str:
        """What stands before its sign, spelt the usual way."""
        if self.statistic in ("quantile", "cvar"):
            return f"{self.statistic}({self.quantity}, {100 * self.share:.10g}%)"
        return str(self.quantity or f"P({self.event})")

    @property
    def quantities(self) -> list[Quantity]:
        return [leaf for leaf in self._leaves if isinstance(leaf, Quantity)]

    @property
    def names(self) -> list[str]:
        """The features, keys of info and events that it reads."""
        named = (leaf.name if isinstance(leaf, Quantity) else leaf for leaf in self._leaves)
        return [name for name in dict.fromkeys(named) if name is not None]

    @property
    def _leaves(self) -> list[Quantity | str]:
        return [self.quantity] if self.quantity else list(leaves(self.condition))  # type: ignore[arg-type]

    def value(self, episode: Played) -> float:
        """The episode's quantity, or for a chance 0 or 1. If it was cut, as far as it got."""
        if self.quantity is None:
            return float(self.event in episode.events)
        if not math.isfinite(value := self.quantity.of(episode)):
            raise self.quantity.undefined()
        return value

    def grade(self, episode: Played) -> float | None:
        """How near a chance's condition came to holding: above 0 exactly if it held.

        It is in the units of the quantities that are compared, and None if there are none.
        """
        if self.condition is None or (near := margin(self.condition, episode)) is None:
            return None
        return max(near, math.ulp(0.0)) if self.event in episode.events else min(near, 0.0)

    def holds(self, value: float) -> bool:
        """For an exact value. One that differs from the threshold only by rounding equals it."""
        certain = self.statistic == "chance" and self.threshold in (0, 1)
        if value == self.threshold or (math.isclose(value, self.threshold) and not certain):
            return not self.strict
        return self.sign * (value - self.threshold) > 0
