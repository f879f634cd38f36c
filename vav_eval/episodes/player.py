"""An agent's real episodes, in a fixed order, and what was noticed in them."""

from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from vav_envs.control.borrowing import borrowed
from vav_envs.control.generators import seed_globals
from vav_envs.progress import Progress
from vav_eval.adapters.interview import Interview
from vav_eval.episodes.rounds import Rounds
from vav_eval.episodes.stage import Episode, Record, Stage
from vav_eval.estimates.ranges import longest_episode
from vav_eval.results import Example
from vav_eval.rules import Asked
from vav_eval.world import World

SEED_STREAM = 0x726F6C6C
_AHEAD = 16
"""The episodes that may be played before they are asked for, or as many as were asked for."""


def lent(world: World, seed: int) -> AbstractContextManager[object]:
    """The user's episode and logs are left alone meanwhile, as far as the env can be copied."""
    return nullcontext() if world.env is None else borrowed(world.env, seed=seed, disturb=True)


class Player:
    """Each episode is played once, for all that ask. The same seed gives the same starts."""

    def __init__(self, interview: Interview, seed: int) -> None:
        self.interview, self.world = interview, interview.world
        self.episodes: list[Episode] = []
        self.steps = 0
        self.examples: dict[tuple[str | None, bool], Example] = {}
        """The shortest with and without each event. Under None, the best and the worst."""
        self.info_keys: set[str] = set()
        self.asked: Asked = set()
        self.seen: set[tuple[int, bool, frozenset[str]]] = set()
        """The model's outcomes that came, whether at the time limit, and with which events."""
        self.saw_altered = False
        """The wrappers paid another reward than the base env."""
        self.skips_frames = False
        self.expected = 0
        """Roughly how many episodes will be asked for in all."""
        self.on_episode: Callable[[], None] = lambda: None
        self.played = 0
        """With those that were played ahead."""
        self._stage = Stage(interview)
        self._rounds = Rounds(self._stage)
        self._seeder = np.random.default_rng([seed, SEED_STREAM])
        self._seeds: list[int] = []
        self._ahead: deque[Record] = deque()
        self._terms = (0, 0)
        self._in_env: Episode | None = None

    @property
    def longest(self) -> int:
        return self._stage.longest

    @longest.setter
    def longest(self, steps: int) -> None:
        self._stage.longest = steps

    @property
    def not_spread(self) -> str:
        return self._rounds.not_spread

    def first(self, count: int) -> list[Episode]:
        """Raises ``Contradiction`` at a step that the model does not allow."""
        if len(self.episodes) < count:
            if self.interview.interrupted:
                raise KeyboardInterrupt
            while len(self.episodes) < count:
                self._take(count, self.expected)
            self._settle()
        return self.episodes[:count]

    def play(self) -> Episode:
        return self.first(len(self.episodes) + 1)[-1]

    def play_until(self, done: Callable[[], bool], episodes: int, steps: int) -> None:
        """Or until it has played so many episodes or steps in all."""
        before, shown = len(self.episodes), self.on_episode
        with Progress("Playing", "episodes") as progress:
            self.on_episode = lambda: progress.show(self.played, self._within(episodes, steps))
            try:
                while not done() and len(self.episodes) < episodes and self.steps < steps:
                    if self.interview.interrupted:
                        break
                    self._take(0, min(self._within(episodes, steps), 2 * len(self.episodes)))
            finally:
                self.on_episode = shown
        if len(self.episodes) > before:
            self._settle()

    def return_to_last(self) -> None:
        """Leave the env as the last episode left it, though that was played elsewhere."""
        if self.episodes and self._in_env is not self.episodes[-1]:
            self._stage.play(self.episodes[-1].seed)
            self._in_env = self.episodes[-1]
            self._settle()

    def _within(self, episodes: int, steps: int) -> int:
        return min(episodes, -(-steps * len(self.episodes) // self.steps)) if self.steps else 1

    def _take(self, needed: int, expected: int) -> None:
        done, terms = len(self.episodes), (self.longest, self.interview.confirmed)
        if terms != self._terms:
            self._ahead.clear()
        if not self._ahead:
            wanted = max(needed - done, min(expected - done, max(done, _AHEAD)), 1)
            end = done + min(wanted, self._rounds.size())
            while len(self._seeds) < end:
                self._seeds.append(int(self._seeder.integers(2**31)))
            self.played = done
            records = self._rounds.play(self._seeds[done:end], self._tick)
            self._ahead, self._terms = deque(records), terms
            self._in_env = records[0].episode if len(records) == 1 else None
            self.played = done + len(records)
        self._keep(self._ahead.popleft())
        self.on_episode()

    def _tick(self) -> None:
        self.played += 1
        self.on_episode()

    def _settle(self) -> None:
        """What is drawn next must not depend on where the episodes were played."""
        seed = self.episodes[-1].seed + 2**31
        self.interview.reseed(seed)
        if self.world.env is not None:
            seed_globals(seed)

    def _keep(self, record: Record) -> None:
        episode, actions = record.episode, record.actions
        self.info_keys |= record.info_keys
        self.asked |= record.asked
        self.seen |= record.seen
        self.saw_altered |= record.saw_altered
        self.skips_frames |= record.skips_frames
        if episode.cut:  # There is no score to be had, so only the return still counts.
            self.longest = min(self.longest, longest_episode(self.world))
        keys: list[tuple[str | None, bool]] = [(None, False), (None, True)]
        keys += [(n, n in episode.events) for n in self.interview.settings.event_names]
        for name, side in keys:
            kept = self.examples.get((name, side))
            if kept is None:
                better = True
            elif name is None:
                better = episode.score > kept.score if side else episode.score < kept.score
            else:
                better = episode.length < kept.length
            if better:
                step = None if name is None else episode.events.get(name)
                rows = None if isinstance(actions[0], dict | tuple) else np.array(actions)
                self.examples[name, side] = Example(
                    episode.seed, episode.score, episode.length, step, rows, tuple(record.states)
                )
        self.episodes.append(episode)
        self.steps += episode.length
