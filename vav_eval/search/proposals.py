"""Which episodes to try next. Four ways share the budget, by how well each is paying."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
from scipy.spatial.distance import cdist

from vav_envs.arrays import Floats
from vav_envs.control.starts import Start
from vav_eval.episodes.record import Episode
from vav_eval.episodes.weighed import Stake
from vav_eval.search.guessing import ScoreModel
from vav_eval.search.tails import Tails
from vav_eval.search.trials import Trials

_EDGE = 0.25
"""Extreme draws come from Beta(_EDGE, _EDGE), which has most of its weight near 0 and 1."""
_OPENING, _PARENTS, _ORDINARY = 6, 5, 0.2
_SHARES = {"extreme": 1.0, "guessed": 2.0, "changed": 0.5, "tails": 0.4}
_PAYING = 0.15
"""An episode has paid if it is among this worst share so far."""
_MAX_LOOKS, _STEPS_FOR_A_LOOK = 8, 20
_REMEMBERED, _MODELLED, _CANDIDATES, _MOST_DRAWS = 300, 120, 200, 64
_PLAYED_FOR_EACH, _MOST_AT_ONCE, _BEFORE_A_FIT = 6, 16, 30
_PLAUSIBLE = 1e-6
_MARGIN = 1e-6
"""No draw goes nearer to an edge, where rounding could carry it out of its range."""


class Proposals:
    def __init__(
        self, trials: Trials, dimensions: int | None, tails: Tails | None, rng: np.random.Generator
    ) -> None:
        """``dimensions`` is the number of draws in a ``reset``, or None if they cannot be held."""
        self._trials, self._dimensions, self._tails, self._rng = trials, dimensions, tails, rng
        self._model = ScoreModel(dimensions) if dimensions and dimensions <= _MOST_DRAWS else None
        self._tried, self._paid, self._fitted_at = Counter[str](), Counter[str](), 0

    def play(self, played: Sequence[Episode], most: int) -> tuple[list[Episode], bool]:
        """Some more episodes, and whether their starts owe nothing to how the others went.

        Those that are played at once cannot learn from each other, so there are few at first.
        """
        count = min(len(played) // _PLAYED_FOR_EACH + 1, _MOST_AT_ONCE, most)
        plain = [each for each in played[-_REMEMBERED:] if each.start.luck is None]
        held = [each for each in plain if each.start.draws]
        way = self._way(plain, held)
        self._tried[way] += count
        if way == "tails":
            return self._in_tails(count, plain), False
        choose: dict[str, Callable[[], list[Start]]] = {
            "extreme": lambda: [self._unlike(plain) for _ in range(count)],
            "changed": lambda: [*map(self._at, self._changed(held, count))],
            "guessed": lambda: self._guessed(held, count),
        }
        new = self._trials.run_all([*map(self._trials.plan, choose[way]())])
        merits = self._merits([*plain, *new])
        paying = (merits <= np.quantile(merits, _PAYING)) & (merits < np.median(merits))
        self._paid[way] += int(paying[len(plain) :].sum())
        return new, way == "extreme"

    def _way(self, plain: Sequence[Episode], held: Sequence[Episode]) -> str:
        """The one that is furthest behind its share."""
        is_graded = len(held) >= _OPENING and np.ptp(self._merits(held)) > 0
        shares = {"extreme": _SHARES["extreme"]}
        if is_graded:
            shares |= {way: _SHARES[way] for way in ("changed", "guessed")[: 1 + bool(self._model)]}
        if self._tails and self._tails.can_push and len(plain) > 1:
            is_flat = len({each.rank for each in plain}) == 1 or not self._dimensions
            shares["tails"] = _SHARES["tails"] * (1 + 7 * is_flat if self._tails.in_steps else 0.3)
        for way in shares:
            shares[way] *= (self._paid[way] + 3 * _PAYING) / (self._tried[way] + 3) + _PAYING / 2
        return min(shares, key=lambda way: (self._tried[way] + 1) / shares[way])

    def _merits(self, episodes: Sequence[Episode]) -> Floats:
        """Lower is worse."""
        parts = [[each.score for each in episodes], *self._trials.grades(episodes)]
        scaled = [
            (part - part.mean()) / part.std() for part in map(np.array, parts) if len(set(part)) > 1
        ]
        merits = np.min(scaled, axis=0) if scaled else -_strangeness(episodes)
        return np.asarray(merits - 3 * np.array([len(each.faults) for each in episodes]))

    def _in_tails(self, count: int, plain: Sequence[Episode]) -> list[Episode]:
        tails, lowest = self._tails, min(each.score for each in plain)
        assert tails is not None
        if self._tried["tails"] >= 2 * self._fitted_at + _BEFORE_A_FIT:
            self._fitted_at = self._tried["tails"]
            tails.refit([Stake(self._merits, self._merits, -np.inf, 0)])
        new = tails.play(count)
        pairs = zip(new, tails.weighed.weights[-len(new) :], strict=False)
        self._paid["tails"] += sum(
            w > _PLAUSIBLE and bool(e.faults or e.score < lowest) for e, w in pairs
        )
        return new

    def _unlike(self, played: Sequence[Episode]) -> Start:
        """Of a few new starts, the one whose first observation is furthest from all so far.

        Most draws hardly show, and a reset costs far less than a long episode.
        """
        if not self._dimensions:
            return Start(self._seed(), None if self._dimensions is None else ())
        length = np.mean([len(each.actions) for each in played]) if played else 0
        looks = int(np.clip(length / _STEPS_FOR_A_LOOK, 1, _MAX_LOOKS))
        starts = [*map(self._at, self._new(looks))]
        if looks == 1:
            return starts[0]
        firsts = [each.first for each in (*(self._trials.replay(s, ()) for s in starts), *played)]
        size = min(map(len, firsts))
        seen = np.nan_to_num([first[:size] for first in firsts], posinf=0, neginf=0)
        spread = seen.std(axis=0)
        seen = seen / np.where(spread > 1e-12, spread, np.inf)
        return starts[cdist(seen[:looks], seen[looks:]).min(axis=1).argmax()]

    def _guessed(self, held: Sequence[Episode], count: int) -> list[Start]:
        """Each is the most promising of many."""
        assert self._model is not None
        merits = self._merits(held)
        known = np.argsort(merits, kind="stable")
        known = np.append(known[: _MODELLED // 2], self._rng.permutation(known[_MODELLED // 2 :]))
        known = known[:_MODELLED]
        many = _CANDIDATES + 10 * count
        candidates = np.vstack([self._new(many), self._changed(held, many)])
        best = self._model.best(self._draws(held)[known], merits[known], candidates, count)
        return [*map(self._at, best)]

    def _new(self, count: int) -> Floats:
        rng, shape = self._rng, (count, self._dimensions or 0)
        is_ordinary = rng.random((count, 1)) < _ORDINARY
        return np.where(is_ordinary, rng.random(shape), rng.beta(_EDGE, _EDGE, shape))

    def _changed(self, held: Sequence[Episode], count: int) -> Floats:
        """Some draws of one of the worst starts move, by a little or a lot, or are drawn anew."""
        rng, worst = self._rng, np.argsort(self._merits(held), kind="stable")[:_PARENTS]
        draws = self._draws([held[at] for at in worst])[rng.choice(len(worst), count)]
        changed = rng.random(draws.shape) < rng.uniform(0.1, 1.2, (count, 1))
        changed[np.arange(count), rng.integers(draws.shape[1], size=count)] = True
        moved = draws + rng.normal(0, 0.3 * 0.03 ** rng.random((count, 1)), draws.shape)
        others = np.where(rng.random((count, 1)) < 0.8, moved, self._new(count))
        return np.where(changed, others, draws).clip(0, 1)

    def _draws(self, held: Sequence[Episode]) -> Floats:
        """(N, D). A reset may make more draws or fewer from one start to another."""
        draws = np.full((len(held), self._dimensions or 0), 0.5)
        for row, each in zip(draws, held, strict=True):
            made = (each.start.draws or ())[: len(row)]
            row[: len(made)] = made
        return draws

    def _at(self, draws: Floats) -> Start:
        return Start(self._seed(), tuple(np.clip(draws, _MARGIN, 1 - _MARGIN).tolist()))

    def _seed(self) -> int:
        return int(self._rng.integers(2**31))


def _strangeness(episodes: Sequence[Episode]) -> Floats:
    """Where all score the same, one that ends far from the others may have come near to failing."""
    size = min((len(each.last) for each in episodes), default=0)
    lasts = np.nan_to_num([each.last[:size] for each in episodes], posinf=0, neginf=0)
    spread = np.where(lasts.std(axis=0) > 1e-12, lasts.std(axis=0), np.inf)
    return np.asarray(np.linalg.norm((lasts - np.median(lasts, axis=0)) / spread, axis=1))
