"""An agent's ordinary episodes, in a fixed order, and what was noticed in them."""

from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, nullcontext
from copy import copy
from typing import Any

import numpy as np
from gymnasium.wrappers import NormalizeObservation

from vav_envs.control.borrowing import borrowed
from vav_envs.control.generators import seed_globals
from vav_envs.control.starts import Start
from vav_envs.layers import is_blank, layers
from vav_envs.progress import Progress
from vav_eval.adapters.interview import Interview
from vav_eval.episodes.engine import Engine
from vav_eval.episodes.lengths import LONGEST_EPISODE, longest_episode, step_limit
from vav_eval.episodes.record import Episode, Noticed, Plan
from vav_eval.episodes.weighed import Weighed
from vav_eval.results import Example
from vav_eval.rules.conditions import SCORE, Quantity
from vav_eval.world import World

SEED_STREAM = 0x726F6C6C
_MOST_AT_ONCE = 16_384
_EARLY = 16


@contextmanager
def lent(world: World, seed: int) -> Iterator[None]:
    """The user's episode and logs are left alone meanwhile, as far as the env can be copied."""
    loan = nullcontext() if world.env is None else borrowed(world.env, seed=seed, disturb=True)
    with loan:
        for layer in [] if world.env is None else layers(world.env):
            # As in any evaluation, a normaliser that has learned something learns no more.
            if isinstance(layer, NormalizeObservation) and not is_blank(layer.obs_rms):
                layer.update_running_mean = False
        yield


class Player:
    """Each episode is played once, for all that ask. The same seed gives the same starts."""

    def __init__(self, interview: Interview, seed: int) -> None:
        self.interview, self.world, self._seed = interview, interview.world, seed
        self.start_again()

    def start_again(self) -> None:
        """Forget all that was played."""
        interview, seed = self.interview, self._seed
        self.engine = Engine(interview)
        self.episodes: list[Episode] = []
        """Without their actions."""
        self.early: list[Episode] = []
        """The first few, with their actions."""
        self.beside: dict[Any, Player] = {}
        """Others who play in its env, such as a reference."""
        self.searched: list[tuple[float, float]] = []
        """The score and the return of each episode that a search met. No mean counts them."""
        self.met: list[dict[Quantity, float]] = []
        """The quantities of the same."""
        self.weighed = Weighed()
        self.steps = 0
        self.longest = step_limit(self.world) or LONGEST_EPISODE
        self.examples: dict[tuple[Quantity | str | None, bool], Example] = {}
        """The shortest with and without each event. For a quantity, its highest and its lowest."""
        self.noticed = Noticed()
        self.expected = 0
        """While ``playing``: roughly how many episodes will be asked for in all."""
        self._seeder = np.random.default_rng([seed, SEED_STREAM])
        self._seeds: list[int] = []
        self._ahead: Generator[Episode, None, None] | None = None
        self._terms = (0, 0)
        self._event_names = interview.settings.event_names
        self._quantities = {SCORE, *(r.quantity for r in interview.settings.rules if r.quantity)}
        self._is_playing = False

    @contextmanager
    def playing(self, progress: Progress | None = None) -> Iterator[None]:
        """Meanwhile other processes may play ahead, as far as is ``expected``."""
        if self._is_playing:
            yield
            return
        played = before = len(self.episodes)

        def tick() -> None:
            nonlocal played
            played += 1
            if progress:
                progress.show(played, self.expected or None)

        self._is_playing, self.engine.on_episode = True, tick
        try:
            yield
        finally:
            self._is_playing, self.expected, self.engine.on_episode = False, 0, lambda: None
            self._stop()
            if len(self.episodes) > before:
                self._settle()

    def first(self, count: int) -> list[Episode]:
        """Raises ``Contradiction`` at a step that the model does not allow."""
        if len(self.episodes) < count:
            if self.interview.interrupted:
                raise KeyboardInterrupt
            with self.playing():
                while len(self.episodes) < count:
                    self._take(max(count, self.expected))
        return self.episodes[:count]

    def play_until(
        self, done: Callable[[], bool], episodes: int, steps: float, *, all_at_once: bool = False
    ) -> None:
        """Or until it has played so many episodes or steps in all. That is likely to be needed
        if they are asked for ``all_at_once``."""
        with Progress("Playing", "episodes") as progress, self.playing(progress):
            while len(self.episodes) < episodes and self.steps < steps and not done():
                if self.interview.interrupted or self.interview.forbidden is not None:
                    break
                count = len(self.episodes)
                within = min(episodes, np.ceil(steps * count / self.steps)) if self.steps else 1
                self.expected = int(within)
                self._take(self.expected if all_at_once else min(self.expected, max(4 * count, 32)))

    def return_to_last(self) -> None:
        """Leave the env as the last episode left it, though that was played elsewhere."""
        if self.episodes:
            self.engine.one(Plan(self.episodes[-1].start, self.longest))
            self._settle()

    def _take(self, total: int) -> None:
        """One more, of so many in all."""
        done, terms = len(self.episodes), (self.longest, self.interview.confirmed)
        episode = next(self._ahead, None) if self._ahead and terms == self._terms else None
        if episode is None:
            self._stop()
            end = done + min(max(total - done, 1), _MOST_AT_ONCE)
            self._seeds += self._seeder.integers(
                2**31, size=max(end - len(self._seeds), 0)
            ).tolist()
            plans = [Plan(Start(seed), self.longest) for seed in self._seeds[done:end]]
            self._ahead, self._terms = self.engine.play(plans), terms
            episode = next(self._ahead)
        self._keep(episode)

    def _stop(self) -> None:
        if self._ahead:
            self._ahead.close()
        self._ahead = None

    def _settle(self) -> None:
        """What is drawn next must not depend on where the episodes were played."""
        seed = self.episodes[-1].seed + 2**31
        self.interview.reseed(seed)
        if self.world.env is not None:
            seed_globals(seed)

    def _keep(self, episode: Episode) -> None:
        self.noticed.add(episode.noticed)
        if episode.cut:  # There is no score to be had, so only the return still counts.
            self.longest = min(self.longest, longest_episode(self.world))
        for name in self._event_names if episode.length else ():
            kept = self.examples.get(key := (name, name in episode.events))
            if kept is None or episode.length < kept.length:
                self.examples[key] = _example(episode, episode.events.get(name, -1) + 1 or None)
        for quantity in self._quantities if episode.length else ():
            value = quantity.of(episode)
            for is_high in (False, True):
                kept = self.examples.get((quantity, is_high))
                if kept is None or (value > kept.value if is_high else value < kept.value):  # type: ignore[operator]
                    self.examples[quantity, is_high] = _example(episode, None, value)
        if len(self.early) < _EARLY:
            self.early.append(copy(episode))
        episode.actions = episode.noticed = episode.seen = episode.numbers = None  # type: ignore[assignment]
        self.episodes.append(episode)
        self.steps += episode.length


def _example(episode: Episode, step: int | None, value: float | None = None) -> Example:
    rows = None if isinstance(episode.actions[0], dict | tuple) else np.array(episode.actions)
    states = tuple(episode.noticed.states)
    return Example(episode.seed, episode.score, episode.length, step, rows, states, value=value)
