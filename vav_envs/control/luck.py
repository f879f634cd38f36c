"""All the draws of an episode, in ``reset`` and in ``step``, as shares that can be pushed far out.

Each share is put through its law's inverse distribution function, and none is clipped. So whoever
pushes some of them knows the exact density of the episode.
"""

import inspect
import math
import random
import sys
from collections import defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np
from scipy.special import ndtr, ndtri

from vav_envs.arrays import Floats, Ints
from vav_envs.control import stand_ins, takeover
from vav_envs.control.laws import LAWS
from vav_envs.errors import NoModelError

Place = tuple[str, int, int, bool]
"""A call in the env's code: its function, the first line and the offset, and whether in a step."""
Site = tuple[Place, int]
"""With the number of the draw among those that the call makes in one step."""
Changes = tuple[tuple[int, float], ...]
"""The draws that are not the seed's: the number of each in its episode, and its share."""

WIDEST = 24
"""The most sites of one place."""
_LARGEST, _MOST_DRAWS = 256, 200_000
"""An array with more numbers, such as noise on an image, is not held. Nor is a longer episode."""
_LOWEST, _HIGHEST = 1e-300, 1 - 2**-53
_BETWEEN = {__file__, stand_ins.__file__, takeover.__file__, random.__file__}


@dataclass(frozen=True, eq=False)
class Pushes:
    by_site: Mapping[Site, Mapping[int, float]] = field(default_factory=dict)
    """For some of its times: by how many standard deviations a normal draw would be pushed."""
    whole: Container[Place] = ()
    """Places that draw so much in a step that each is one site, whose time is a count of draws."""


@dataclass(frozen=True, eq=False)
class Drawn:
    """What an episode drew."""

    sites: dict[Site, tuple[Ints, Floats]]
    """Times and shares."""
    shares: Floats
    """In their order."""
    wide: frozenset[Place]
    """The places that made more draws in one step than they have sites."""
    first_step: int | None
    """The one that made the first changed draw, where 0 is ``reset``."""


class Luck:
    """The ``Source`` of one episode."""

    def __init__(self, seed: int, changes: Changes, pushes: Pushes | None) -> None:
        self.chance = np.random.Generator(np.random.PCG64(seed))
        self.changes = dict(changes)
        self.shares: dict[Site, dict[int, float]] = defaultdict(dict)
        """By time, which is the index of the step."""
        self.wide = set[Place]()
        self.first_step: int | None = None
        self.every: list[float] = []
        self._pushes, self._step, self._made = pushes or Pushes(), 0, dict[Place, int]()

    def drawn(self) -> Drawn:
        sites = {s: (np.array([*at]), np.array([*at.values()])) for s, at in self.shares.items()}
        return Drawn(sites, np.array(self.every), frozenset(self.wide), self.first_step)

    def leave_to_chance(self) -> None:
        """Change no further draw."""
        self.changes = {at: share for at, share in self.changes.items() if at < len(self.every)}

    def next_step(self) -> None:
        self._step, self._made = self._step + 1, {}

    def uniform(self) -> float:
        frame = sys._getframe(1)
        while frame.f_code.co_filename in _BETWEEN and frame.f_back:
            frame = frame.f_back
        code = frame.f_code
        place = code.co_name, code.co_firstlineno, frame.f_lasti, self._step > 0
        self._made[place] = (made := self._made.get(place, 0)) + 1
        count = len(self.every)
        share, is_whole = self.chance.random() or _LOWEST, place in self._pushes.whole
        if made >= WIDEST and not is_whole:
            self.wide.add(place)
        site = place, 0 if is_whole else min(made, WIDEST)
        earlier = self.shares[site]
        time = len(earlier) if is_whole else max(self._step - 1, 0)
        if (push := self._pushes.by_site.get(site)) and time in push and time not in earlier:
            pushed = float(ndtr(ndtri(share) + push[time]))
            self.changes[count] = min(max(pushed, _LOWEST), _HIGHEST)
        if count in self.changes:
            share = self.changes[count]
            self.first_step = self._step if self.first_step is None else self.first_step
        if count >= _MOST_DRAWS:
            self.refuse(f"makes more than {_MOST_DRAWS:,} draws in one episode")
        self.every.append(share)
        earlier.setdefault(time, share)
        return share

    def choose(self, count: int, chances: Sequence[float] | None = None) -> int:
        share = self.uniform()
        if chances is None:
            is_seed = count > 2**32
            return random.Random(share).randrange(count) if is_seed else int(share * count)
        # The rarest lie at the two ends, where a push can reach them.
        order = _rarest_outside(np.asarray(chances))
        ends = np.take(chances, order).cumsum()
        return int(order[min(ends.searchsorted(share * ends[-1], "right"), count - 1)])

    def refuse(self, reason: str) -> NoReturn:
        raise NoModelError(f"It {reason}.")

    def stand_ins(self) -> dict[type, Any]:
        """For each kind of generator, the one that takes its place."""
        plain, bits = _Random(self), self.chance.bit_generator
        return {
            np.random.Generator: _Generator(self, self.chance),
            np.random.RandomState: _RandomState(self, np.random.RandomState(bits)),
            random.Random: plain,
            random.SystemRandom: plain,
        }


