"""Sorting bad episodes into kinds, by how they end."""

import math
from collections.abc import Sequence

import numpy as np

from vav_envs.arrays import Floats
from vav_eval.episodes.record import Episode

_NUMBERS = 64
_ALIKE = 1.5
"""The root mean square distance between episodes of one kind, in standard deviations."""
_FAR = 3.0
"""No one number counts for more, since disasters scatter far more widely than good episodes."""


def kinds(bad: Sequence[Episode], everyone: Sequence[Episode]) -> list[list[Episode]]:
    """Each kind with its worst first. The kinds that differ in their faults or ending go first."""
    size = min(len(trial.last) for trial in (*bad, *everyone))
    spread = np.std([_traits(trial, size) for trial in (*bad, *everyone)], axis=0)
    # The score, the last reward and the length count for as much as all the last observation.
    weights = np.append(
        np.full(3, 0.5 / 3), np.full(len(spread) - 3, 0.5 / max(len(spread) - 3, 1))
    )
    scale = 1 / np.where(spread > 0, spread, np.inf)
    groups: list[list[Episode]] = []
    leaders: list[Floats] = []
    for trial in sorted(bad, key=lambda each: each.rank):
        traits = _traits(trial, size) * scale
        distances = [
            math.sqrt(weights @ np.minimum(abs(traits - leader), _FAR) ** 2)
            if _label(group[0]) == _label(trial)
            else np.inf
            for group, leader in zip(groups, leaders, strict=True)
        ]
        if min(distances, default=np.inf) <= _ALIKE:
            groups[int(np.argmin(distances))].append(trial)
        else:
            groups.append([trial])
            leaders.append(traits)
    labels = [_label(group[0]) for group in groups]
    order = sorted(range(len(groups)), key=lambda index: labels[index] in labels[:index])
    return [groups[index] for index in order]


def _label(trial: Episode) -> object:
    return trial.faults, trial.ending


def _traits(trial: Episode, size: int) -> Floats:
    last = trial.last[: size : max(1, size // _NUMBERS)]
    summary = [trial.score, trial.rewards[-1], np.log(len(trial.actions))]
    return np.nan_to_num(np.append(summary, last), posinf=0, neginf=0)
