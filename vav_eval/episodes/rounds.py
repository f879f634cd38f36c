"""Playing many episodes at once, in lanes and on several cores, with the result of one at a time.

A round is only ever a quicker way to the same records. It also plays again an episode that is
already known. If that comes out otherwise, or anything at all goes wrong, the round is thrown away,
and its episodes are played in the plain way.
"""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cached_property, partial

import numpy as np
from joblib import cpu_count

from vav_eval.episodes.contents import Fingerprint, fingerprint
from vav_eval.episodes.lanes import Lanes, suits_lanes
from vav_eval.episodes.stage import Episode, Record, Stage
from vav_eval.episodes.workers import NotApart, in_forks

_FEWEST = 4
"""Episodes in a round, and for each process."""
_STEPS_BEFORE_LANES = 1_500
_SECONDS, _SHARE = 3.0, 16
"""A round takes about this long, unless that leaves a process fewer episodes than this."""


class Rounds:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        jobs = stage.interview.settings.jobs
        self._jobs = cpu_count() if jobs == -1 else jobs
        self.not_spread = ""
        """Why ``jobs`` could not be heeded, as a clause."""
        self._known: Episode | None = None
        self._episodes = self._steps = self._known_under = 0
        self._seconds = self._slowest = 0.0

    def size(self) -> int:
        """The most episodes that are worth playing at once."""
        if self._episodes < _FEWEST or not (self._jobs > 1 or self._in_lanes):
            return 1
        in_time = int(_SECONDS * self._episodes / max(self._seconds, 1e-9))
        return self._jobs * max(_SHARE * (1 + self._in_lanes), in_time)

    def play(self, seeds: list[int], tick: Callable[[], None]) -> list[Record]:
        """The records of all these seeds, or of the first alone."""
        known = self._known if self._is_known else None
        jobs = min(self._jobs, len(seeds) // _FEWEST)
        if known and jobs > 1:
            work = [partial(self._apart, seeds[k::jobs], known) for k in range(jobs)]
            try:
                return _in_order(in_forks(work, 20 + 50 * self._slowest), seeds, tick)
            except NotApart as clause:
                self._jobs, self.not_spread = 1, str(clause)
        elif known and self._in_lanes and len(seeds) >= _FEWEST:
            try:
                return _in_order(self._together(seeds, known), seeds, tick)
            except (Exception, SystemExit):  # If it is a real fault, it will come again.
                self._lanes = None
        return [self._alone(seeds[0])]

    @cached_property
    def _lanes(self) -> Lanes | None:
        return Lanes(self._stage) if suits_lanes(self._stage) else None

    @property
    def _is_known(self) -> bool:
        """An episode was played here, under the limit on steps that holds now."""
        return self._known_under == self._stage.longest

    @property
    def _in_lanes(self) -> bool:
        return self._steps >= _STEPS_BEFORE_LANES and self._lanes is not None

    def _alone(self, seed: int) -> Record:
        began = time.monotonic()
        record = self._stage.play(seed)
        seconds, episode = time.monotonic() - began, record.episode
        self._episodes, self._steps = self._episodes + 1, self._steps + episode.length
        self._seconds, self._slowest = self._seconds + seconds, max(self._slowest, seconds)
        if not self._is_known:
            self._known, self._known_under = episode, self._stage.longest
        return record

    def _together(self, seeds: list[int], known: Episode) -> Iterator[Record]:
        assert self._lanes is not None
        with closing(self._lanes.play([known.seed, *seeds])) as records:
            for record in records:
                _check(record, known)
                yield record

    def _apart(self, seeds: list[int], known: Episode) -> Iterator[Record]:
        """In a fork. The known episode has to leave the same state before the others and after."""
        interview = self._stage.interview
        varied, before = interview.varies, self._state_after(known)
        if self._in_lanes:
            yield from self._together(seeds, known)
        else:
            yield from map(self._stage.play, seeds)
        if interview.varies != varied or interview.forbidden is not None or interview.forbidden_at:
            raise NotApart("the agent gave an answer that it had not given before")
        for name, state in self._state_after(known).items():
            if not before[name].is_unchanged_in(state):
                raise NotApart(f"{name} keeps something from one episode to the next")

    def _state_after(self, known: Episode) -> dict[str, Fingerprint]:
        interview = self._stage.interview
        _check(self._stage.play(known.seed), known)
        holders = {
            "the env": self._stage.env,
            "the agent": (interview.queries, random.getstate(), np.random.get_state()),  # noqa: NPY002
            "an event": interview.settings.events,
        }
        return {name: fingerprint(holder) for name, holder in holders.items()}


def _check(record: Record, known: Episode) -> None:
    again = record.episode
    if again.seed == known.seed and (again.mark, again.events) != (known.mark, known.events):
        raise NotApart("an episode does not come out the same again from its seed")


def _in_order(
    records: Iterator[Record], seeds: list[int], tick: Callable[[], None]
) -> list[Record]:
    wanted, by_seed = set(seeds), {}
    with closing(records):  # type: ignore[type-var]
        for record in records:
            if record.episode.seed in wanted:
                by_seed[record.episode.seed] = record
                tick()
    return [by_seed[seed] for seed in seeds]
