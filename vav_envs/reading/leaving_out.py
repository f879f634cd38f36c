"""A count or a log that is read, but perhaps only for ``info`` or a message, has no end of values.

Where each observation behaved alike in all the states that were tried, such an attribute is left
out: it is held at a far value for one search, and at its first for another. That is no proof, so a
pass names it.
"""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

from vav_envs.errors import NoModelError
from vav_envs.reading.machine import Node
from vav_envs.reading.memory import Attribute, Memory
from vav_envs.reading.symbols import NUMBERS
from vav_envs.reading.table import Table
from vav_envs.reading.timeline import Piece

_FEW_VALUES, _COMPARED_STATES = 24, 300
_FAR, _LONGER = 1_000_000, 100


class LeavingOut:
    def __init__(self, memory: Memory) -> None:
        self.cause: NoModelError | None = None
        """The first limit that was met."""
        self._memory = memory
        self._behaviour: dict[Hashable, Any] = {}
        self._firsts: dict[Attribute, Any] = {}
        self._is_far = False

    def agrees(self, nodes: list[Node], pieces: dict[int, list[Piece]], shown: list[bytes]) -> bool:
        """Each observation has done the same in every search. ``shown`` has their keys."""
        names = [(shown[node.view], node.mask, node.place) for node in nodes]
        for node, found in pieces.items():
            for piece in found:
                row = [
                    {(o.probability, names[o.next_state], *o[2:7]) for o in listed}
                    for listed in piece.row
                ]
                if self._behaviour.setdefault(names[node], row) != row:
                    return False
        return True

    def more(self, nodes: list[Node], cause: NoModelError) -> bool:
        """Leave out what varies most under one observation, if anything varies much."""
        self.cause, memory = self.cause or cause, self._memory
        alike = defaultdict(list)
        for node in nodes:
            if node.snapshot:
                alike[node[1:]].append(node.snapshot)
        counts = memory.variety(max(alike.values(), key=len)[-_COMPARED_STATES:])
        firsts = memory.as_found()
        keys = [key for key, count in counts.items() if count > _FEW_VALUES and key in firsts]
        for key in keys:
            self._firsts[key] = firsts[key]
            memory.hold(key, _far(firsts[key], vars(memory.holders[key[0]]).get(key[1])))
        self._is_far |= bool(keys)
        return bool(keys)

    def comes_near(self) -> bool:
        """After a search that finished: whether another is due, with the first values."""
        was_far, self._is_far = self._is_far, False
        for key, first in self._firsts.items():
            self._memory.hold(key, first)
        return was_far

    def admitted(self, table: Table) -> Table:
        """``info`` may tell of what was left out, so it is not known."""
        if not self._firsts:
            return table
        rows = {
            state: [[outcome._replace(detail=None) for outcome in listed] for listed in row]
            for state, row in table.rows.items()
        }
        names = ", ".join(map(self._memory.name, self._firsts))
        words = (
            f"What the env does never depends on {names}, which it reads. There are too many "
            "values to try, and none that was tried had an effect."
        )
        return replace(table, rows=rows, assumes=(*table.assumes, words))


def _far(first: Any, latest: Any) -> Any:
    if issubclass(type(latest), NUMBERS):
        falls = isinstance(first, NUMBERS) and latest < first
        return latest + (-_FAR if falls else _FAR)
    return latest * _LONGER if type(latest) is list else latest