def _rarest_outside(chances: Any) -> Any:
    peak, steps = chances.argmax(), np.diff(chances)
    has_one_peak = (steps[:peak] >= 0).all() and (steps[peak:] <= 0).all()
    return np.arange(len(chances)) if has_one_peak else chances.argsort(kind="stable")


class _Laws:
    """``ordinary`` checks the arguments of a draw, and shows the shape and type of its result."""

    def __init__(self, source: Luck, ordinary: Any) -> None:
        kind = np.random.Generator if isinstance(self, np.random.Generator) else type(ordinary)
        kind.__init__(self, source.chance.bit_generator)
        self.source, self.ordinary = source, ordinary

    def dirichlet(self, alpha: Any, size: Any = None) -> Any:
        usual = self.ordinary.dirichlet(alpha, size)
        parts = self.standard_gamma(alpha, usual.shape)  # type: ignore[attr-defined]
        total = parts.sum(axis=-1, keepdims=True)
        return parts / total if total.all() else usual

    def vonmises(self, mu: Any, kappa: Any, size: Any = None) -> Any:
        angles = stand_ins.each(_Random(self.source).vonmisesvariate, (mu, kappa), size, None)
        return (angles + math.pi) % math.tau - math.pi

    def multivariate_hypergeometric(
        self, colors: Any, nsample: int, size: Any = None, **_: Any
    ) -> Any:
        drawn = self.ordinary.multivariate_hypergeometric(colors, nsample, size)
        left = np.full(drawn.shape[:-1], nsample)
        for at, count in enumerate(colors):
            drawn[..., at] = self.hypergeometric(count, sum(colors[at + 1 :]), left)  # type: ignore[attr-defined]
            left = left - drawn[..., at]
        return drawn


def _by_law(name: str, law: Callable[..., Any]) -> Callable[..., Any]:
    names = [*inspect.signature(getattr(law, "pyfunc", law)).parameters][1:]

    def draw(self: Any, /, *arguments: Any, **options: Any) -> Any:
        usual, share = getattr(self.ordinary, name)(*arguments, **options), self.source.uniform
        named = {key: options[key] for key in names if key in options} if options else options
        if not isinstance(usual, np.ndarray):
            drawn = law(share(), *arguments[: len(names)], **named)
            return type(usual)(drawn) if drawn == drawn else usual
        if not 0 < usual.size <= _LARGEST:
            return usual
        shares = np.array([share() for _ in range(usual.size)]).reshape(usual.shape)
        if name == "random" and usual.dtype == np.float32:
            shares = shares.clip(max=1 - 2**-24)
        drawn = law(shares, *arguments[: len(names)], **named)
        np.copyto(usual, drawn, "unsafe", drawn == drawn)  # Scipy has no answer in some limits.
        return usual

    return draw


def _unheld(name: str) -> Callable[..., Any]:
    def draw(self: Any, /, *arguments: Any, **options: Any) -> Any:
        return getattr(self.ordinary, name)(*arguments, **options)

    return draw


def _if_small(name: str, held: Callable[..., Any]) -> Callable[..., Any]:
    def draw(self: Any, /, *arguments: Any, **options: Any) -> Any:
        if name == "shuffle":
            size = len(arguments[0] if arguments else options["x"])
        else:
            size = np.size(getattr(self.ordinary, name)(*arguments, **options))
        return (_unheld(name) if size > _LARGEST else held)(self, *arguments, **options)

    return draw


class _Generator(_Laws, stand_ins.StandInGenerator):  # type: ignore[misc]
    multivariate_normal = np.random.Generator.multivariate_normal
    bit_generator = property(lambda self: self.ordinary.bit_generator)


class _RandomState(_Laws, stand_ins.StandInRandomState):  # type: ignore[misc]
    multivariate_normal = np.random.RandomState.multivariate_normal
    random_integers = np.random.RandomState.random_integers


for _kind, _real in ((_Generator, np.random.Generator), (_RandomState, np.random.RandomState)):
    for _name in (name for name in dir(_real) if name[0] != "_" and name not in vars(_kind)):
        if _name in LAWS:
            setattr(_kind, _name, _by_law(_name, LAWS[_name]))
        elif _name in ("choice", "integers", "permutation", "randint", "shuffle"):
            setattr(_kind, _name, _if_small(_name, getattr(_kind, _name)))
        elif _name not in (*vars(_Laws), "multinomial", "seed", "set_state"):
            setattr(_kind, _name, _unheld(_name))


class _Random(stand_ins.StandInRandom):
    """Its other laws are inverse functions already, or are built on these."""

    def gauss(self, mu: float = 0.0, sigma: float = 1.0) -> float:
        return mu + sigma * float(ndtri(self.random()))

    normalvariate = gauss

    def gammavariate(self, alpha: float, beta: float) -> float:
        return float(LAWS["gamma"](self.random(), alpha, beta))

    def choices(
        self, population: Any, weights: Any = None, *, cum_weights: Any = None, k: int = 1
    ) -> Any:
        if cum_weights is None and weights is None:
            return super().choices(population, k=k)
        chances = [*weights] if cum_weights is None else np.diff([0, *cum_weights]).tolist()
        return [population[self.source.choose(len(population), chances)] for _ in range(k)]
