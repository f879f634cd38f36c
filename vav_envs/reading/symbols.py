"""Values that stand for many numbers at once, and report any use that tells those apart."""

from __future__ import annotations

import math
import operator
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import lru_cache, partialmethod
from itertools import pairwise
from typing import Any, NoReturn

import numpy as np

from vav_envs.control.pickling import Placeholder
from vav_envs.control.stand_ins import Source

NUMBERS = (int, float, np.integer, np.floating)
LOGS = (list, deque, set)

_SLIVER = 1e-13
"""A cumulative sum misses 1 by rounding, and what it leaves is no outcome."""
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor")
_MIRRORED = dict(zip(_COMPARISONS, ("gt", "ge", "lt", "le", "eq", "ne"), strict=True))
_UFUNCS = {
    **{"less": "lt", "less_equal": "le", "greater": "gt", "greater_equal": "ge", "equal": "eq"},
    **{"not_equal": "ne", "add": "add", "subtract": "sub", "multiply": "mul", "divide": "truediv"},
    **{"floor": "floor", "ceil": "ceil", "trunc": "trunc", "rint": "round"},
}
"""The operator for each of numpy's functions that a draw can pass through."""
_USES = (
    "bool int float complex index hash len iter reversed contains getitem setitem delitem call str "
    "repr format round floor ceil trunc neg pos abs invert divmod rdivmod copy deepcopy reduce_ex"
)


class Symbol(Placeholder):
    """Whatever a subclass does not define is a use of the very value."""

    __slots__ = ()
    __array_ufunc__ = None  # So numpy leaves its operators to ours.

    def _use(self, *arguments: Any, **options: Any) -> NoReturn:
        raise NotImplementedError

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        self._use()


def _define(cls: type, names: Any, method: Callable[..., Any]) -> None:
    for name in names:
        setattr(cls, f"__{name}__", method)


_BOTH_WAYS = [side + name for name in _ARITHMETIC for side in ("", "r")]
_define(Symbol, [*_USES.split(), *_COMPARISONS, *_BOTH_WAYS], lambda self, *_, **__: self._use())


class Uniform(Symbol):
    """``shift + scale * u``, for a draw ``u`` that is only known to lie in ``span``.

    A comparison or a rounding splits the span, and the source chooses a part.
    """

    __slots__ = ("scale", "shift", "source", "span")

    def __init__(
        self, source: Source, span: list[float], scale: float = 1.0, shift: float = 0.0
    ) -> None:
        self.source, self.span, self.scale, self.shift = source, span, scale, shift

    def _use(self, *arguments: Any, **options: Any) -> NoReturn:
        self.source.refuse("is random: it draws a real number, and uses it as such")

    def content(self) -> Any:
        return self.span, self.scale, self.shift

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        """As an object, numpy compares it by our operators, for example in ``searchsorted``."""
        if dtype not in (None, object):
            self._use()
        array = np.empty((), object)
        np.put(array, 0, np.fromiter([self], object))
        return array

    def _settle(self, thresholds: Any) -> float:
        """A value that lies on the same side of each threshold as the draw."""
        low, high = self.span
        packed = np.asarray(thresholds, dtype=np.float64).tobytes()
        edges, chances = _parts(packed, self.scale, self.shift, low, high)
        if len(chances) > 1:
            part = self.source.choose(len(chances), chances)
            low, high = self.span[:] = edges[part : part + 2]
        return self.shift + self.scale * (low + high) / 2

    def _compare(self, how: Callable[[Any, Any], Any], other: Any) -> Any:
        if type(other) is Uniform and other.span is self.span and other.scale == self.scale:
            return how(self.shift, other.shift)
        if isinstance(other, Symbol):
            other._use()
        if isinstance(other, np.ndarray):
            return how(self._settle(other), other.astype(float, copy=False))
        if not isinstance(other, NUMBERS):
            self._use()
        return how(self._settle([float(other)]), float(other))

    def _rounded(self, how: Callable[[float], int], offset: float = 0.0) -> int:
        first, last = sorted(self.shift + self.scale * edge + offset for edge in self.span)
        if how is not math.trunc or first >= 0:
            count = int(last - first)
            if first.is_integer() and last.is_integer() and count:  # Alike, however many.
                width = (self.span[1] - self.span[0]) / count
                low = self.span[0] + width * self.source.choose(count)
                self.span[:] = low, low + width
                return how(self._settle([]))
        if last - first > 100_000:
            self._use()
        return how(self._settle([k - offset for k in range(math.ceil(first), math.ceil(last))]))

    def _mapped(self, times: Any, plus: Any) -> Any:
        for given in (times, plus):
            if not isinstance(given, NUMBERS):
                (given if isinstance(given, Symbol) else self)._use()
        scale, shift = self.scale * float(times), self.shift * float(times) + float(plus)
        return Uniform(self.source, self.span, scale, shift) if scale else shift

    def __add__(self, other: Any) -> Any:
        return self._mapped(1, other)

    def __sub__(self, other: Any) -> Any:
        return self._mapped(1, -other)

    def __rsub__(self, other: Any) -> Any:
        return self._mapped(-1, other)

    def __mul__(self, other: Any) -> Any:
        return self._mapped(other, 0)

    def __truediv__(self, other: Any) -> Any:
        return self._mapped(1 / other, 0)

    def __neg__(self) -> Any:
        return self._mapped(-1, 0)

    def __floordiv__(self, other: Any) -> float:
        return float(math.floor(self / other))

    def __round__(self, digits: int | None = None) -> Any:
        if digits is None:
            return self._rounded(round, 0.5)
        return round(self * 10**digits) / 10**digits

    def round(self, decimals: int = 0, out: Any = None) -> Any:
        """``np.round`` asks for this, and in an array for ``rint``."""
        return np.float64(round(self, decimals))

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:  # type: ignore[override]
        name = _UFUNCS.get(ufunc.__name__)
        if name is None or method != "__call__" or options:
            self._use()
        if len(inputs) == 1:
            return np.float64(getattr(self, f"__{name}__")())
        if inputs[0] is self:
            return getattr(self, f"__{name}__")(inputs[1])
        # Numpy makes an array of its number before it compares.
        other = np.asarray(inputs[0])[()]
        return getattr(self, f"__{_MIRRORED.get(name, 'r' + name)}__")(other)

    rint = round

    __radd__, __rmul__ = __add__, __mul__
    __int__ = __trunc__ = partialmethod(_rounded, math.trunc)
    __floor__ = partialmethod(_rounded, math.floor)
    __ceil__ = partialmethod(_rounded, math.ceil)


