"""Running one ``reset`` or ``step`` once for each way in which its draws can fall."""

import random
import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NoReturn, TypeVar

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from vav_envs.errors import NoModelError
from vav_envs.reading.loops import Loops, Variables
from vav_envs.reading.symbols import Uniform

_Result = TypeVar("_Result")
_Script = tuple[int, ...]

_MAX_DRAWS = 1_000
_REPEATS = 25
_MAX_SAMPLED_DRAWS = 100_000
_NEGLIGIBLE = 1e-30
"""An endless run of draws is left once it is this unlikely,"""
_MAX_LOST = 1e-14
"""as long as all that is left is below rounding."""
_ENDLESS = "It is random, and goes on drawing in a loop whose end cannot be worked out."


class TooManyWays(NoModelError):
    """Each draw can be followed, but not all the ways in which they fall together."""


class Stop(BaseException):
    """Leaves the env's code, past its own ``except Exception``."""


class Branches:
    """A source of choices that makes each in turn.

    A ``while`` loop that comes back to its first draw, with the same variables as at another of
    its turns, is a retry. Such points are the nodes of a Markov chain, which is solved exactly.
    """

    def __init__(self) -> None:
        self.describe: Callable[[Any, bool], Hashable | None] = lambda variables, whole: None
        """Some variables, with the env's state if ``whole``. None if they cannot be compared."""
        self.runs = 0
        self.takes_seeds = False
        """The env has been given a seed, and may pass it on."""
        self.failure: BaseException | None = None
        """Why the run was stopped. It is kept here, since the env may swallow an exception."""
        self.loops = Loops(Branches._run.__code__, lambda inner: self.describe(inner, False))
        self._limit = 0
        self._pending: list[tuple[_Script, int, float, float]] | None = None
        """The runs to come, each as a script with the three values below. None in a single run."""
        self._node, self._chance, self._overall = 0, 1.0, 1.0
        """The latest turn of a loop, and the chance of the choices since then and of them all."""
        self._dice: random.Random | None = None
        self._real = self._running = False
        self._begin(None, 0)

    @property
    def chance(self) -> float:
        """Of the choices in the latest replay."""
        return self._overall

    def every(self, run: Callable[[], _Result], limit: int) -> list[tuple[float, _Result, _Script]]:
        """Each result, with its chance and its choices."""
        self._limit = self.runs + limit
        self._begin([((), 0, 1.0, 1.0)], limit)
        leaves: list[tuple[int, float, _Result, _Script]] = []
        while self._pending:
            script, self._node, self._chance, self._overall = self._pending.pop()
            for result in self._run(run, script):
                leaves.append((self._node, self._chance, result, tuple(self._made)))
        if not (self._edges or self._lost):
            return [leaf[1:] for leaf in leaves]
        visits = self._visits(leaves)
        self._confirm_retries(run, leaves)
        return [(visits[node] * chance, result, made) for node, chance, result, made in leaves]

    def replay(self, run: Callable[[], _Result], script: _Script) -> list[_Result]:
        """The result of just these choices, or nothing if they do not fit."""
        self._pending, self._overall = None, 1.0
        results = self._run(run, script)
        return results if len(self._made) == len(script) else []

    def sample(self, run: Callable[[], _Result], seed: int, *, real: bool = False) -> list[_Result]:
        """The result of random choices. With ``real``, a real number may be used in any way."""
        self._pending, self._overall = None, 1.0
        self._dice, self._real = random.Random(seed), real
        try:
            return self._run(run, ())
        finally:
            self._dice, self._real = None, False

    def refuse_if_vast(self, run: Callable[[], Any], limit: int) -> None:
        """Where the usual result is very unlikely there are many, and no need to count them."""
        for seed in range(3):
            self.sample(run, seed)
            if self._overall * limit > 0.01:
                return
        raise too_many(limit)

    def uniform(self) -> Any:
        self.loops.drew = True
        return self._dice.random() if self._dice and self._real else Uniform(self, [0.0, 1.0])

    def refuse(self, reason: str) -> NoReturn:
        self.fail(NoModelError(f"It {reason}."))

    def fail(self, failure: BaseException) -> NoReturn:
        if not self._running:
            raise failure
        self.failure = self.failure or failure
        raise Stop

    def choose(self, count: int, chances: Sequence[float] | None = None) -> int:
        if count < 2:
            return range(count)[0]
        if self._dice:
            return self._roll(self._dice, count, chances)
        made = self._made
        turn = None if self._pending is None else self.loops.turn(made)
        if len(made) < len(self._script):
            if self._script[len(made)] >= count:
                self.fail(Stop())
            made.append(self._script[len(made)])
            if self._pending is None:
                self._overall *= 1 / count if chances is None else chances[made[-1]]
            return made[-1]
        if self._pending is None:
            self.fail(Stop())
        if turn is not None:
            self._note_turn(*turn)
        if len(made) > _MAX_DRAWS:
            self.fail(TooManyWays(_ENDLESS))
        if self._overall < _NEGLIGIBLE:
            self._lost.append((self._node, self._chance))
            self.fail(Stop())
        if self.runs + len(self._pending) + count - 1 > self._limit:
            self.fail(too_many(self._ways))
        for option in reversed(range(count)):
            share = 1 / count if chances is None else chances[option]
            self._pending.append(
                ((*made, option), self._node, self._chance * share, self._overall * share)
            )
        _, _, self._chance, self._overall = self._pending.pop()
        made.append(0)
        return 0

    def _roll(self, dice: random.Random, count: int, chances: Sequence[float] | None) -> int:
        if len(self._made) > _MAX_SAMPLED_DRAWS:
            self.fail(NoModelError(_ENDLESS))
        option = dice.choices(range(count), chances)[0] if chances else dice.randrange(count)
        self._made.append(option)
        if not (self._real or self.loops.is_in_one()):  # Retries would add no results.
            self._overall *= chances[option] if chances else 1 / count
        return option

    def _begin(self, pending: list[tuple[_Script, int, float, float]] | None, ways: int) -> None:
        self._pending, self._ways = pending, ways
        self._nodes: dict[Hashable, tuple[int, _Script]] = {}
        self._edges: list[tuple[int, int, float]] = []
        self._retries: list[tuple[_Script, _Script]] = []
        self._lost: list[tuple[int, float]] = []

    def _run(self, run: Callable[[], _Result], script: _Script) -> list[_Result]:
        self.runs += 1
        self._script, self.failure = script, None
        self._made: list[int] = []
        self.loops.begin_run()
        try:
            self._running = True
            result = run()
        except (Stop, Exception):
            if self.failure is None:
                raise
        finally:
            self._running = False
        failure: BaseException | None = self.failure
        if failure is None:
            return [result]
        if isinstance(failure, Stop):
            return []
        raise failure

    def _note_turn(self, loop: Hashable, own: Variables) -> None:
        if (variables := self.describe(own, True)) is None:
            return
        made = tuple(self._made)
        node, first = self._nodes.setdefault((loop, variables), (len(self._nodes) + 1, made))
        self._edges.append((node, self._node, self._chance))
        if first != made:
            self._retries.append((made, first))
            self.fail(Stop())
        self._node, self._chance = node, 1.0

    def _visits(self, leaves: list[Any]) -> list[float]:
        """How often each node is passed, on average."""
        size = len(self._nodes) + 1
        visits = np.eye(1, size)[0]
        if not self._retries:
            for node, parent, chance in self._edges:
                visits[node] = visits[parent] * chance
        elif leaves:
            after, before, chances = zip(*self._edges, strict=True)
            moves = sparse.csc_array((chances, (after, before)), shape=(size, size))
            with warnings.catch_warnings(action="ignore"):  # It is singular if a loop never ends.
                visits = spsolve(sparse.identity(size, format="csc") - moves, visits)
        lost = sum(visits[node] * chance for node, chance in self._lost)
        found = sum(visits[node] * chance for node, chance, *_ in leaves)
        if not (lost < _MAX_LOST and abs(found - 1) < 1e-9):
            raise TooManyWays(_ENDLESS)
        return list(visits.tolist())

    def _confirm_retries(self, run: Callable[[], Any], leaves: list[Any]) -> None:
        """A frame does not show how far a ``for`` has got, but the results do: a true retry can be
        made any number of times, and changes nothing."""
        exits: dict[_Script, list[tuple[Any, _Script]]] = {first: [] for _, first in self._retries}
        lengths = set(map(len, exits))
        for *_, result, made in leaves:
            for length in lengths:
                if (found := exits.get(made[:length])) is not None:
                    found[1:] = [(result, made[length:])]  # The first and the last.
        for made, first in self._retries:
            turn = made[len(first) :] if made[: len(first)] == first else ()
            for times, (result, rest) in zip((_REPEATS, 0), exits[first], strict=False):
                if self.replay(run, made + times * turn + rest) != [result]:
                    raise TooManyWays(_ENDLESS)


def too_many(ways: int) -> TooManyWays:
    return TooManyWays(
        f"It is random, and the draws of one call can fall in more than {ways:,} ways, which is "
        "the limit for exploring."
    )
