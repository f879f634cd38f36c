"""Following the rules through an episode: its events, quantities and conditions."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from vav_envs.arrays import Floats
from vav_envs.control.episode import copied
from vav_envs.errors import InputError
from vav_envs.trajectory import Step
from vav_eval.episodes.record import Episode
from vav_eval.rules.conditions import SCORE, Number, stepped
from vav_eval.rules.steps import AT_THE_END, ENDINGS, Asked, number_of
from vav_eval.world import World
from vav_eval.world.settings import Settings


class EventWatch:
    def __init__(self, world: World, settings: Settings, also: Sequence[str]) -> None:
        """It notes what the rules read, and the events named in ``also``."""
        rules, self._own, self._features = settings.rules, settings.events, world.feature_names
        self._conditions = {
            str(rule.event): rule.condition
            for rule in rules
            if rule.condition and not rule.is_of_event
        }
        names = [*also, *(name for rule in rules for name in rule.names)]
        self._names = [name for name in dict.fromkeys(names) if name not in self._conditions]
        self._keys = {*self._names} - {*self._own, *self._features, *ENDINGS, AT_THE_END}
        quantities = dict.fromkeys(each for rule in rules for each in rule.quantities)
        self._starts = {each: each.start for each in quantities if each.name is not None}
        self._measured = list(dict.fromkeys(str(each.name) for each in self._starts))
        self._summed = {each.name for each in self._starts if each.adds_up}
        self._weights = world.weights if SCORE in quantities and self._conditions else None
        # An event sees the same, whether the agent or a VecEnv normalises and stacks.
        self._vec_layer = world.vec_layer
        if self._vec_layer and self._names:
            self._vec_layer.keeps = True

    def __bool__(self) -> bool:
        return bool(self._names or self._conditions)

    def begin(self, episode: Episode) -> None:
        episode.live.before = self._observation(episode)
        if episode.live.branch is None:
            episode.quantities, episode.pending = self._starts, self._conditions

    def step(self, episode: Episode, features: Floats, frames: list[Any]) -> frozenset[str]:
        """A frame skip hands on only its last ``info``, so keys are sought in ``frames`` too."""
        live, now, noticed = episode.live, self._observation(episode), episode.noticed
        ends = episode.terminated, episode.truncated
        action, reward = episode.actions[-1], episode.rewards[-1]
        step = whole = Step(live.before, action, reward, now, *ends, episode.info)
        live.before = now
        if frames:  # A wrapper may drop keys, as one does that resets at the end.
            whole = Step(
                step.observation, action, reward, now, *ends, {**frames[-1][1], **step.info}
            )
        reading: dict[Any, Number] = {
            name: Number.of(
                self._number(name, step if name in self._own else whole, features, noticed.asked)
            )
            for name in self._names
        }
        noticed.info_keys.update(map(str, step.info))
        if len(frames) > 1:
            self._over_frames(episode, reading, step, features, [info for _, info in frames])
        found = frozenset(name for name, number in reading.items() if number.happens)
        for name in found:
            episode.events.setdefault(name, episode.length - 1)
        if self._measured:
            episode.numbers.append({name: reading[name].last for name in self._measured})
            so_far = episode.quantities.items()
            episode.quantities = {each: each.after(value, reading) for each, value in so_far}
        if episode.pending:
            if self._weights is not None:
                reading[None] = Number.of(float(self._weights @ features))
            left = {k: stepped(c, reading, ends=any(ends)) for k, c in episode.pending.items()}
            episode.events.update((k, episode.length - 1) for k, c in left.items() if c is True)
            episode.pending = {k: c for k, c in left.items() if not isinstance(c, bool)}
        return found

    def _over_frames(
        self, episode: Episode, reading: dict[Any, Number], step: Step, features: Floats, infos: Any
    ) -> None:
        """For what is read from the base env's ``info``, each frame counts as a step."""
        noticed, keys = episode.noticed, {str(key) for info in infos for key in info}
        noticed.skips_frames = True
        noticed.info_keys |= keys
        readers = {name for name, key in noticed.asked if key in keys} | (self._keys & keys)
        added = {key: value for key, value in step.info.items() if key not in keys}
        *early, last = (replace(step, info=added | info) for info in infos)
        early = [replace(frame, terminated=False, truncated=False) for frame in early]
        for name in filter(readers.__contains__, self._names):
            handed_on = reading[name].last
            values = [self._number(name, frame, features, set()) for frame in (*early, last)]
            given = [value for value in values if value is not None]
            total = sum(given)
            is_sum = math.isclose(handed_on or 0, total, rel_tol=1e-6)
            if name in self._summed and not is_sum and (handed_on or 0) != (values[-1] or 0):
                raise InputError(
                    f"A wrapper changes {name!r} over several frames, so it is not clear what adds "
                    "up. Let it hand on the sum, or give its number under a key of its own."
                )
            given += [] if handed_on is None or (is_sum and total) else [handed_on]
            if given:
                reading[name] = Number(total, min(given), max(given), handed_on)

    def _number(self, name: str, step: Step, features: Floats, asked: Asked) -> float | None:
        return number_of(name, step, features, self._features, self._own, asked)

    def _observation(self, episode: Episode) -> Any:
        if not (self._own and self._names):
            return None
        return copied(self._vec_layer.beneath if self._vec_layer else episode.observation)
