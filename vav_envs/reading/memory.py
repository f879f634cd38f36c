"""All that an env and its wrappers remember, as a value that can be compared and put back.

Each attribute is first taken for a constant. Once it changes, a number or a list is taken not to
matter, and the env is handed a symbol in its place. Once that is compared, it is taken for a clock.
Any other use makes it a part of the state. Whenever a guess proves wrong, the reading starts again,
so one that ends has proved them all.
"""

import re
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import gymnasium as gym
import numpy as np

from vav_envs.errors import NoModelError
from vav_envs.layers import Env
from vav_envs.reading.freezing import NO_STATE, Freezer
from vav_envs.reading.outside import is_users
from vav_envs.reading.symbols import NUMBERS, Clock, Moment, UnreadLog, UnreadNumber

Attribute = tuple[int, str]
"""The position of an object that holds state, and the name of one of its attributes."""
Snapshot = tuple[tuple[Any, ...], bytes]
"""The type and value of each plain variable, and the others frozen together."""

_DISPLAY = re.compile("window|screen|viewer|render|clock|font|surf|img|image|sprite|figure")
_PLUMBING = {"_saved_kwargs", "_ezpickle_args", "_ezpickle_kwargs", "_metadata", "metadata"}
_PLAIN = {int, float, bool, str, type(None), np.int64, np.int32, np.float64, np.float32, np.bool_}
_MAX_HOLDERS = 64
_BULKY_BYTES = 2_048
_BYTES_PER_RUN = 200
"""Large constants are looked at so rarely that each run pays for about this much."""
_ABSENT, _UNREAD, _LOG, _CLOCK, _FROZEN = "absent", "unread", "log", "clock", "frozen"


class Restart(Exception):
    """A guess about an attribute was wrong."""


