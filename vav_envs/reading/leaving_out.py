"""A count, a log or a timer may be read only for ``info`` or a message, and has no end of values.

Such a suspect is taken out of the state. In one search it runs on freely, and in others it has far
values, with which every comparison goes both ways. All must find the same table, in which all that
earlier searches saw can happen. That is no proof, so a pass names the suspect.
"""

import builtins
import logging
import random
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from vav_envs.control.pickling import SYMBOL_MARK, Freezer
from vav_envs.control.stand_ins import Source
from vav_envs.errors import NoModelError
from vav_envs.reading.branches import Branches
from vav_envs.reading.suspects import Suspect, Untracked, far_value
from vav_envs.reading.symbols import is_number
from vav_envs.reading.table import Table, Unsteady
from vav_envs.reading.timeline import events
from vav_envs.tabular.following import observation_key

_FREE_RUNS = 2_000
"""Then a suspect begins again, so that a log does not make each step slower than the last."""
_FAR_RUNS, _FARTHEST_POWER = 2_000, 8


class LeavingOut:
    def __init__(self, freezer: Freezer, source: Branches) -> None:
        self.cause: NoModelError | None = None
        """Why there is no model, if the suspects do matter."""
        self._freezer, self._source = freezer, source
        self._held: list[_Held] = []
        self._seen: set[Hashable] = set()
        self._near: Table | None = None
        self._doubting, self._enough_runs = False, 0

    def add(self, error: Untracked, seen: set[Hashable]) -> bool:
        """Whether there is more to leave out. ``seen`` is what the unfinished search saw done."""
        self.cause = self.cause or error.cause
        self._seen |= seen
        for suspect in error.suspects:
            self._held.append(held := _Held(suspect, self._freezer))
            suspect.hold(held.supply)
        self._near, self._doubting = None, False
        for held in self._held:
            held.run_freely()
        return bool(error.suspects)

    def settled(self, table: Table, seen: Callable[[], set[Hashable]]) -> Table | None:
        """After a search that finished. None if another is due."""
        if not self._held:
            return table
        if self._near is None and self._seen <= seen():
            self._near = table
            self._go_far(doubting=True)
            return None
        if self._near is None or _content(self._near) != _content(table):
            self.cause = Unsteady(str(self.cause))
            raise self.cause
        if self._source.runs < self._enough_runs:
            return None
        names = ", ".join(held.name for held in self._held)
        words = (
            f"What the env does never depends on {names}, which it keeps track of. There are too "
            "many values to try, and none that was tried had an effect."
        )
        return replace(self._near, assumes=(*self._near.assumes, words), leaves_out=True)

    def stops_doubting(self) -> bool:
        """A false answer to a comparison, as one that guards an index, may make the env raise."""
        if was_doubting := self._doubting:
            self._go_far(doubting=False)
        return was_doubting

    @contextmanager
    def hushed(self) -> Iterator[None]:
        """With a suspect left out, what this thread prints or logs would tell of false values."""
        thread = threading.get_ident()

        def routed(real: Any) -> Any:
            def route(*arguments: Any, **options: Any) -> None:
                if not (self._held and threading.get_ident() == thread):
                    real(*arguments, **options)

            return route

        with ExitStack() as stack:
            for owner, name in ((builtins, "print"), (logging.Logger, "handle")):
                if self._held:
                    stack.callback(setattr, owner, name, real := getattr(owner, name))
                    setattr(owner, name, routed(real))
            yield

    def _go_far(self, *, doubting: bool) -> None:
        self._doubting, self._enough_runs = doubting, self._source.runs + _FAR_RUNS
        for held in self._held:
            held.go_far(self._source if doubting else None)


class _Held:
    def __init__(self, suspect: Suspect, freezer: Freezer) -> None:
        self.name, self._freezer = suspect.name, freezer
        self._values: list[bytes] = []
        for value in suspect.values:
            self._note(value)
        self._latest, self._dice = suspect.values[0], random.Random(suspect.name)

    def run_freely(self) -> None:
        self._far: Callable[[], Any] | None = None
        self._runs = 0

    def go_far(self, source: Source | None) -> None:
        self._note(self._latest)
        values = [*map(self._freezer.thaw, self._values)]
        if is_number(type(values[-1])):  # ``int`` or an index would get round the doubts.
            self._far = lambda: far_value(values, source, self._distance())
        else:
            self._far = partial(self._freezer.thaw, self._freezer.freeze(far_value(values, source)))

    def supply(self, left: Any) -> Any:
        if self._far:
            return self._far()
        if self._runs % _FREE_RUNS == 0:
            self._note(self._latest)
            left = self._freezer.thaw(self._values[0])
        self._runs, self._latest = self._runs + 1, left
        return left

    def _distance(self) -> int:
        return int(10 ** self._dice.uniform(0, _FARTHEST_POWER))

    def _note(self, value: Any) -> None:
        if SYMBOL_MARK.encode() not in (frozen := self._freezer.freeze(value, symbols=True)):
            self._values.append(frozen)


def _content(table: Table) -> Any:
    rows = {state: [*map(events, row)] for state, row in table.rows.items()}
    shown = {state: observation_key(seen) for state, seen in table.observations.items()}
    return rows, shown, [f"{chance:.11e}" for chance in table.start], table.masks, table.time_limit
