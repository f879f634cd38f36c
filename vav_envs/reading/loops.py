"""Telling when a draw begins another turn of a ``while`` loop.

Only this file reads frames and opcodes, which differ between versions of Python.
"""

import dis
import sys
from collections.abc import Callable, Hashable
from types import CodeType, FrameType
from typing import Any, NamedTuple

from vav_envs.control import stand_ins, takeover
from vav_envs.reading import symbols

Variables = list[tuple[str, Any]]

_OURS = {module.__name__ for module in (stand_ins, symbols, takeover)}
_STORES = ("STORE_FAST", "STORE_FAST_STORE_FAST")
_LEAVES = ("RETURN", "RAISE", "RERAISE", "YIELD")


class _Site(NamedTuple):
    code: CodeType
    loop: int | None
    """Where the innermost loop round the point starts, if that is a ``while`` loop."""
    dead: frozenset[str]
    """Variables that are sure to be set again before they are read."""


class Loops:
    """Of the env's code: the frames between ``root``, which runs it, and a source's ``choose``."""

    def __init__(self, root: CodeType, describe: Callable[[Any], Hashable | None]) -> None:
        self._root, self._describe = root, describe
        self._sites: dict[tuple[int, int], _Site] = {}
        self.begin_run()

    def begin_run(self) -> None:
        self.drew = False
        """A real number was drawn since the last choice."""
        self._call: FrameType | None = None
        self._firsts: dict[tuple[FrameType, int], tuple[Any, Any, tuple[int, ...]]] = {}

    def is_in_one(self) -> bool:
        frame: Any = sys._getframe(1)
        while frame.f_code is not self._root and self._site(frame).loop is None:
            frame = frame.f_back
        return frame.f_code is not self._root

    def turn(self, made: list[int]) -> tuple[Hashable, Variables] | None:
        """For the first draw of a turn: which loop it is, and the variables that it can read.

        ``choose`` must call this itself, with the choices that it has ``made`` in this run.
        """
        frame: Any = sys._getframe(2)
        # Numpy compares an array of draws one by one, and only the first can begin a turn.
        is_new = self.drew or frame.f_globals["__name__"] != symbols.__name__
        call, self.drew = None, False
        while frame.f_globals.get("__name__") in _OURS:
            call, frame = frame, frame.f_back
        if call is self._call or not is_new:  # One call may make many choices.
            return None
        self._call = call
        inner: list[FrameType] = []
        while frame.f_code is not self._root:
            if (loop := self._site(frame).loop) is not None:
                site = frame.f_lasti, [(each.f_code, each.f_lasti) for each in inner]
                first = self._firsts.get((frame, loop))
                if first and first[0] != site:
                    return None
                variables = self._describe([*map(self._variables, inner)]) if inner else b""
                if first is None:
                    first = self._firsts[frame, loop] = site, variables, tuple(made)
                alike = variables is not None and variables == first[1]
                return ((loop, *first[2]), self._variables(frame)) if alike else None
            inner.append(frame)
            frame = frame.f_back
        return None

    def _site(self, frame: FrameType) -> _Site:
        key = id(frame.f_code), frame.f_lasti  # Code is slow to hash.
        if key not in self._sites:
            self._sites[key] = _site_of(frame.f_code, frame.f_lasti)
        return self._sites[key]

    def _variables(self, frame: FrameType) -> Variables:
        dead = self._site(frame).dead
        return sorted(item for item in frame.f_locals.items() if item[0] not in dead)


def _site_of(code: CodeType, offset: int) -> _Site:
    steps = list(dis.get_instructions(code))
    # A handler of exceptions could read any variable.
    dead = frozenset() if code.co_exceptiontable else _dead([s for s in steps if s.offset > offset])
    return _Site(code, _while_loop(steps, offset), dead)


def _while_loop(steps: list[dis.Instruction], offset: int) -> int | None:
    starts = [s.argval for s in steps if "BACKWARD" in s.opname and s.argval <= offset <= s.offset]
    if not starts:
        return None
    head = next(s for s in steps if s.offset >= max(starts) and s.opname != "EXTENDED_ARG")
    return None if head.opname == "FOR_ITER" else int(max(starts))


def _dead(following: list[dis.Instruction]) -> frozenset[str]:
    dead: set[str] = set()
    live: set[str] = set()
    for step in following:
        if step.opcode in dis.hasjrel or step.opname.startswith(_LEAVES):
            break
        if "FAST" in step.opname:
            names = set(step.argval) if isinstance(step.argval, tuple) else {step.argval}
            if step.opname in _STORES:
                dead |= names - live
            else:
                live |= names
    return frozenset(dead)