@lru_cache(maxsize=64)
def _parts(
    thresholds: bytes, scale: float, shift: float, low: float, high: float
) -> tuple[list[float], list[float]]:
    """The edges at which a span is split, and the chance of each part."""
    edges = [low]
    cuts = [(value - shift) / scale for value in np.frombuffer(thresholds).tolist()]
    for cut in sorted(cut for cut in cuts if low < cut < high):
        if cut - edges[-1] > _SLIVER * cut and high - cut > _SLIVER * high:
            edges.append(cut)
    edges.append(high)
    return edges, [(right - left) / (high - low) for left, right in pairwise(edges)]


class Unread(Symbol):
    """An attribute that is taken not to matter: it can be added to, but not looked at."""

    __slots__ = ("attribute", "needed")

    def __init__(self, attribute: Hashable, needed: Callable[[Any, bool], NoReturn]) -> None:
        self.attribute, self.needed = attribute, needed

    def _use(self, *arguments: Any, **options: Any) -> NoReturn:
        self.needed(self.attribute, False)

    def content(self) -> Any:
        return self.attribute

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        self._use()  # Only ``isinstance`` asks.


class UnreadLog(Unread):
    __slots__ = ()

    def append(self, item: Any) -> None:
        """Nothing will look at it."""

    def extend(self, items: Any) -> None:
        list(items)  # Making them may have effects.

    def add(self, item: Any) -> None:
        hash(item)  # It may raise, as the set would.

    def clear(self) -> None:
        """Nothing will look at it."""


class UnreadCounts(Unread):
    """An array of this shape, such as a count of visits."""

    __slots__ = ("form",)

    def __init__(self, unread: Unread, form: tuple[int, ...]) -> None:
        super().__init__(unread.attribute, unread.needed)
        self.form = form

    def __getitem__(self, index: Any) -> Any:
        if np.ndim(np.broadcast_to(0, self.form)[index]):
            self._use()
        return UnreadNumber(self.attribute, self.needed)

    def __setitem__(self, index: Any, value: Any) -> None:
        np.broadcast_to(0, self.form)[index]  # It may raise, as the array would.

    def __iadd__(self, other: Any) -> Any:
        return self

    def fill(self, value: Any) -> None:
        """Nothing will look at it."""


class UnreadNumber(Unread):
    __slots__ = ()

    def _combined(self, other: Any) -> Any:
        if type(other) is np.ndarray:
            self._use()
        return UnreadNumber(self.attribute, self.needed)

    def _compare(self, how: Callable[[Any, Any], Any], other: Any) -> Any:
        self.needed(self.attribute, True)


# Dividing by it could raise, which the env might catch.
_define(
    UnreadNumber, ("add", "radd", "sub", "rsub", "mul", "rmul", "truediv"), UnreadNumber._combined
)


@dataclass
class Moment:
    """The steps taken so far, and the first later count at which a clock would answer otherwise."""

    now: int = 0
    until: float = math.inf


class Clock(UnreadNumber):
    """A whole number that moves by ``pace`` at each step. It may be shifted and compared."""

    __slots__ = ("moment", "pace", "value")

    def __init__(self, unread: Unread, moment: Moment, value: Any, pace: int) -> None:
        super().__init__(unread.attribute, unread.needed)
        self.moment, self.value, self.pace = moment, value, pace

    def content(self) -> Any:
        return self.attribute, self.value, self.pace

    def _compare(self, how: Callable[[Any, Any], Any], other: Any) -> Any:
        if other is None:
            return how(self.value, other)
        if not issubclass(type(other), NUMBERS):
            self._use()
        answer, meets = how(self.value, other), (other - self.value) / self.pace
        if 0 <= meets < math.inf:
            for later in (math.floor(meets), math.floor(meets) + 1):
                if how(self.value + later * self.pace, other) != answer:
                    self.moment.until = min(self.moment.until, self.moment.now + later)
        return answer

    def __add__(self, other: Any) -> Any:
        if not issubclass(type(other), NUMBERS) or other % 1:
            return self._combined(other)
        return Clock(self, self.moment, self.value + other, self.pace)

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return Clock(self, self.moment, -self.value, -self.pace) + other

    __radd__ = __add__


def is_number(kind: type) -> bool:
    # The env can tell a flag or a member of an enum by ``is``, which no symbol would notice.
    return kind in (int, float, UnreadNumber, Clock, Uniform) or issubclass(kind, NUMBERS[2:])


def _comparing(how: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda self, other: self._compare(how, other)


for _name in _COMPARISONS:
    for _kind in (Uniform, UnreadNumber):
        _define(_kind, [_name], _comparing(getattr(operator, _name)))
