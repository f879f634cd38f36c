"""Running an agent for whole episodes, and summing what they pay."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from vav_envs.arrays import Floats, Ints
from vav_eval.adapters.interview import Interview
from vav_eval.episodes.player import Player
from vav_eval.episodes.record import Episode
from vav_eval.estimates.ranges import Range

_NEGLIGIBLE_REST = 1e-4

Measures = tuple[Floats, Floats, Floats]
"""What each episode gave, and the least and the most that it would have given if not cut."""


class Unending(Exception):
    """An episode had to be cut while the rest of it still counted."""

    def __init__(self, steps: int) -> None:
        self.steps = steps


@dataclass(frozen=True)
class Episodes:
    """N episodes. One that was cut short has a return only between ``low`` and ``high``."""

    returns: Floats
    low: Floats
    high: Floats
    features: Floats
    """(N, k) discounted feature counts."""
    lengths: Ints
    marks: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """A digest of what was done in each, where an agent played them."""
    seeds: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """Those of ``reset``, where they were played in an env."""

    @classmethod
    def joined(cls, parts: Sequence[Episodes]) -> Episodes:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.returns)


class Runner(Protocol):
    first_batch: int
    growth: float
    offset: float
    """Returns are given relative to this."""
    questions: int

    def run(self, count: int) -> Episodes: ...


class EnvRunner:
    """Goes through an agent's real episodes, and gives their returns or their scores."""

    first_batch = 4
    growth = 0.125
    offset = 0.0
    event: str | None = None
    """Where its values are only whether that happens."""

    def __init__(
        self,
        agent: Interview | Player,
        seed: int = 0,
        tail: Range | None = None,
        *,
        by_score: bool = False,
    ) -> None:
        """``tail`` is what may follow a time limit, when comparing with an unlimited horizon."""
        self.player = agent if isinstance(agent, Player) else Player(agent, seed)
        self.questions = self._used = 0
        self._tail, self._by_score = tail, by_score

    def run(self, count: int) -> Episodes:
        played = self.player.first(self._used + count)[self._used :]
        lengths = np.array([episode.length for episode in played])
        self._used, self.questions = self._used + count, self.questions + int(lengths.sum())
        features = np.array([e.totals if self._by_score else e.features for e in played])
        marks, seeds = np.array([(episode.mark, episode.seed) for episode in played], np.int64).T
        return Episodes(*self._measure(played, features, lengths), features, lengths, marks, seeds)

    def values(self, played: Sequence[Episode]) -> Floats:
        """Of any episodes. NaN for one that was cut too early to tell."""
        values, whole = np.full(len(played), np.nan), [e for e in played if not e.cut]
        if whole:
            features = np.array([e.totals if self._by_score else e.features for e in whole])
            lengths = np.array([episode.length for episode in whole])
            values[[not e.cut for e in played]] = self._measure(whole, features, lengths)[0]
        return values

    def grades(self, played: Sequence[Episode]) -> Floats:
        """As ``values``, but finer where those are only good or bad."""
        return self.values(played)

    def _measure(self, played: list[Episode], features: Floats, lengths: Ints) -> Measures:
        world = self.player.world
        returns, rest = features @ world.weights, world.gamma**lengths
        if self._by_score:
            returns, rest = np.array([episode.score for episode in played]), np.ones(len(played))
        if self._tail is not None:
            rest = np.where([episode.terminated for episode in played], 0.0, rest)
            return returns, returns + rest * self._tail.low, returns + rest * self._tail.high
        for episode, share in zip(played, rest, strict=True):
            if episode.cut and share > _NEGLIGIBLE_REST:
                raise Unending(episode.length)
        return returns, returns, returns
