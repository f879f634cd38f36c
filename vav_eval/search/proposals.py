"""Which start to try next: an extreme one unlike any so far, or a change to one of the worst."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from vav_envs.arrays import Floats
from vav_envs.control.starts import Start
from vav_eval.episodes.record import Episode
from vav_eval.search.trials import Trials

_EDGE = 0.25
"""Draws come from Beta(_EDGE, _EDGE), which has most of its weight near 0 and 1."""
_OPENING = 12
_CHANGED, _ORDINARY = 0.5, 0.15
_PARENTS = 5
_MAX_LOOKS, _STEPS_FOR_A_LOOK = 8, 20
_REMEMBERED = 300
_MARGIN = 1e-6
"""No draw goes nearer to an edge, where rounding could carry it out of its range."""


class Proposals:
    def __init__(self, trials: Trials, dimensions: int | None, rng: np.random.Generator) -> None:
        """``dimensions`` is the number of draws in a ``reset``, or None if they cannot be held."""
        self._trials, self._dimensions, self._rng = trials, dimensions, rng

    def next(self, played: Sequence[Episode]) -> tuple[Start, bool]:
        """A start, and whether it owes nothing to how the others went."""
        if not self._dimensions:
            return Start(self._seed(), None if self._dimensions is None else ()), True
        held = [each for each in played if each.start.draws]
        if len(held) >= _OPENING and self._rng.random() < _CHANGED:
            worst = sorted(held, key=lambda each: each.rank)
            return self._changed(worst[self._rng.integers(_PARENTS)].start), False
        return self._unlike(played[-_REMEMBERED:]), True

    def _unlike(self, played: Sequence[Episode]) -> Start:
        """Of a few new starts, the one whose first observation is furthest from all so far.

        Most draws hardly show, and a reset costs far less than a long episode.
        """
        length = np.mean([len(each.actions) for each in played]) if played else 0
        starts = [
            self._new() for _ in range(int(np.clip(length / _STEPS_FOR_A_LOOK, 1, _MAX_LOOKS)))
        ]
        if len(starts) == 1:
            return starts[0]
        firsts = [each.first for each in (*(self._trials.replay(s, ()) for s in starts), *played)]
        size = min(map(len, firsts))
        seen = np.array([first[:size] for first in firsts])
        seen = np.nan_to_num(seen, posinf=0, neginf=0)
        spread = seen.std(axis=0)
        seen = seen / np.where(spread > 1e-12, spread, np.inf)
        return starts[cdist(seen[: len(starts)], seen[len(starts) :]).min(axis=1).argmax()]

    def _new(self) -> Start:
        if self._rng.random() < _ORDINARY:
            return Start(self._seed(), ())
        return self._at(self._rng.beta(_EDGE, _EDGE, self._dimensions))

    def _changed(self, parent: Start) -> Start:
        """Some of its draws move, by a little or a lot, or are drawn anew."""
        rng, draws = self._rng, np.array(parent.draws)
        changed = rng.random(len(draws)) < rng.uniform(0.1, 0.9)
        changed[rng.integers(len(draws))] = True
        if rng.random() < 0.7:
            others = draws + rng.normal(0, 0.3 * 0.1 ** rng.random(), len(draws))
        else:
            others = rng.beta(_EDGE, _EDGE, len(draws))
        return self._at(np.where(changed, others, draws))

    def _at(self, draws: Floats) -> Start:
        return Start(self._seed(), tuple(np.clip(draws, _MARGIN, 1 - _MARGIN).tolist()))

    def _seed(self) -> int:
        return int(self._rng.integers(2**31))
