"""The worlds of ``vary``: one env, with each of some parameters anywhere between two values."""

import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np

from vav_envs.advice import option
from vav_envs.errors import InputError
from vav_envs.layers import env_name
from vav_eval.across.sources import Drawn, Site
from vav_eval.across.variation import Values, Variation

_MOST_PARAMETERS, _CORNERS = 16, 16
_NEAR = 0.1


@dataclass(frozen=True)
class Parameter:
    name: str
    low: float
    high: float
    default: float
    """The env's own, or the middle where it has none."""
    whole: bool = False

    @property
    def width(self) -> float:
        return self.high - self.low

    def rounded(self, value: float) -> float:
        """Within its ends, and short enough to type."""
        digits = None if self.whole else 4 - math.floor(math.log10(self.width))
        return min(max(round(float(value), digits) + 0, self.low), self.high)

    def drawn(self, rng: np.random.Generator) -> float:
        return self.rounded(rng.uniform(self.low - self.whole / 2, self.high + self.whole / 2))


class Box(Drawn):
    def __init__(self, given: Any, vary: Any, seed: int) -> None:
        ends = _checked(vary)
        self.variation = Variation(given, {name: _middle(*pair) for name, pair in ends.items()})
        self.parameters = tuple(
            _parameter(name, *ends[name], default)
            for name, default in self.variation.defaults.items()
        )
        self.defaults = {each.name: each.default for each in self.parameters}
        self.name, self.env = env_name(self.variation.env), None
        self.at_random: tuple[float, ...] = ()
        """Some scores of random play, once the survey has begun."""
        self._seed, self._chosen = seed, dict[str, Site]()

    def site(self, seed: int) -> Site:
        rng = np.random.default_rng(seed)
        return self._site({each.name: each.drawn(rng) for each in self.parameters}, seed)

    def at(self, values: Values) -> Site:
        """The others are at their defaults. The same values give the same site."""
        values = {**self.defaults, **values}
        if (key := spelled(values)) not in self._chosen:
            self._chosen[key] = self._site(values, zlib.crc32(f"{self._seed} {key}".encode()) // 2)
        return self._chosen[key]

    def near(self, site: Site, rng: np.random.Generator) -> Site:
        moved = {
            each.name: each.rounded(rng.normal(site.values[each.name], _NEAR * each.width))
            for each in self.parameters
        }
        return self._site(moved, int(rng.integers(2**31)))

    def corners(self) -> list[Site]:
        """All of them, or some where they are many."""
        count = 2 ** len(self.parameters)
        numbers = np.random.default_rng(self._seed).choice(count, min(count, _CORNERS), False)
        return [
            self.at({p.name: (p.low, p.high)[n >> i & 1] for i, p in enumerate(self.parameters)})
            for n in sorted(numbers.tolist())
        ]

    def holds(self, values: Values) -> bool:
        return all(each.low <= values[each.name] <= each.high for each in self.parameters)

    def distance(self, values: Values) -> float:
        """From the defaults, in widths."""
        return math.hypot(*((values[p.name] - p.default) / p.width for p in self.parameters))

    def _site(self, values: Values, seed: int) -> Site:
        name = f"{self.name} with {spelled(values)}"
        return Site(name, seed, partial(self.variation.make, values), values=values)


def spelled(values: Values) -> str:
    return ", ".join(f"{name}={value:.12g}" for name, value in values.items())


def _checked(vary: Any) -> dict[str, tuple[Any, Any]]:
    if not (isinstance(vary, Mapping) and 0 < len(vary) <= _MOST_PARAMETERS):
        raise InputError(
            f"{option('vary')} must be a dict of 1 to {_MOST_PARAMETERS} names, each with its "
            f"lowest and highest value, as in {{'gravity': (-11, -4)}}, but got {vary!r}."
        )
    for name, ends in vary.items():
        pair = list(ends) if isinstance(ends, tuple | list | np.ndarray) else []
        are_numbers = all(isinstance(end, Real) and not isinstance(end, bool) for end in pair)
        is_pair = isinstance(name, str) and len(pair) == 2 and are_numbers
        if not (is_pair and 0 < pair[1] - pair[0] < math.inf):
            raise InputError(
                f"To vary {name}, give two finite numbers, the lower and then the higher, but got "
                f"{ends!r}."
            )
    return {name: (low, high) for name, (low, high) in vary.items()}


def _middle(low: Any, high: Any) -> float:
    is_whole = isinstance(low, Integral) and isinstance(high, Integral)
    return int(low + high) // 2 if is_whole else float(low + high) / 2


def _parameter(name: str, low: Any, high: Any, default: Any) -> Parameter:
    default = _middle(low, high) if default is None else default
    is_delay = name == "action_delay" and type(default) is int
    if is_delay and (low % 1 or high % 1):
        raise InputError(f"action_delay counts steps: give whole numbers, not {low} and {high}.")
    whole = is_delay or all(isinstance(each, Integral) for each in (low, high, default))
    kind = int if whole else float
    return Parameter(name, kind(low), kind(high), kind(default), whole)
