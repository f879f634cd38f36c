"""Telling when a draw begins another turn of a ``while`` loop.

Only this file reads frames and opcodes, which differ between versions of Python.
"""

import dis
import sys
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any, NamedTuple

from vav_envs.control import stand_ins, takeover
from vav_envs.reading import symbols

Variables = list[tuple[str, Any]]

_OURS = {module.__name__ for module in (stand_ins, symbols, takeover)}
_LEAVES = {"JUMP_FORWARD", "JUMP_BACKWARD", "RETURN_VALUE", "RETURN_CONST", "RERAISE"}
_MONITORING: Any = getattr(sys, "monitoring", None)
"""From Python 3.12, where a comprehension has no frame to show how far it has got, jumps tell when
a loop has come round."""


class _Site(NamedTuple):
    code: CodeType
    loop: int | None
    """Where the innermost ``while`` loop round the point starts."""
    heads: frozenset[int]
    """Where a jump begins another turn of it, or of one round it."""
    dead: frozenset[str]
    """Variables whose present values are never read."""


class Loops:
    """Of the env's code: the frames between ``root``, which runs it, and a source's ``choose``."""

    def __init__(self, root: CodeType, describe: Callable[[Any], Hashable | None]) -> None:
        self._root, self._describe = root, describe
        self._sites: dict[tuple[int, int], _Site] = {}
        self._tool: int | None = None
        self.begin_run()

    @contextmanager
    def watching_jumps(self) -> Iterator[None]:
        tools = [tool for tool in (4, 3) if _MONITORING and _MONITORING.get_tool(tool) is None]
        if not tools:
            yield
            return
        self._tool = tool = tools[0]
        _MONITORING.use_tool_id(tool, "vav")
        _MONITORING.register_callback(tool, _MONITORING.events.JUMP, self._jumped)
        try:
            yield
        finally:
            for site in self._sites.values():
                _MONITORING.set_local_events(tool, site.code, 0)
            _MONITORING.register_callback(tool, _MONITORING.events.JUMP, None)
            _MONITORING.free_tool_id(tool)

    def begin_run(self) -> None:
        self.drew = False
        """A real number was drawn since the last choice."""
        self._call: FrameType | None = None
        self._jumps: dict[FrameType, set[int]] = {}
        """Where each frame has jumped to since its last turn began."""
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
                first, heads = self._firsts.get((frame, loop)), self._site(frame).heads
                came_round = not _MONITORING or heads & self._jumps.get(frame, set())
                if first and not (first[0] == site and came_round):
                    return None
                self._jumps.pop(frame, None)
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
            site = self._sites[key] = _site_of(frame.f_code, frame.f_lasti)
            if site.heads and self._tool is not None:
                _MONITORING.set_local_events(self._tool, site.code, _MONITORING.events.JUMP)
        return self._sites[key]

    def _jumped(self, code: CodeType, source: int, target: int) -> None:
        if target < source:
            self._jumps.setdefault(sys._getframe(1), set()).add(target)

    def _variables(self, frame: FrameType) -> Variables:
        dead = self._site(frame).dead
        return sorted(item for item in frame.f_locals.items() if item[0] not in dead)


def _site_of(code: CodeType, offset: int) -> _Site:
    listing: Any = dis.Bytecode(code)
    steps = list(listing)
    # A jump back with no interrupt only returns from a handler of exceptions.
    backward = [s for s in steps if "BACKWARD" in s.opname and "NO_INTERRUPT" not in s.opname]
    jumps = [s for s in backward if s.argval <= offset <= s.offset]
    heads = {s.argval: _is_for(steps, s.argval) for s in jumps}
    whiles = [head for head, is_for in heads.items() if not is_for]
    in_for = bool(heads) and heads[max(heads)]
    loop = max(whiles) if whiles and (_MONITORING or not in_for) else None
    if loop is None:
        return _Site(code, None, frozenset(), frozenset())
    live = _live(steps, listing.exception_entries, offset).union(code.co_cellvars)
    return _Site(code, loop, frozenset(whiles), frozenset(code.co_varnames) - live)


def _is_for(steps: list[dis.Instruction], head: int) -> bool:
    names = (s.opname for s in steps if s.offset >= head and s.opname != "EXTENDED_ARG")
    return next(names) == "FOR_ITER"


def _live(steps: list[dis.Instruction], handlers: list[Any], offset: int) -> set[str]:
    """The variables that some way on from the offset reads before it sets them."""
    index = {step.offset: at for at, step in enumerate(steps)}
    live: list[set[str]] = [set() for _ in range(len(steps) + 1)]
    changed = True
    while changed:
        changed = False
        for at, step in reversed(list(enumerate(steps))):
            after = set() if step.opname in _LEAVES else set(live[at + 1])
            if step.opcode in dis.hasjrel:
                after |= live[index[step.argval]]
            if "FAST" in step.opname:
                names = step.argval if isinstance(step.argval, tuple) else (step.argval,)
                stores = step.opname.count("STORE")  # These come first.
                after = after.union(names[stores:]).difference(names[:stores])
            after = after.union(
                *(live[index[h.target]] for h in handlers if h.start <= step.offset < h.end)
            )
            changed |= after != live[at]
            live[at] = after
    return live[max(at for start, at in index.items() if start <= offset)]
