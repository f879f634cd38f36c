"""Running one ``reset`` or ``step`` once for each way in which its draws can fall."""

import dis
import sys
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any, NoReturn, TypeVar

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from vav_envs.errors import NoModelError
from vav_envs.reading.symbols import Uniform

_Result = TypeVar("_Result")
_Script = tuple[int, ...]

_MAX_DRAWS = 1_000
_NEGLIGIBLE = 1e-30
"""An endless run of draws is left once it is this unlikely,"""
_MAX_LOST = 1e-14
"""as long as all that is left is below rounding."""
_ENDLESS = "It is random, and goes on drawing in a loop whose end cannot be worked out."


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
        self.failure: BaseException | None = None
        """Why the run was stopped. It is kept here, since the env may swallow an exception."""
        self._limit = 0
        self._begin(None, 0)

    def every(self, run: Callable[[], _Result], limit: int) -> list[tuple[float, _Result, _Script]]:
        """Each result, with its chance and its choices."""
        self._limit = self.runs + limit
        self._begin([((), 0, 1.0, 1.0)], limit)
        leaves = []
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
        self._pending = None
        results = self._run(run, script)
        return results if len(self._made) == len(script) else []

    def uniform(self) -> Uniform:
        return Uniform(self, [0.0, 1.0])

    def refuse(self, reason: str) -> NoReturn:
        self.fail(NoModelError(f"It {reason}."))

    def fail(self, failure: BaseException) -> NoReturn:
        self.failure = self.failure or failure
        raise Stop

    def choose(self, count: int, chances: Sequence[float] | None = None) -> int:
        if count < 2:
            return range(count)[0]
        made = self._made
        turn = None if self._pending is None else self._turn(sys._getframe(1))
        if len(made) < len(self._script):
            if self._script[len(made)] >= count:
                self.fail(Stop())
            made.append(self._script[len(made)])
            return made[-1]
        if self._pending is None:
            self.fail(Stop())
        if turn is not None:
            self._note_turn(*turn)
        if len(made) > _MAX_DRAWS:
            self.fail(NoModelError(_ENDLESS))
        if self._overall < _NEGLIGIBLE:
            self._lost.append((self._node, self._chance))
            self.fail(Stop())
        if self.runs + len(self._pending) + count - 1 > self._limit:
            self.refuse(f"is random: one call's draws can fall in more than {self._ways:,} ways")
        for option in reversed(range(count)):
            share = 1 / count if chances is None else chances[option]
            self._pending.append(
                ((*made, option), self._node, self._chance * share, self._overall * share)
            )
        _, _, self._chance, self._overall = self._pending.pop()
        made.append(0)
        return 0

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
        self._loops: dict[tuple[FrameType, int], tuple[Any, Any, _Script]] = {}
        try:
            result = run()
        except (Stop, Exception):
            if self.failure is None:
                raise
        failure: BaseException | None = self.failure
        if failure is None:
            return [result]
        if isinstance(failure, Stop):
            return []
        raise failure

    def _turn(self, frame: Any) -> tuple[_Script, FrameType] | None:
        """If this is a loop's first draw again: the choices before the loop, and its frame."""
        inner = []
        while frame.f_code is not _RUN:
            if (loop := _while_loop(frame.f_code, frame.f_lasti)) is not None:
                site = frame.f_lasti, [(each.f_code, each.f_lasti) for each in inner]
                first = self._loops.get((frame, loop))
                if first and first[0] != site:
                    return None
                variables = self.describe([each.f_locals for each in inner], False)
                if first is None:
                    self._loops[frame, loop] = site, variables, tuple(self._made)
                elif variables is not None and variables == first[1]:
                    return (loop, *first[2]), frame
                return None
            inner.append(frame)
            frame = frame.f_back
        return None

    def _note_turn(self, loop: _Script, frame: FrameType) -> None:
        if (variables := self.describe(dict(frame.f_locals), True)) is None:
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
        if self._edges and leaves:
            after, before, chances = zip(*self._edges, strict=True)
            moves = sparse.csc_array((chances, (after, before)), shape=(size, size))
            visits = spsolve(sparse.identity(size, format="csc") - moves, visits)
        lost = sum(visits[node] * chance for node, chance in self._lost)
        found = sum(visits[node] * chance for node, chance, *_ in leaves)
        if not (lost < _MAX_LOST and abs(found - 1) < 1e-9):
            raise NoModelError(_ENDLESS)
        return list(visits.tolist())

    def _confirm_retries(self, run: Callable[[], Any], leaves: list[Any]) -> None:
        """A frame does not show how far a ``for`` round the loop has got, but the results do."""
        exits = {node: (result, made) for node, _, result, made in leaves}
        numbers = {first: node for node, first in self._nodes.values()}
        for made, first in self._retries:
            if numbers[first] in exits:
                result, script = exits[numbers[first]]
                if self.replay(run, made + script[len(first) :]) != [result]:
                    raise NoModelError(_ENDLESS)


_RUN = Branches._run.__code__


@lru_cache(maxsize=4096)
def _while_loop(code: CodeType, offset: int) -> int | None:
    """Where the innermost loop round an instruction starts, if that is a ``while`` loop."""
    steps = list(dis.get_instructions(code))
    starts = [s.argval for s in steps if "BACKWARD" in s.opname and s.argval <= offset <= s.offset]
    if not starts:
        return None
    head = next(s for s in steps if s.offset >= max(starts) and s.opname != "EXTENDED_ARG")
    return None if head.opname == "FOR_ITER" else int(max(starts))
