"""Which start to try next: first those near the edges, and then changes to the worst so far."""

from collections.abc import Sequence

import numpy as np

from vav_envs.arrays import Floats
from vav_eval.search.trials import Start, Trial

_EDGE = 0.25
"""Draws come from Beta(_EDGE, _EDGE), which has most of its weight near 0 and 1."""
_OPENING = 20
_FRESH, _ORDINARY = 0.3, 0.1
_PARENTS = 5
_SPREAD = 0.2
_MARGIN = 1e-6
"""No draw goes nearer to an edge, where rounding could carry it out of its range."""


class Proposals:
    def __init__(self, rng: np.random.Generator, dimensions: int | None) -> None:
        """``dimensions`` is the number of draws in a ``reset``, or None if they cannot be held."""
        self._rng, self._dimensions = rng, dimensions

    def next(self, played: Sequence[Trial]) -> tuple[Start, bool]:
        """A start, and whether it owes nothing to those that were played."""
        rng, seed = self._rng, int(self._rng.integers(2**31))
        if not self._dimensions:
            return Start(seed, None if self._dimensions is None else ()), True
        toss = rng.random() if len(played) >= _OPENING else 0.0
        if toss < _FRESH:
            return Start(seed, _inside(rng.beta(_EDGE, _EDGE, self._dimensions))), True
        held = sorted((each for each in played if each.start.draws), key=lambda each: each.rank)
        if toss < _FRESH + _ORDINARY or not held:
            return Start(seed), True
        parent = held[rng.integers(min(len(held), _PARENTS))].start
        draws = np.array(parent.draws)
        # Some changes are small, to go further the same way, and some start a draw anew.
        changed = rng.random(len(draws)) < rng.uniform(0.1, 0.6)
        changed[rng.integers(len(draws))] = True
        if rng.random() < 0.5:
            others = draws + rng.normal(0, _SPREAD, len(draws))
        else:
            others = rng.beta(_EDGE, _EDGE, len(draws))
        return Start(seed, _inside(np.where(changed, others, draws))), False


def _inside(draws: Floats) -> tuple[float, ...]:
    return tuple(np.clip(draws, _MARGIN, 1 - _MARGIN).tolist())
