"""Which of the episodes with pushed draws to show, and with how few of those."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from vav_envs.errors import InputError
from vav_eval.adapters.interview import AgentError
from vav_eval.episodes.record import Episode
from vav_eval.episodes.weighed import Weighed
from vav_eval.search.trials import Trials

_TOO_RARE = 1e-12
_TRIES, _FEW = 24, 2


def typical_ones(trials: Trials, weighed: Weighed, disaster: float) -> Iterator[Episode]:
    """For each set of faults, and for scores below ``disaster``: a typical one, by weight."""
    kinds: dict[object, list[tuple[Episode, float]]] = {}
    for episode, weight in zip(weighed.episodes, weighed.weights, strict=True):
        if episode.faults or episode.score < disaster:
            harm = 1 if episode.faults else disaster - episode.score
            kinds.setdefault(episode.faults, []).append((episode, weight * harm))
    for faults, kind in kinds.items():
        kind.sort(key=lambda each: each[0].score)
        harms = np.cumsum([harm for _, harm in kind])
        typical = kind[harms.searchsorted(harms[-1] / 2)][0]
        episode = _shrunk(trials, typical, np.inf if faults else (disaster + typical.score) / 2)
        if harms[-1] / len(weighed.episodes) > _TOO_RARE or len(episode.start.luck or ()) <= _FEW:
            yield episode


def _shrunk(trials: Trials, bad: Episode, least: float) -> Episode:
    """Leave half of the changed draws to chance, for as long as it stays as bad."""
    parts, tries = 2, 0
    while tries < _TRIES and parts < 2 * len(changes := bad.start.luck or ()) + 1:
        for part in np.array_split(np.arange(len(changes)), min(parts, len(changes))):
            tries, kept = tries + 1, changes[: part[0]] + changes[part[-1] + 1 :]
            with suppress(AgentError, InputError):
                other = trials.run(replace(bad.start, luck=kept))
                if other.faults >= bad.faults and other.score < least:
                    bad, parts = other, 1
                    break
        parts *= 2
    return bad
