"""Choosing an amendment: races of tweaks, planned tables, a linear correction, and a final."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from vav_eval.amendments import Amendment
from vav_eval.challenger.arena import OWN, Arena, Spent
from vav_eval.challenger.linear import evolve
from vav_eval.challenger.planning import can_plan, tables
from vav_eval.challenger.tweaks import Sample, proposals

_TWO_RACES, _THREE_RACES = (0.2, 0.33), (0.35, 0.55, 0.7)
_PLANNED, _TABLES_RACED, _EVOLVED = 0.555, 0.63, 0.9
"""The share of the budget that is spent by the end of each race of tweaks, and each later stage."""
_FOR_ONE_RACE = 250
"""With fewer episodes, there is nothing else."""
_MOST_ENTRANTS, _KEPT_ONE_IN = 240, 3
_NEARLY = 0.85
"""A simpler amendment is preferred if it gains this share of the most."""


@dataclass(frozen=True, eq=False)
class Stop:
    """A policy that the search held for its best, after so many steps."""

    amendment: Amendment
    steps: int


def search(arena: Arena, *, gives_up: bool = False) -> list[Stop]:
    """From the agent itself to the one that is chosen, within the arena's budget. One that
    ``gives_up`` does so as soon as a race brings nothing."""
    path = [Stop(OWN, 0)]
    with suppress(Spent):
        for amendment in _improvements(arena, gives_up):
            path.append(Stop(amendment, arena.steps))
    return path


def _improvements(arena: Arena, gives_up: bool) -> Iterator[Amendment]:
    sample = Sample.of(arena, OWN, 2)
    plans = sample is not None and can_plan(arena, sample)
    races = _TWO_RACES if plans or arena.slots.is_real else _THREE_RACES
    is_small, best = arena.affords() < _FOR_ONE_RACE, OWN
    finalists, others = [OWN], list[Amendment]()
    for share in (0.95,) if is_small else races:
        if (sample := sample if is_small else _sample(arena, best)) is None:
            return
        count = min(int(arena.affords(share) * (0.2 if is_small else 0.4)), _MOST_ENTRANTS)
        entrants = proposals(sample, best, others, count, arena.rng)
        ranked = race(arena, [best, *entrants], share)
        others = [each for each in ranked[1:] if each is not best]
        if ranked[0] is not best:
            yield (best := ranked[0])
        elif gives_up:
            break
        finalists += ranked[:2]
    else:
        if not is_small and (sample := _sample(arena, best)):
            if plans and (planned := [*tables(arena, sample, best, _PLANNED)]):
                finalists += race(arena, [best, *planned], _TABLES_RACED)[:2]
            means = []
            for mean in evolve(arena, sample, best, _EVOLVED):
                means.append(mean)
                yield mean
            finalists += means[-3::2] or means
    if len(finalists := list(dict.fromkeys(finalists))) > 1 and not is_small:
        yield _final(arena, finalists)


def _sample(arena: Arena, amendment: Amendment) -> Sample | None:
    return Sample.of(arena, amendment, int(np.clip(arena.affords() // 50, 2, 40)))


def race(arena: Arena, entrants: Sequence[Amendment], until: float) -> list[Amendment]:
    """Successive halving from common starts, until that share of the budget is spent: the last
    few, best first. The first entrant stays in, and wins a tie."""
    running, totals, played = list(entrants), np.zeros(len(entrants)), 0
    rounds = max(1, math.ceil(math.log(max(len(running), 3) / 3, _KEPT_ONE_IN)) + 1)
    for left in range(rounds, 0, -1):
        count = max(arena.affords(until) // (left * len(running)), int(not played))
        with suppress(Spent):
            totals = totals + arena.worths(running, arena.seeds(count)).sum(axis=1)
            played += count
        few = 3 if left == 1 else max(2, math.ceil(len(running) / _KEPT_ONE_IN))
        kept = np.union1d([0], np.argsort(-totals, kind="stable")[:few])
        running, totals = [running[index] for index in kept], totals[kept]
    return [running[index] for index in np.argsort(-totals, kind="stable")]


def _final(arena: Arena, finalists: list[Amendment]) -> Amendment:
    seeds = arena.seeds(max(1, int(0.85 * arena.affords()) // len(finalists)))
    worths = arena.worths(finalists, seeds).mean(axis=1)
    if not worths.max() > worths[0] > -math.inf:
        return OWN
    enough = worths - worths[0] >= _NEARLY * (worths.max() - worths[0])
    good = [finalists[index] for index in np.argsort(-worths) if enough[index]]
    return min(good, key=lambda each: (bool(each.table), bool(each.linear), len(each.tweaks)))
