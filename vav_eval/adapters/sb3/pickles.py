"""Reading the arrays in a pickle without unpickling it.

The opcodes are parsed as data. Nothing that the file names is imported or called: a call is
only noted, as a ``Record``.
"""

import math
import pickletools
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_LITERAL = re.compile(r"(SHORT_)?BIN(INT|FLOAT|UNICODE|BYTES)\d?|LONG[14]|BYTEARRAY8")
_TUPLES = {"EMPTY_TUPLE": 0, "TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}
_MAX_OPCODES = 1_000_000


@dataclass(eq=False, repr=False)
class Record:
    """A name, or the result of calling one."""

    name: str
    arguments: Any = ()
    state: Any = None
    items: dict[Any, Any] = field(default_factory=dict)


def parse_pickle(content: bytes) -> Any:
    """The plain values and records that a pickle describes. Raises ``ValueError`` if it cannot."""
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[int, Any] = {}

    def take(count: int | None = None) -> list[Any]:
        first = marks.pop() if count is None else len(stack) - count
        taken, stack[first:] = stack[first:], []
        return taken

    try:
        for count, (opcode, argument, _) in enumerate(pickletools.genops(content)):
            name = opcode.name
            if count > _MAX_OPCODES:
                raise ValueError("it holds too many objects")
            if _LITERAL.fullmatch(name):
                stack.append(argument)
            elif name in _CONSTANTS:
                stack.append(_CONSTANTS[name])
            elif name in ("EMPTY_LIST", "EMPTY_SET"):
                stack.append([])
            elif name == "EMPTY_DICT":
                stack.append({})
            elif name == "MARK":
                marks.append(len(stack))
            elif name in _TUPLES or name in ("TUPLE", "FROZENSET"):
                # Lists cannot be keys, so a file cannot make us hash something deeply nested.
                stack.append(take(_TUPLES.get(name)))
            elif name in ("APPEND", "APPENDS", "ADDITEMS"):
                values = take(1 if name == "APPEND" else None)
                if isinstance(stack[-1], list):
                    stack[-1].extend(values)
            elif name in ("SETITEM", "SETITEMS"):
                pairs = take(2 if name == "SETITEM" else None)
                items_of(stack[-1]).update(zip(pairs[::2], pairs[1::2], strict=True))
            elif name in ("MEMOIZE", "BINPUT", "LONG_BINPUT"):
                memo[len(memo) if argument is None else argument] = stack[-1]
            elif name in ("BINGET", "LONG_BINGET"):
                stack.append(memo[argument])  # type: ignore[index]
            elif name == "GLOBAL":
                stack.append(Record(str(argument).split()[-1]))
            elif name == "STACK_GLOBAL":
                stack.append(Record(take(2)[1]))
            elif name in ("REDUCE", "NEWOBJ"):
                function, arguments = take(2)
                stack.append(Record(function.name, arguments))
            elif name == "BUILD":
                stack[-1].state = take(1)[0]
            elif name == "POP":
                stack.pop()
            elif name not in ("PROTO", "FRAME", "STOP", "READONLY_BUFFER"):
                raise ValueError(f"it uses the opcode {name}")
        return stack[-1]
    except (AttributeError, LookupError, TypeError, MemoryError, OverflowError):
        raise ValueError("it is damaged") from None


def items_of(value: Any) -> dict[Any, Any]:
    """The items of a dict or an ``OrderedDict``."""
    return value if isinstance(value, dict) else value.items


def as_array(value: Any) -> np.ndarray:
    """The numbers in a parsed array, numpy scalar or Python number."""
    if isinstance(value, int | float):
        return np.array(value)
    try:
        if value.name == "_reconstruct":
            _, shape, dtype, fortran, content = value.state
        elif value.name == "_frombuffer":
            content, dtype, shape, order = value.arguments[:4]
            fortran = order == "F"
        else:
            (dtype, content), shape, fortran = value.arguments, (), False
        code = dtype.state[1] + dtype.arguments[0]
        if not re.fullmatch(r"[<>|=][biuf]\d", code):
            raise ValueError("it holds an array that is not of numbers")
        numbers = np.frombuffer(content, code, count=math.prod(map(int, shape)))
        return numbers.reshape(shape, order="F" if fortran else "C")
    except (AttributeError, LookupError, TypeError, OverflowError):
        raise ValueError("it holds something else where an array should be") from None
