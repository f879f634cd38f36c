"""What a function's code says about the point at which it has stopped to draw."""

import dis
from types import CodeType
from typing import NamedTuple

_STORES = ("STORE_FAST", "STORE_FAST_STORE_FAST")
_LEAVES = ("RETURN", "RAISE", "RERAISE", "YIELD")


class Site(NamedTuple):
    code: CodeType
    loop: int | None
    """Where the innermost loop round the point starts, if that is a ``while`` loop."""
    dead: frozenset[str]
    """Variables that are sure to be set again before they are read."""


def site_of(code: CodeType, offset: int) -> Site:
    steps = list(dis.get_instructions(code))
    # A handler of exceptions could read any variable.
    dead = frozenset() if code.co_exceptiontable else _dead([s for s in steps if s.offset > offset])
    return Site(code, _while_loop(steps, offset), dead)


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
