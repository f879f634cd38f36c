"""Holding the random draws of ``reset``, so that a start can be chosen and repeated."""

import math
import random
from collections.abc import Sequence
from functools import partialmethod
from typing import Any, NoReturn

import numpy as np
from scipy.special import gammaincc, ndtr, ndtri

from vav_envs.control.stand_ins import StandInGenerator, StandInRandomState, stand_ins
from vav_envs.errors import NoModelError

MAX_DRAWS = 10_000
"""In one ``reset``."""
_MAX_DEVIATIONS = 3.0
"""A given normal draw goes no further out: its tails have no edge, and a search would seek one."""


class Draws:
    """The ``Source`` of one ``reset``: each draw is a share in (0, 1), put through its law.

    The first shares are ``given``, and the others come by chance. Either way it takes from the
    seed's stream what Gymnasium's own generator would. So what is drawn later does not depend on
    the shares, and with none given the episode is mostly the seed's.
    """

    def __init__(self, seed: int, given: Sequence[float] = ()) -> None:
        self.chance = np.random.Generator(np.random.PCG64(seed))
        self.shares: list[float] = []
        self.tails: list[float] = []
        """For each draw, the chance of one as far from the middle."""
        self.is_bypassed = False
        """The env drew by a law that is not held."""
        self._given = given

    def uniform(self) -> float:
        share = self._next(self.chance.random())
        self.tails.append(2 * min(share, 1 - share))
        return share

    def normal(self) -> float:
        value = self.chance.standard_normal()
        ordinary = float(ndtr(value))
        if (share := self._next(ordinary)) != ordinary:
            value = min(max(float(ndtri(share)), -_MAX_DEVIATIONS), _MAX_DEVIATIONS)
        self.tails.append(2 * float(ndtr(-abs(value))))
        return value

    def choose(self, count: int, chances: Sequence[float] | None = None) -> int:
        if chances is not None:
            ends = np.cumsum(chances)
            index = min(
                int(ends.searchsorted(self._next(self.chance.random()), "right")), count - 1
            )
            below, above = float(ends[index]), float(1 - ends[index] + chances[index])
        elif count > 2**32:  # Such a number is a seed, and has no edges.
            return random.Random(self._next(self.chance.random())).randrange(count)
        else:
            share = self._next((int(self.chance.integers(count)) + 0.5) / count)
            index = min(int(share * count), count - 1)
            below, above = (index + 1) / count, 1 - index / count
        self.tails.append(min(2 * below, 2 * above, 1.0))
        return index

    def refuse(self, reason: str) -> NoReturn:
        raise NoModelError(f"It {reason}.")

    def _next(self, share: float) -> float:
        index = len(self.shares)
        if index >= MAX_DRAWS:
            self.refuse(f"makes more than {MAX_DRAWS:,} draws in one reset")
        if index < len(self._given):
            share = self._given[index]
        self.shares.append(share)
        return share


class _Continuous:
    """Laws whose outcomes cannot be listed, but can be searched."""

    source: Any

    def standard_normal(self, size: Any = None, dtype: Any = np.float64) -> Any:
        if size is None:
            return self.source.normal()
        drawn = np.empty(size, dtype)
        drawn.flat[:] = [self.source.normal() for _ in range(drawn.size)]
        return drawn

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        shape = (np.broadcast(loc, scale).shape or None) if size is None else size
        return loc + np.multiply(scale, self.standard_normal(shape))


class _HeldGenerator(_Continuous, StandInGenerator):  # type: ignore[misc]
    def __init__(self, draws: Draws) -> None:
        np.random.Generator.__init__(self, draws.chance.bit_generator)
        self.source = draws

    def random(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        drawn = super().random(size, dtype, out)
        if size is None or out is not None or np.dtype(dtype) == np.float64:
            return drawn
        return np.minimum(drawn.astype(dtype), 1 - np.finfo(dtype).epsneg)


class _HeldRandomState(_Continuous, StandInRandomState):
    def __init__(self, draws: Draws) -> None:
        np.random.RandomState.__init__(self, draws.chance.bit_generator)
        self.source = draws

    def randn(self, *shape: int) -> Any:
        return self.standard_normal(shape or None)


class _Released(np.random.Generator):
    """What a stand-in becomes afterwards, since the env may have handed it around."""


def _unheld(self: Any, law: Any, /, *arguments: Any, **options: Any) -> Any:
    """Any other law draws from the seed as ever. It is replayed, but not searched."""
    self.source.is_bypassed = True
    return law(self, *arguments, **options)


for _held, _stand_in, _real in (
    (_HeldGenerator, StandInGenerator, np.random.Generator),
    (_HeldRandomState, StandInRandomState, np.random.RandomState),
):
    for _name, _member in vars(_stand_in).items():
        refused = isinstance(_member, partialmethod)
        if refused and _name not in {*vars(_Continuous), *vars(_held), "set_state"}:
            setattr(_held, _name, partialmethod(_unheld, getattr(_real, _name)))


def held(draws: Draws) -> dict[type, Any]:
    """For each kind of generator, the one that takes its place."""
    return stand_ins(draws) | {
        np.random.Generator: _HeldGenerator(draws),
        np.random.RandomState: _HeldRandomState(draws),
    }


def release(generator: Any) -> None:
    """From now on the stand-in is an ordinary generator, on the seed's stream."""
    vars(generator).clear()
    generator.__class__ = _Released


def rarity(tails: Sequence[float]) -> float:
    """The share of ordinary starts whose draws lie as near the edges, by Fisher's method."""
    surprise = -sum(math.log(max(tail, 1e-300)) for tail in tails)
    return float(gammaincc(len(tails), surprise)) if tails else 1.0
