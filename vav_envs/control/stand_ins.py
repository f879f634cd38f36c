"""Generators that stand in for an env's own, and turn each draw into a choice that we make."""

import math
import operator
import random
from collections.abc import Callable, Sequence
from functools import lru_cache, partialmethod
from typing import Any, NoReturn, Protocol

import numpy as np
from scipy.special import gammaln, xlog1py, xlogy

SEEDS_ITSELF = "gives its generator a seed of its own, so its draws are no longer chance"

_TAIL = 1e-18
"""An endless distribution is cut where a value is less likely than this."""
_MAX_VALUES = 1_000_000


class Source(Protocol):
    """Whoever makes the choices."""

    def choose(self, count: int, chances: Sequence[float] | None = None) -> int:
        """One of ``count`` options. Without ``chances``, which are above zero, they are alike."""

    def uniform(self) -> Any:
        """A number from [0, 1), or something that acts as one."""

    def refuse(self, reason: str) -> NoReturn:
        """The env did something that no choice stands for. The reason follows "It"."""


class _NumpyDraws:
    """What ``Generator`` and ``RandomState`` share."""

    source: Source

    def random(self, size: Any = None, dtype: Any = None, out: Any = None) -> Any:
        if out is None:
            return each(self.source.uniform, (), size, None)
        out[...] = each(self.source.uniform, (), out.shape, None)
        return out

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        return each(lambda a, b: a + (b - a) * self.source.uniform(), (low, high), size, None)

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        return each(lambda *given: self._count(_binomial, *given), (n, p), size, int)

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        return each(lambda mean: self._count(_poisson, mean), (lam,), size, int)

    def geometric(self, p: Any, size: Any = None) -> Any:
        return each(lambda chance: self._count(_geometric, chance), (p,), size, int)

    def multinomial(self, n: Any, pvals: Any, size: Any = None) -> Any:
        if size is not None or np.ndim(n) or np.ndim(pvals) > 1:
            *rows, kinds = np.shape(pvals)
            shape = np.broadcast_shapes(np.shape(n), tuple(rows), () if size is None else size)
            tries, chances = np.broadcast_to(n, shape), np.broadcast_to(pvals, (*shape, kinds))
            drawn = [self.multinomial(tries[at], chances[at]) for at in np.ndindex(shape)]
            return np.array(drawn, dtype=int).reshape(*shape, kinds)
        counts, left, rest = np.zeros(len(pvals), dtype=int), operator.index(n), 1.0
        for index, chance in enumerate(np.asarray(pvals, dtype=np.float64)[:-1].tolist()):
            if left:
                share = chance / rest if chance < rest * (1 - 1e-13) else 1.0
                counts[index] = self._count(_binomial, left, share)
                left, rest = left - int(counts[index]), rest - chance
        counts[-1] = left
        return counts

    def shuffle(self, x: Any, axis: int = 0) -> None:
        x = x.swapaxes(0, axis) if axis else x
        order = self._pick(len(x), len(x), None, replace=False)
        shuffled = x[order] if isinstance(x, np.ndarray) else [x[index] for index in order]
        for index, item in enumerate(shuffled):
            x[index] = item

    def permutation(self, x: Any, axis: int = 0) -> Any:
        items = np.arange(x) if np.ndim(x) == 0 else np.array(x)
        self.shuffle(items, axis)
        return items

    def choice(
        self,
        a: Any,
        size: Any = None,
        replace: bool = True,
        p: Any = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Any:
        items = np.asarray(a)
        count = items.shape[axis] if items.ndim else operator.index(items.item())
        if p is not None:
            p = np.array(p, dtype=np.float64)
            if p.shape != (count,) or p.min() < 0 or not abs(p.sum() - 1) < 1e-3:
                raise ValueError("p must hold one probability for each item, and sum to 1")
        wanted = 1 if size is None else int(np.prod(size))
        if shuffle or replace or p is not None:
            picked = self._pick(count, wanted, p, replace=replace)
        else:
            picked = self._unshuffled(count, wanted)
        index = picked[0] if size is None else np.array(picked, dtype=int).reshape(size)
        return items.take(index, axis) if items.ndim else index

    def _unshuffled(self, count: int, wanted: int) -> list[int]:
        """Floyd's sample, which is numpy's. Its orders are not equally likely."""
        if count > 10_000 and wanted > count // 20:
            self._refuse("choice with shuffle=False")  # There numpy samples in another way.
        picked: list[int] = []
        for last in range(count - wanted, count):
            drawn = self._between(0, last + 1)
            picked.append(last if drawn in picked else drawn)
        return picked

    def _pick(self, count: int, wanted: int, chances: Any, *, replace: bool) -> list[int]:
        if replace and chances is None:
            return [self._between(0, count) for _ in range(wanted)]
        left = list(range(count)) if chances is None else np.flatnonzero(chances).tolist()
        picked = []
        for _ in range(wanted):
            shares = None if chances is None else (chances[left] / chances[left].sum()).tolist()
            position = self.source.choose(len(left), shares)
            picked.append(left[position] if replace else left.pop(position))
        return picked

    def _between(self, low: Any, high: Any, extra: int = 0) -> int:
        if int(low) >= int(high) + extra:
            raise ValueError("low >= high")
        return int(low) + self.source.choose(int(high) + extra - int(low))

    def _whole(self, low: Any, high: Any, size: Any, dtype: Any, extra: int) -> Any:
        bounds = (0, low) if high is None else (low, high)
        drawn = each(lambda a, b: self._between(a, b, extra), bounds, size, dtype)
        return (
            drawn if isinstance(drawn, np.ndarray) or dtype is int else np.dtype(dtype).type(drawn)
        )

    def _count(self, law: Callable[..., Any], *parameters: Any) -> int:
        table = _table(law, *map(float, parameters))
        if table is None:
            self.source.refuse(f"draws a count with more than {_MAX_VALUES:,} likely values")
        values, chances = table
        return values[self.source.choose(len(values), chances)]

    def _refuse(self, name: str, /, *arguments: Any, **options: Any) -> NoReturn:
        self.source.refuse(f"calls its generator's {name}, whose outcomes cannot be listed")


class StandInGenerator(_NumpyDraws, np.random.Generator):
    def __init__(self, source: Source) -> None:
        np.random.Generator.__init__(self, np.random.PCG64(0))
        self.source = source

    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: Any = np.int64,
        endpoint: bool = False,
    ) -> Any:
        return self._whole(low, high, size, dtype, int(endpoint))

    @property
    def bit_generator(self) -> NoReturn:
        self._refuse("bit_generator")