class Memory:
    def __init__(
        self,
        chain: Sequence[Env],
        watched: Sequence[Env],
        stand_ins: dict[type, Any],
        fail: Callable[[BaseException], NoReturn],
    ) -> None:
        self.freezer, self.moment = Freezer(), Moment()
        self.holders = _holders(chain, watched)
        self.paces: dict[Attribute, int] = {}
        """Of the clocks."""
        self._fail = fail
        self._variables: list[Attribute] = []
        self._kept: set[Attribute] = set()
        self._repaced: set[Attribute] = set()
        self._dicts = [vars(holder) for holder in self.holders]
        self._real = [dict(held) for held in self._dicts]
        for holder in (*chain, *self.holders):
            self.freezer.share(holder)
        self._pristine = self._freeze_all(stand_ins)

    def begin(self) -> None:
        """Put copies of the attributes in place, as they first were."""
        copies = self.freezer.thaw(self._pristine)
        self._first = [{**real, **copy} for real, copy in zip(self._real, copies, strict=True)]
        self._put(self._first)
        self._constants = [dict(first) for first in self._first]
        for position, name in self._variables:
            self._constants[position].pop(name, None)
        self.freezer.fixed = {}
        self._prints: dict[Attribute, bytes] = {}
        for position, copy in enumerate(copies):
            for name, value in copy.items():
                changeable = type(value) not in _PLAIN and id(value) not in self.freezer.shared
                if changeable and name in self._constants[position]:
                    frozen = self.freezer.freeze(value, parts=self.freezer.fixed)
                    self._prints[position, name] = frozen
        small = [key for key, frozen in self._prints.items() if len(frozen) <= _BULKY_BYTES]
        self._small = [self._constants[position][name] for position, name in small]
        self._small_print = self.freezer.freeze(self._small)
        self._bulk = sum(map(len, self._prints.values()))
        self._credit = 0
        self._origins: dict[Attribute, Any] = {}
        self._numbers = {key: UnreadNumber(key, self._needed) for key in self._variables}
        self._logs = {key: UnreadLog(key, self._needed) for key in self._variables}

    def hand_back(self) -> None:
        self._put(self._real)

    def first(self) -> Snapshot:
        """The env as it was found, which is just after a reset."""
        self._put(self._first)
        return self.capture(None)

    def restore(self, snapshot: Snapshot) -> None:
        plain, frozen = snapshot
        others = iter(self.freezer.thaw(frozen) if frozen else ())
        for key, kind, value in zip(self._variables, plain[::2], plain[1::2], strict=True):
            if kind is _ABSENT:
                self._dicts[key[0]].pop(key[1], None)
                continue
            if kind is _FROZEN:
                value = next(others)
            elif kind is _UNREAD:
                value = self._numbers[key]
            elif kind is _LOG:
                value = self._logs[key]
            elif kind is _CLOCK:
                value = Clock(self._numbers[key], self.moment, self._due(key, 0), self.paces[key])
            self._dicts[key[0]][key[1]] = value

    def capture(self, steps: int | None, *, ended: bool = False) -> Snapshot:
        """The state after ``steps`` more steps, or after a reset if that is None."""
        plain: list[Any] = []
        others, logs = [], {}
        for key in self._variables:
            value = self._dicts[key[0]].get(key[1], _ABSENT)
            kind = type(value)
            if key in self.paces:
                if not ended:
                    self._check_clock(key, value, steps)
                plain += _CLOCK, None
            elif value is _ABSENT:
                plain += _ABSENT, None
            elif key not in self._kept and _is_number(kind):
                plain += _UNREAD, None
            elif key not in self._kept and (kind in (list, deque) or value is self._logs[key]):
                plain += _LOG, None
                logs[key] = value
            elif kind in _PLAIN and value == value:
                plain += kind, value
            else:
                plain += _FROZEN, None
                others.append(value)
        parts: dict[int, Any] | None = {} if logs else None
        frozen = self.freezer.freeze(others, variable=True, parts=parts) if others else b""
        for key, log in logs.items():  # One that has another name can be looked at by that.
            twice = sum(other is log for other in logs.values()) > 1
            if twice or id(log) in (parts or ()) or id(log) in self.freezer.fixed:
                self._needed(key, False)
        return tuple(plain), frozen

    def check_constants(self, *, thorough: bool = False) -> None:
        changed: list[Attribute] = []
        for position, (held, constants) in enumerate(zip(self._dicts, self._constants, strict=True)):
            changed += [(position, n) for n, v in constants.items() if held.get(n, _ABSENT) is not v]
            if len(held) > len(constants):
                new = [(position, name) for name in held.keys() - constants.keys()]
                changed += [key for key in new if key not in self._numbers]
        self._credit += _BYTES_PER_RUN
        if (
            thorough
            or self._credit > self._bulk + 50 * _BYTES_PER_RUN
            or (self._small and self.freezer.freeze(self._small, symbols=True) != self._small_print)
        ):
            self._credit = 0
            for (position, name), before in self._prints.items():
                if self.freezer.freeze(self._constants[position][name], symbols=True) != before:
                    changed.append((position, name))
        if changed:
            self._variables += sorted(set(changed))
            self._fail(Restart())

    def keep_everything(self) -> bool:
        """Stop guessing, and say whether there was any guess left."""
        guessed = set(self._variables) - self._kept
        self._kept |= guessed
        self.paces.clear()
        return bool(guessed)

    def describe(self, variables: Any, whole: bool) -> bytes | None:
        held = [self._dicts[at].get(name) for at, name in self._variables] if whole else None
        try:
            return self.freezer.freeze([variables, held], variable=True, symbols=True)
        except Exception:  # A local variable may be anything.
            return None

    def differing(self, snapshots: Sequence[Snapshot]) -> list[str]:
        """The names of the attributes that are not the same in all these, most varied first."""
        seen: dict[Attribute, set[Any]] = {key: set() for key in self._variables}
        for snapshot in snapshots:
            self.restore(snapshot)
            for (position, name), values in seen.items():
                if (position, name) in self._kept:
                    values.add(self.describe(self._dicts[position].get(name), False))
        varied = sorted((key for key in seen if len(seen[key]) > 1), key=lambda k: -len(seen[k]))
        return [f"{type(self.holders[position]).__name__}.{name}" for position, name in varied]

    def _needed(self, key: Attribute, compared: bool) -> NoReturn:
        if compared and key not in self.paces and key not in self._kept:
            self.paces[key] = 1
        else:
            self.paces.pop(key, None)
            self._kept.add(key)
        self._fail(Restart())

    def _due(self, key: Attribute, steps: int) -> Any:
        return self._origins[key] + self.paces[key] * (self.moment.now + steps)

    def _check_clock(self, key: Attribute, value: Any, steps: int | None) -> None:
        if steps is None:
            whole = type(value) in _PLAIN and _is_number(type(value)) and not value % 1
            if whole and self._origins.setdefault(key, value) == value:
                return
        elif type(value) is Clock and (value.attribute, value.pace) == (key, self.paces[key]):
            if value.value == self._due(key, steps):
                return
            if (pace := int(value.value - self._due(key, 0))) and key not in self._repaced:
                self._repaced.add(key)
                self.paces[key] = pace
                self._fail(Restart())
        self._needed(key, False)

    def _put(self, contents: list[dict[str, Any]]) -> None:
        for held, content in zip(self._dicts, contents, strict=True):
            for name in held.keys() - content.keys():
                del held[name]
            held.update(content)

    def _freeze_all(self, stand_ins: dict[type, Any]) -> bytes:
        state = [{n: v for n, v in real.items() if n not in _PLUMBING} for real in self._real]
        try:
            return self.freezer.freeze(state, swaps=stand_ins)
        except Exception:  # Anything can go wrong in another library's objects.
            for holder, attributes in zip(self.holders, state, strict=True):
                for name, value in list(attributes.items()):
                    try:
                        self.freezer.freeze(value, swaps=stand_ins)
                    except Exception as error:
                        if not _DISPLAY.search(name.lower()):
                            raise NoModelError(
                                f"{type(holder).__name__}.{name} cannot be copied ({error}), so "
                                "its states cannot be told apart."
                            ) from None
                        del attributes[name]
        return self.freezer.freeze(state, swaps=stand_ins)


def _is_number(kind: type) -> bool:
    # The env can tell a flag or a member of an enum by ``is``, which no symbol would notice.
    return kind in (int, float, UnreadNumber, Clock) or issubclass(kind, NUMBERS[2:])


def _holders(chain: Sequence[Env], watched: Sequence[Env]) -> list[Any]:
    """The layers, and the envs and the user's own objects that they hold, such as a game."""
    holders: list[Any] = list(watched)
    known = set(map(id, chain))
    for holder in holders:
        for value in vars(holder).values():
            own = isinstance(value, gym.Env) or (
                is_users(type(value).__module__)
                and all(is_users(kind.__module__) for kind in type(value).__mro__[:-1])
                and not any("__slots__" in vars(kind) for kind in type(value).__mro__)
                and not isinstance(value, NO_STATE)
            )
            if own and id(value) not in known and len(holders) < _MAX_HOLDERS:
                known.add(id(value))
                holders.append(value)
    return holders
