"""A linear correction to the actions, by an evolution strategy that adapts its own step size."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from vav_envs.arrays import Floats
from vav_eval.amendments import Amendment, Linear
from vav_eval.challenger.arena import Arena
from vav_eval.challenger.tweaks import Sample

_GENERATIONS, _POPULATION, _FEWEST = 12, 32, 16
_EPISODES_A_WEIGHT = 5
_FIRST_STEP, _SPREAD = 0.5, 0.5
"""The usual size of the first corrections, and the deviation of the log of each one's size."""


def evolve(arena: Arena, sample: Sample, base: Amendment, until: float) -> Iterator[Amendment]:
    """The mean of each generation, until that share of the budget is spent."""
    slots, rng, episodes = sample.slots, arena.rng, arena.affords(until)
    if not (slots.is_real or slots.is_single) or episodes < 4 * _FEWEST:
        return
    rows = len(slots.lows) if slots.is_real else int(slots.highs[0] - slots.lows[0]) + 1
    # With too few episodes for a weight on each number that it sees, the correction is constant.
    sees = (1 + slots.is_real) * rows * len(sample.columns) * _EPISODES_A_WEIGHT <= episodes
    width = 1 + sees * len(sample.columns)
    columns, seen = sample.columns[: width - 1], sample.seen[:, : width - 1]
    standard = np.eye(width)  # From weights on standardised numbers to weights on the raw ones.
    standard[1:] = np.c_[-seen.mean(axis=0), np.eye(width - 1)] / seen.std(axis=0)[:, None]

    def amended(point: Floats) -> Amendment:
        shifts, gains = (part.reshape(rows, -1) for part in np.split(point, [rows * width]))
        if slots.is_real:
            shifts = shifts * sample.sizes[:, None] / 2
            linear = Linear(columns, shifts @ standard, gains @ standard)
        else:
            linear = Linear(columns, 2 * shifts @ standard, 2 * gains + np.eye(rows))
        return replace(base, linear=linear)

    mean = np.zeros(rows * (width + (width if slots.is_real else rows)))
    step, shape = _FIRST_STEP / math.sqrt(width), np.ones(len(mean))
    population = int(np.clip(episodes // _GENERATIONS, _FEWEST, _POPULATION)) // 2 * 2
    ranks = np.log(population / 3 + 0.5) - np.log(np.arange(1, population // 3 + 1))
    ranks /= ranks.sum()
    for left in range(_GENERATIONS, 0, -1):
        if (episodes := arena.affords(until)) < population:
            return
        noise = rng.standard_normal((population // 2, len(mean)))
        logs = np.tile(rng.normal(0, _SPREAD, len(noise)), 2)
        noise = np.vstack([noise, -noise])
        points = mean + step * np.exp(logs)[:, None] * shape * noise
        seeds = arena.seeds(max(1, round(episodes / (left * population))))
        worths = arena.worths([*map(amended, points)], seeds).mean(axis=1)
        if (worths == worths[0]).all():  # No change of this size makes a difference.
            step *= 2
            continue
        best = np.argsort(-worths, kind="stable")[: len(ranks)]
        mean, step = ranks @ points[best], step * math.exp(ranks @ logs[best])
        shape *= (0.8 + 0.2 * ranks @ noise[best] ** 2) ** 0.5
        yield amended(mean)