class StandInRandomState(_NumpyDraws, np.random.RandomState):
    def __init__(self, source: Source) -> None:
        np.random.RandomState.__init__(self, np.random.PCG64(0))
        self.source = source

    def randint(self, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
        return self._whole(low, high, size, dtype, 0)

    def rand(self, *shape: int) -> Any:
        return self.random(shape or None)

    def random_sample(self, size: Any = None) -> Any:
        return self.random(size)

    def seed(self, seed: Any = None) -> None:
        refuse_seed(self.source, seed)


class StandInRandom(random.Random):
    """The standard library builds all its other draws on these."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.gauss_next = None

    def random(self) -> Any:
        return self.source.uniform()

    def _randbelow(self, count: int) -> int:
        return self.source.choose(count)

    def getrandbits(self, k: int, /) -> int:
        return self.source.choose(2**k)

    def seed(self, a: Any = None, version: int = 2) -> None:
        refuse_seed(self.source, a)

    def setstate(self, state: Any) -> None:
        refuse_seed(self.source, state)


for _kind, _real in (
    (StandInGenerator, np.random.Generator),
    (StandInRandomState, np.random.RandomState),
):
    for _name in dir(_real):
        if _name[0] != "_" and _name not in vars(_kind) and _name not in vars(_NumpyDraws):
            setattr(_kind, _name, partialmethod(_NumpyDraws._refuse, _name))


def stand_ins(source: Source) -> dict[type, Any]:
    """For each kind of generator, the one that takes its place."""
    plain = StandInRandom(source)
    return {
        np.random.Generator: StandInGenerator(source),
        np.random.RandomState: StandInRandomState(source),
        random.Random: plain,
        random.SystemRandom: plain,
    }


def refuse_seed(source: Source, seed: Any) -> None:
    if seed is not None and not getattr(source, "takes_seeds", False):
        source.refuse(SEEDS_ITSELF)


def each(draw: Callable[..., Any], parameters: tuple[Any, ...], size: Any, dtype: Any) -> Any:
    """One draw, or an array of them, by numpy's rules for ``size``."""
    if size is None and all(type(one) in (int, float) or not np.ndim(one) for one in parameters):
        return draw(*parameters)
    shape = np.broadcast(*parameters).shape if size is None else np.empty(size, bool).shape
    columns = [np.broadcast_to(parameter, shape).ravel().tolist() for parameter in parameters]
    drawn = [draw(*(column[i] for column in columns)) for i in range(math.prod(shape))]
    if dtype is None and not all(isinstance(value, float) for value in drawn):
        return np.fromiter(drawn, dtype=object, count=len(drawn)).reshape(shape)
    return np.array(drawn, dtype=dtype).reshape(shape)


@lru_cache(maxsize=256)
def _table(law: Callable[..., Any], *parameters: float) -> tuple[list[int], list[float]] | None:
    """The values that a count can take, and their chances. None if they are too many."""
    last, log_chance = law(*parameters)
    if last > _MAX_VALUES:
        return None
    values = np.arange(int(last) + 1)
    chances = np.exp(log_chance(values))
    if not abs(chances.sum() - 1) < 1e-6:
        raise ValueError(f"{parameters} is out of range for {law.__name__[1:]}")
    kept = chances > _TAIL
    return values[kept].tolist(), (chances[kept] / chances[kept].sum()).tolist()


def _binomial(n: float, p: float) -> Any:
    def log_chance(k: Any) -> Any:
        ways = gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
        return ways + xlogy(k, p) + xlog1py(n - k, -p)

    return n, log_chance


def _poisson(mean: float) -> Any:
    return mean + 12 * math.sqrt(mean) + 30, lambda k: xlogy(k, mean) - mean - gammaln(k + 1)


def _geometric(p: float) -> Any:
    return 1 + 42 / p, lambda k: np.where(k > 0, xlog1py(abs(k - 1), -p) + math.log(p), -np.inf)
