"""Which of many traits tell failures from the rest, by more than the best of them would by chance.

A trait's strength is the most by which one range of its values holds a larger share of the
failures than of the others, which is Kuiper's statistic. Shuffling the failures gives the chance
of any trait being as strong (Westfall and Young), so the level holds however many are tried.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, islice

import numpy as np

from vav_envs.arrays import Bools, Floats, Ints
from vav_eval.across.traits import Traits

_SHUFFLES, _ROWS = 999, 2_000
_KINDS, _PAIRED = 12, 30
_BINS = 32
_SECOND_END = 0.15
"""A range gets two ends only if the second gives this share of its strength."""


@dataclass(frozen=True)
class Factor:
    traits: tuple[str, ...]
    """One, or two whose being equal is the factor."""
    kind: str | None = None
    """For a trait that is a text: the factor is whether it is this one."""
    low: float = 1.0
    high: float = 1.0
    inside: bool = True
    """Failures gather from low to high, or else outside that."""
    accuracy: float = 0.5
    """The mean of the shares of the failures and of the others that it tells rightly."""
    failing: float = 0.0
    failing_elsewhere: float = 0.0
    """The share that fails on that side, and on the other."""
    of_episodes: bool = False
    """It differs within a world, so it tells episodes apart and not worlds."""

    @property
    def name(self) -> str:
        return " == ".join(self.traits)

    @property
    def correlation(self) -> float:
        """Matthews's, of its warning with failure. Unlike the accuracy, it counts false alarms in
        full where failures are few."""
        return round(((2 * self.accuracy - 1) * (self.failing - self.failing_elsewhere)) ** 0.5, 9)

    def number(self, traits: Traits) -> float:
        one, *other = (traits.get(name) for name in self.traits)
        if other or self.kind is not None:
            return float(one == (other[0] if other else self.kind))
        return one if isinstance(one, float | int) else -np.inf

    def warns_of(self, traits: Traits) -> bool:
        return (self.low <= self.number(traits) <= self.high) == self.inside


def rank_factors(
    worlds: Sequence[tuple[Sequence[Traits], bool, Sequence[bool]]],
    first: Sequence[str],
    confidence: float,
    seed: int,
) -> tuple[Factor, ...]:
    """Each world has the traits of some episodes, whether it fails, and whether each of those does.

    Of traits that say the same only one is kept, but all that are named ``first`` are.
    """
    worlds = [world for world in worlds if world[0]][:_ROWS]
    rng, level = np.random.default_rng(seed), (1 - confidence) / 2
    names = list(dict.fromkeys([*first, *(name for rows, *_ in worlds for name in rows[0])]))
    moving = varying_within([rows for rows, *_ in worlds])
    fails = np.array([fails for _, fails, _ in worlds], bool)
    columns = _columns(
        [rows[0] for rows, *_ in worlds], [n for n in names if n not in moving], first
    )
    found = _beyond_chance(columns, fails, np.zeros(len(fails), int), level, rng)
    episodes = [
        (number, traits, missed)
        for number, (rows, _, misses) in enumerate(worlds)
        for traits, missed in zip(rows, misses, strict=False)
    ][:_ROWS]
    if episodes:
        groups, rows, misses = zip(*episodes, strict=True)
        columns = _columns(rows, [name for name in names if name in moving], first)
        within = _beyond_chance(columns, np.array(misses), np.array(groups), level, rng)
        found += [replace(factor, of_episodes=True) for factor in within]
    best: dict[str, Factor] = {}
    for factor in sorted(found, key=lambda factor: -factor.correlation):
        best.setdefault(factor.name, factor)
    return tuple(best.values())


def varying_within(worlds: Sequence[Sequence[Traits]]) -> set[str]:
    """The traits that differ between the episodes of some world."""
    return {n for rows in worlds for row in rows[1:] for n in row if row[n] != rows[0].get(n)}


def _columns(
    rows: Sequence[Traits], names: list[str], first: Sequence[str]
) -> dict[Factor, Floats]:
    columns, known = {}, set[bytes]()
    for factor in _candidates(rows, names):
        column = np.array([factor.number(row) for row in rows])
        levels, ranks = np.unique(column, return_inverse=True)
        form = min(ranks.tobytes(), (len(levels) - 1 - ranks).tobytes())
        if len(levels) > 1 and (form not in known or factor.name in first):
            columns[factor] = column
            known.add(form)
    return columns


def _candidates(rows: Sequence[Traits], names: list[str]) -> Iterator[Factor]:
    seen = {name: {row[name] for row in rows if name in row} for name in names}
    seen = {name: values for name, values in seen.items() if len(values) > 1}
    for name, values in seen.items():
        texts = sorted(value for value in values if isinstance(value, str))
        if not texts:
            yield Factor((name,))
        elif len(texts) <= _KINDS:
            yield from (Factor((name,), text) for text in texts)
    discrete = (n for n in seen if all(isinstance(v, str) or not v % 1 for v in seen[n]))
    for one, other in combinations(islice(discrete, _PAIRED), 2):
        if len(seen[one] & seen[other]) > 1:
            yield Factor((one, other))


def _beyond_chance(
    columns: Mapping[Factor, Floats],
    fails: Bools,
    groups: Ints,
    level: float,
    rng: np.random.Generator,
) -> list[Factor]:
    """Failures are shuffled only within ``groups``, which are in order."""
    if not columns or fails.all() or not fails.any():
        return []
    count = min(max(_SHUFFLES, int(5 / level)), 10 * _SHUFFLES)
    orders = (groups + rng.random((count, len(fails)))).argsort(axis=1)
    shares = np.where(fails, 1 / fails.sum(), -1 / (~fails).sum())
    worlds = np.vstack([shares, shares[orders]])  # The real one is first.
    walks = (_walks(worlds, column)[0] for column in columns.values())
    strengths = np.array([np.ptp(walk, axis=1) for walk in walks]).round(12)
    # A trait of many values is stronger by chance than one of two.
    centred = strengths - strengths.mean(axis=1, keepdims=True)
    scores = centred / centred.std(axis=1, keepdims=True).clip(1e-9)
    chances = (scores.max(axis=0) >= scores[:, :1] - 1e-9).mean(axis=1)
    return [
        _described(factor, column, fails, shares)
        for (factor, column), chance in zip(columns.items(), chances, strict=True)
        if chance <= level
    ]


def _walks(shares: Floats, column: Floats) -> tuple[Floats, Floats]:
    """(P, N) → (P, B + 1) their running sums by rising value, and (B,) the top of each bin."""
    tops = np.unique(column)
    if len(tops) > _BINS:
        tops = np.unique(
            np.sort(column)[np.linspace(0, len(column) - 1, _BINS + 1).astype(int)[1:]]
        )
    return shares @ (column[:, None] <= np.append(np.nan, tops)), tops


def _described(factor: Factor, column: Floats, fails: Bools, shares: Floats) -> Factor:
    (walk,), tops = _walks(shares[None], column)
    walk = walk.round(12)
    lesser, greater = sorted((int(walk.argmin()), int(walk.argmax())), key=lambda at: abs(walk[at]))
    one, other = sorted((lesser if abs(walk[lesser]) > _SECOND_END * np.ptp(walk) else 0, greater))
    within = ~(column <= np.append(np.nan, tops)[one]) & (column <= tops[other - 1])
    side = within if walk[other] > walk[one] else ~within
    inside = side is within or one == 0
    span = column[side if inside else within]
    low, high = float(span.min()), float(span.max())
    return replace(
        factor,
        low=-np.inf if low == column.min() else low,
        high=np.inf if high == column.max() else high,
        inside=bool(inside),
        accuracy=round((1 + float(abs(walk[other] - walk[one]))) / 2, 9),
        failing=float(fails[side].mean()),
        failing_elsewhere=float(fails[~side].mean()) if not side.all() else 0.0,
    )
