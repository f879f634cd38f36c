"""Episodes of an agent under amendments, within a budget."""

import math
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.control.episode import EnvError
from vav_envs.control.starts import Start
from vav_eval.adapters.interview import AgentError, Interview
from vav_eval.amendments import Amending, Amendment, Slots
from vav_eval.episodes.engine import Engine
from vav_eval.episodes.lengths import LONGEST_EPISODE, longest_episode, step_limit
from vav_eval.episodes.record import Episode, Plan

Watch = Callable[[Episode], None]

OWN = Amendment()
"""The agent as it is."""

_ERRORS = 30
_NEGLIGIBLE_REST = 1e-4


class Spent(Exception):
    """The budget is, or the env and the agent have refused too many amendments."""


@dataclass(frozen=True, eq=False)
class Aim:
    """What an episode is worth."""

    weights: Floats
    gamma: float
    """1, or the world's."""
    watch: Watch | None = None
    """Where it is given, it keeps the worth as a list of terms in ``episode.kept``."""

    def counts(self, episode: Episode) -> Floats:
        return episode.totals if self.gamma == 1 else episode.features

    def worth(self, episode: Episode | None) -> float:
        """Minus infinity for one that was refused, or that had not ended while it still counted."""
        if episode is None or (episode.cut and self.gamma**episode.length > _NEGLIGIBLE_REST):
            return -math.inf
        return float(np.mean(episode.kept) if self.watch else self.weights @ self.counts(episode))


class Arena:
    """In an env that is ``lent``. Nothing that happens here is held against the agent."""

    def __init__(self, interview: Interview, aim: Aim, rng: np.random.Generator) -> None:
        world = self.world = interview.world
        self.aim, self.rng, self.slots = aim, rng, Slots(world.action_space)
        self.engine = Engine(Interview(interview.queries, world, interview.settings), ())
        limit = step_limit(world) or LONGEST_EPISODE
        self.longest = limit if aim.gamma == 1 else min(limit, longest_episode(world))
        self.steps = self.episodes = 0
        self.length = 1.0
        """The steps that an episode is expected to take."""
        self.earned: list[tuple[float, float]] = []
        """The score and the return of each whole episode."""
        self.worst_lead = 0.0
        """The most by which an amendment has fallen short of another policy, from one start."""
        self.on_episode: Callable[[], None] = lambda: None
        self._budget = (0, 0, math.inf, math.inf)
        self._errors = self._longest_seen = 0

    def allow(self, steps: float, episodes: float) -> None:
        """So many from now on."""
        self._budget = self.steps, self.episodes, steps, episodes

    def affords(self, share: float = 1.0) -> int:
        """The episodes that are left until this share of the budget is spent."""
        steps_before, episodes_before, steps, episodes = self._budget
        by_steps = (share * steps - self.steps + steps_before) / self.length
        return max(0, int(min(by_steps, share * episodes - self.episodes + episodes_before, 1e9)))

    def seeds(self, count: int) -> list[int]:
        return self.rng.integers(2**31, size=count).tolist()

    def worths(self, amendments: Sequence[Amendment], seeds: Sequence[int]) -> Floats:
        """(amendments, seeds)"""
        played = self.play(amendments, seeds, self.aim.watch)
        worths = np.reshape([*map(self.aim.worth, played)], (len(amendments), len(seeds)))
        with np.errstate(invalid="ignore"):
            leads = worths - worths[0]
        self.worst_lead = leads.min(initial=self.worst_lead, where=np.isfinite(leads))
        return worths

    def play(
        self, amendments: Sequence[Any], seeds: Sequence[int], watch: Watch | None = None
    ) -> list[Episode | None]:
        """Each amendment, or ``Plan.alter``, from each seed. None where the env or agent raised."""
        plans: list[Plan] = []
        for amendment in amendments:
            alter = amendment if callable(amendment) else Amending(amendment, self.slots)
            alter = None if amendment is OWN else alter
            plans += [Plan(Start(s), self.longest, alter=alter, watch=watch) for s in seeds]
        played: list[Episode | None] = []
        while len(played) < len(plans):
            if not self.affords() or self._errors >= _ERRORS:
                raise Spent
            # As many as fit, even if each is as long as the longest so far.
            count = int(self.affords() * self.length / (self._longest_seen or self.longest))
            self._play(plans[len(played) :][: max(count, 1)], played)
        length = float(np.mean([episode.length for episode in played if episode] or [1]))
        self.length = max(length, (self.length + length) / 2)
        return played

    def _play(self, plans: list[Plan], played: list[Episode | None]) -> None:
        try:
            if not self.episodes:  # The engine tries its copies on an episode of the agent's own.
                self._note(self.engine.one(Plan(plans[0].start, self.longest)))
            with closing(self.engine.play(plans)) as episodes:
                for episode in episodes:
                    played.append(self._note(episode))
        except (AgentError, EnvError):
            played.append(None)
            self._errors += 1

    def _note(self, episode: Episode) -> Episode:
        self.steps, self.episodes = self.steps + episode.length, self.episodes + 1
        self._longest_seen = max(self._longest_seen, episode.length)
        if not episode.cut:
            self.earned.append((episode.score, float(self.world.weights @ episode.features)))
        self.on_episode()
        return episode
