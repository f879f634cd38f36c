"""The episodes of a search, from chosen starts. None of them enters an estimate."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from vav_envs.control.generators import global_states, own_states
from vav_envs.control.starts import Start
from vav_envs.errors import InputError
from vav_eval.adapters.interview import Interview
from vav_eval.episodes.engine import Engine
from vav_eval.episodes.lengths import LONGEST_EPISODE, step_limit
from vav_eval.episodes.record import Detour, Episode, Fault, Plan

_MOST_AT_ONCE = 16


class Trials:
    """One agent in its world's env, which the caller has borrowed."""

    def __init__(self, interview: Interview, faults: Iterable[Fault] = ()) -> None:
        self.interview, self.world, queries = interview, interview.world, interview.queries
        self.faults = tuple(dict.fromkeys(faults))
        self.engine = Engine(interview, self.faults)
        self.env = self.engine.stage.env
        self.longest = step_limit(self.world) or LONGEST_EPISODE
        self.is_fixed = queries.repeatable and not queries.probabilities
        """The agent is known to act the same whenever it sees the same."""

    @property
    def steps(self) -> int:
        """Of all its episodes so far."""
        return self.engine.steps

    @property
    def width(self) -> int:
        """The episodes that are best asked for at once."""
        return min(self.engine.width, _MOST_AT_ONCE)

    def grades(self, episodes: Sequence[Episode]) -> list[list[float]]:
        """For each rule that can tell: how far each episode was from breaking it."""
        found = []
        for rule in self.interview.settings.rules:
            grade = rule.grade if rule.event else rule.value
            with suppress(InputError, TypeError):
                found.append([rule.sign * grade(each) for each in episodes])  # type: ignore[operator]
        return [each for each in found if np.isfinite(each).all()]

    def plan(
        self,
        start: Start,
        script: Sequence[Any] = (),
        detour: Detour | None = None,
        fresh: int | None = None,
        repeat: int = 0,
    ) -> Plan:
        return Plan(start, self.longest, script, detour, fresh, repeat, traced=1)

    def run(self, start: Start, *arguments: Any, **options: Any) -> Episode:
        """One episode, with the arguments of ``plan``."""
        return self.engine.one(self.plan(start, *arguments, **options))

    def run_all(self, plans: Sequence[Plan]) -> list[Episode]:
        return list(self.engine.play(plans))

    def replay(self, start: Start, actions: Sequence[Any], like: Episode | None = None) -> Episode:
        """Take these actions without the agent, and trace the observations.

        It stops at the first observation that is not as in ``like``.
        """
        count, seen = len(actions), like.seen if like else None
        plan = Plan(start, count, list(actions), with_agent=False, traced=count + 1, like=seen)
        return self.engine.one(plan)

    def draws_by_seed(self, start: Start, actions: Sequence[Any]) -> bool:
        """Whether the seed may give the episode any chance beyond the draws of its start."""
        if start.draws is None:
            return True
        self.replay(start, actions)
        states = own_states(self.env), global_states()
        has_more = self.replay(start, ()).begun.has_more
        return has_more or states != (own_states(self.env), global_states())
