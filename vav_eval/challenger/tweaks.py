"""Proposing changes that can be said in a sentence, from steps that the agent really takes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from typing import Self

import numpy as np

from vav_envs.arrays import Floats, Ints
from vav_eval.amendments import Amendment, Condition, Slots, Tweak, flat
from vav_eval.challenger.arena import Arena
from vav_eval.episodes.record import Episode

_COLUMNS, _STEPS = 256, 4_000
_TIMES = (1.05, 0.85, 0.95, 1.2, 0.65, 1.6, 0.4, 3.0, 0.2, 0.0)
"""For all its actions, the likeliest first."""
_TRIES = 5


def keep_step(episode: Episode) -> None:
    """Its observations, or of a large one some numbers."""
    seen = flat(episode.observation)
    episode.kept = episode.kept or (len(seen), [])
    episode.kept[1].append(seen[:: episode.kept[0] // _COLUMNS + 1].astype(np.float64))


@dataclass(frozen=True, eq=False)
class Sample:
    """N steps of some policy."""

    columns: Ints
    """(D,) those numbers of the observation that change."""
    seen: Floats
    """(N, D)"""
    actions: Floats
    """(N, A)"""
    slots: Slots

    @classmethod
    def of(cls, arena: Arena, amendment: Amendment, episodes: int) -> Self | None:
        every = arena.play([amendment], arena.seeds(episodes), keep_step)
        played = [episode for episode in every if episode and episode.length]
        rows = [row for episode in played for row in episode.kept[1][: episode.length]]
        if not rows:
            return None
        actions = np.concatenate([np.reshape(e.actions, (e.length, -1)) for e in played])
        kept = arena.rng.permutation(len(rows))[:_STEPS]
        width = min(map(len, rows))
        seen = np.array([rows[index][:width] for index in kept])
        varies = np.isfinite(seen).all(axis=0) & (seen != seen[0]).any(axis=0)
        columns = np.flatnonzero(varies) * (played[0].kept[0] // _COLUMNS + 1)
        return cls(columns, seen[:, varies], actions[kept].astype(np.float64), arena.slots)

    @cached_property
    def sizes(self) -> Floats:
        """(A,) of a large change to each number of the action."""
        halves = (np.array(self.slots.highs) - self.slots.lows) / 2
        usual = np.sqrt(np.square(self.actions).mean(axis=0))
        return np.where(halves < 1e6, halves, np.where(usual > 0, usual, 1.0))

    @cached_property
    def _levels(self) -> list[Floats]:
        return [np.unique(column) for column in self.seen.T]

    def condition(self, step: int, rng: np.random.Generator, index: int | None = None) -> Condition:
        """One that just holds at this step, and more often than not at few others."""
        index = int(rng.integers(len(self.columns))) if index is None else index
        levels, value = self._levels[index], self.seen[step, index]
        place = int(levels.searchsorted(value))
        is_above = place == len(levels) - 1 or (place > 0 and rng.random() < place / len(levels))
        low, high = levels[place - 1 : place + 1] if is_above else levels[place : place + 2]
        grain = max(high - low, self.seen[:, index].std() / 10)
        threshold = round(float(low + high) / 2, -math.floor(math.log10(grain / 2))) + 0.0
        return Condition(int(self.columns[index]), bool(is_above), threshold)


def proposals(
    sample: Sample, base: Amendment, others: list[Amendment], count: int, rng: np.random.Generator
) -> list[Amendment]:
    """At most so many. Half are new tweaks after those of ``base``, and half change its last one,
    or add that of one of the ``others``."""
    own = base.tweaks
    near = [(*own, other.tweaks[-1]) for other in others if other.tweaks] if own else []
    if own:
        near += [(*own[:-1], _nearby(own[-1], sample, rng)) for _ in range(count // 2)]
    fresh = ((*own, _at_random(sample, rng)) for _ in range(_TRIES * count))
    plain = () if own else islice(((tweak,) for tweak in _plain(sample)), max(count // 3, 8))
    found: dict[tuple[Tweak, ...], None] = {}
    for tweaks in chain(near, plain, fresh):
        if tweaks != own and len(found) < count:
            found[tweaks] = None
    return [Amendment(tweaks) for tweaks in found]


def _plain(sample: Sample) -> Iterator[Tweak]:
    """Those with no condition."""
    slots = sample.slots
    if slots.is_real:
        yield from map(Tweak, _TIMES)
    elif slots.is_single:
        taken = np.unique(sample.actions).astype(int).tolist()
        for instead in range(int(slots.lows[0]), int(slots.highs[0]) + 1):
            yield from (Tweak(0.0, instead, own) for own in taken if own != instead)


def _at_random(sample: Sample, rng: np.random.Generator) -> Tweak:
    slots, step = sample.slots, int(rng.integers(len(sample.actions)))
    count = rng.choice(3, p=(0.25, 0.6, 0.15) if slots.is_real else (0.02, 0.73, 0.25))
    where = _joined([sample.condition(step, rng) for _ in range(count * bool(len(sample.columns)))])
    index = int(rng.integers(len(slots.lows)))
    slot = index if len(slots.lows) > 1 else None
    if not slots.is_real:
        taken, low, high = int(sample.actions[step, index]), slots.lows[index], slots.highs[index]
        size = int(min(high - low + 1, 2**62))
        instead = low + (taken - low + int(rng.integers(1, max(size, 2)))) % size
        return Tweak(0.0, instead, taken if rng.random() < 0.5 else None, slot, where)
    if rng.random() < 0.7:
        times = float(rng.choice([*_TIMES[1:], -1.0]))
        return Tweak(times, slot=slot if rng.random() < 0.5 or not where else None, where=where)
    plus = rng.choice([-1, 1]) * rng.choice([0.1, 0.3, 1]) * sample.sizes[index]
    return Tweak(1.0, _rounded(plus), slot=slot, where=where)


def _nearby(tweak: Tweak, sample: Sample, rng: np.random.Generator) -> Tweak:
    where, luck, step = tweak.where, rng.random(), int(rng.integers(len(sample.actions)))
    if luck < 0.35 and sample.slots.is_real:
        factor = math.exp(rng.normal(0, 0.5))
        # Towards its own action or away from it, or towards none at all.
        pivot = float(abs(tweak.times - 1) < 0.5)
        times = pivot + (tweak.times - pivot) * factor
        return replace(tweak, times=round(times, 2), plus=_rounded(tweak.plus * factor))
    if luck < 0.1 and tweak.taken is not None:
        return replace(tweak, taken=None)
    if luck < 0.2:
        return replace(_at_random(sample, rng), where=where)
    moved = np.flatnonzero(sample.columns == where[-1].column).tolist() if where else []
    if luck < 0.65 and moved:
        values, last = np.sort(sample.seen[:, moved[0]]), where[-1]
        rank = values.searchsorted(last.threshold) + rng.normal(0, 0.1) * len(values)
        step = int(sample.seen[:, moved[0]].argsort()[int(np.clip(rank, 0, len(values) - 1))])
        threshold = sample.condition(step, rng, moved[0]).threshold
        return replace(tweak, where=(replace(last, threshold=threshold), *where[:-1]))
    if luck > 0.9 or not len(sample.columns):
        return replace(tweak, where=where[:-1])
    return replace(tweak, where=_joined([*where[-1:], sample.condition(step, rng)]))


def _joined(conditions: list[Condition]) -> tuple[Condition, ...]:
    """Of two on the same side of the same number, the last."""
    return tuple({(each.column, each.is_above): each for each in conditions}.values())


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")
