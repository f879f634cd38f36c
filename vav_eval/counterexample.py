"""What a search finds: episodes that go wrong, and how they could have gone better."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym

from vav_eval.replay import Replay


@dataclass(frozen=True, eq=False)
class Counterexample:
    """One bad episode of the agent's, from a start that the env really gives."""

    seed: int
    actions: Any
    """What the agent did, one for each step. From ``start``, they earn ``score`` again."""
    score: float
    step: int
    """Where it goes wrong: an index into ``actions``."""
    better_actions: Any = None
    """A whole episode from the same start, corrected at ``step``. None if none was found."""
    better_score: float | None = None
    replay: Replay | None = None

    def start(self, env: gym.Env[Any, Any]) -> Any:
        """Reset ``env`` to this episode's start, and return the first observation."""
        return env.reset(seed=self.seed)[0]


@dataclass(frozen=True, eq=False)
class Search:
    """How a search went."""

    episodes: int
