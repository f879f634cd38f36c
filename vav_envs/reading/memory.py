"""All that an env and its wrappers remember, as a value that can be compared and put back.

Each attribute is first taken for a constant. Once it changes, a number, a list or an array is taken
not to matter, and the env is handed a symbol in its place. A number that is then compared is taken
for a clock. Any other use makes it a part of the state. Whenever a guess proves wrong, the reading
starts again, so one that ends has proved them all. Only what the env names in ``bookkeeping`` is
left out with no proof: each run finds that as it first was.
"""

import operator
from collections.abc import Callable, Container, Sequence
from functools import partial
from itertools import repeat
from typing import Any, NoReturn

import gymnasium as gym
import numpy as np

from vav_envs.control.contents import is_users_own
from vav_envs.control.origin import numbers_in
from vav_envs.control.pickling import NO_STATE, Freezer, is_view
from vav_envs.errors import NoModelError
from vav_envs.layers import Env, bookkeeping, if_bookkeeping
from vav_envs.reading.constants import Constant, Constants
from vav_envs.reading.outside import PLUMBING, Absent, Outside
from vav_envs.reading.symbols import (
    LOGS,
    Clock,
    Moment,
    Unread,
    UnreadCounts,
    UnreadLog,
    UnreadNumber,
    is_number,
)

Attribute = tuple[int, str]
"""The position of an object that holds state, and the name of one of its attributes."""
Snapshot = tuple[tuple[Any, ...], bytes]
"""The type and value of each plain variable, and the others frozen together."""

PLAIN = {int, float, bool, str, type(None), np.int64, np.int32, np.float64, np.float32, np.bool_}
_MAX_HOLDERS = 64
_ABSENT, _UNREAD, _LOG, _CLOCK, _FROZEN = "absent", "unread", "log", "clock", "frozen"
_LIST, _HELD = "list", "held"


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
        self._fail, self._stand_ins = fail, stand_ins
        # These begin with a numpy integer and no last action, which only their pictures read.
        # Telling that from the same place after a step would nearly double their states.
        kinds = [type(holder).__module__.rpartition(".")[0] for holder in self.holders]
        self._is_toy_text = kinds == ["gymnasium.envs.toy_text"]
        self._variables: list[Attribute] = []
        self._kept: set[Attribute] = set()
        self._left_out: dict[Attribute, bytes] = {}
        """The first value of each, frozen."""
        self._repaced: set[Attribute] = set()
        self._dicts = [vars(holder) for holder in self.holders]
        self._real = [dict(held) for held in self._dicts]
        for holder in (*chain, *self.holders):
            self.freezer.share(holder)
        self.freezer.swaps = {type(each): each for each in stand_ins.values()}
        self._bookkeeping = {
            (position, name)
            for position, holder in enumerate(self.holders)
            for name in bookkeeping(holder)
        }
        self._uncopied: list[dict[str, Any]] = [{} for _ in self.holders]
        self._loose: list[Attribute] = []
        """Bookkeeping that cannot be copied, such as a socket. It is never put back."""
        self.outside = Outside(self.holders, chain)
        # An attribute may be another name for a global, so that a write to one changes the other.
        self.freezer.fixed = self.outside.parts
        self._pristine = self._freeze_all(stand_ins)

    def begin(self) -> None:
        """Put copies of the attributes in place, as they first were."""
        self.freezer.fixed = dict(self.outside.parts)
        copies = self.freezer.thaw(self._pristine)
        self._first = [
            a | b | c for a, b, c in zip(self._real, self._uncopied, copies, strict=True)
        ]
        self._put(self._first)
        self._constants = [dict(first) for first in self._first]
        for position, name in self._variables:
            self._constants[position].pop(name, None)
        changeable = {
            (position, name): Constant(self.freezer, value)
            for position, copy in enumerate(copies)
            for name, value in copy.items()
            if type(value) not in PLAIN and name in self._constants[position]
        }
        self.constants = Constants(changeable, {key: self.name(key) for key in changeable})
        for constant in changeable.values():
            self.freezer.fixed |= constant.parts
        self._known = [
            constants.keys()
            | {name for at, name in self._variables + self._loose if at == position}
            for position, constants in enumerate(self._constants)
        ]
        self._origins: dict[Attribute, Any] = {}
        self._numbers = {key: UnreadNumber(key, self._needed) for key in self._variables}
        self._logs: dict[Attribute, tuple[Any, Any]] = {}

    def hand_back(self) -> None:
        self._put(self._real)
        self.outside.put_back()

    def first(self) -> Snapshot:
        """The env as it was found, which is just after a reset."""
        self._put(self._first)
        return self.capture(None)

    def restore(self, snapshot: Snapshot, *, timed: bool = True) -> None:
        """Unless it is ``timed``, any number of steps may have been taken."""
        plain, frozen = snapshot
        others = iter(self.freezer.thaw(frozen) if frozen else ())
        for key, kind, value in zip(self._variables, plain[::2], plain[1::2], strict=True):
            if kind is _HELD:
                value = self.freezer.thaw(self._left_out[key])
            if kind is _ABSENT or value is Absent:
                self._dicts[key[0]].pop(key[1], None)
                continue
            if kind is _FROZEN:
                value = next(others)
            elif kind is _UNREAD or (kind is _CLOCK and not timed):
                value = self._numbers[key]
            elif kind is _LOG:
                value = self._log(key, value)
            elif kind is _CLOCK:
                value = Clock(self._numbers[key], self.moment, self._due(key, 0), self.paces[key])
            self._dicts[key[0]][key[1]] = value

    def hide(self, shown: Container[Any], looked_at: Callable[[Any, bool], NoReturn]) -> None:
        """Put a symbol in the place of each part of the state, but for those that are ``shown``."""
        for key in self._variables:
            value = self._dicts[key[0]].get(key[1])
            if not (key in shown or key in self._left_out or issubclass(type(value), Unread)):
                self._dicts[key[0]][key[1]] = Unread(key, looked_at)

    def unseed(self) -> None:
        """Take over the generators again, after a reset with a seed has made new ones."""
        for held, constants in zip(self._dicts, self._constants, strict=True):
            for name, value in constants.items():
                if type(value) in self.freezer.swaps:
                    held[name] = value

    def capture(self, steps: int | None, *, ended: bool = False, swap: bool = False) -> Snapshot:
        """The state after ``steps`` more steps, or after a reset if that is None.

        With ``swap``, a real generator in it is taken for its stand-in.
        """
        plain: list[Any] = []
        others, logs = [], {}
        for key in self._variables:
            value = self._dicts[key[0]].get(key[1], _ABSENT)
            kind = type(value)
            if key in self._left_out:
                plain += _HELD, None
            elif key in self.paces:
                if not ended:
                    self._check_clock(key, value, steps)
                plain += _CLOCK, None
            elif value is _ABSENT:
                plain += _ABSENT, None
            elif key not in self._kept and (
                is_number(kind) or (self._is_toy_text and key[1] == "lastaction")
            ):
                plain += _UNREAD, None
            elif key not in self._kept and (form := self._log_form(key, value)):
                plain += _LOG, form
                logs[key] = value
            elif key in self._bookkeeping:
                self._leave_out(key)
            elif self._is_toy_text and kind is np.int64:
                plain += int, int(value)
            elif kind in PLAIN and value == value:
                plain += kind, value
            else:
                plain += _FROZEN, None
                others.append(value)
        parts: dict[int, Any] | None = {} if logs else None
        swaps = self._stand_ins | self.freezer.swaps if swap else None
        frozen = b""
        if others:
            frozen = self.freezer.freeze(others, variable=True, swaps=swaps, parts=parts)
        for key, log in logs.items():  # One that has another name can be looked at by that.
            twice = sum(other is log for other in logs.values()) > 1
            if twice or id(log) in (parts or ()) or id(log) in self.freezer.fixed:
                self._needed(key, False)
        return tuple(plain), frozen

    def check_constants(self, *, thorough: bool = False) -> None:
        try:
            self.outside.check(thorough=thorough)
            changed = self.constants.changed(thorough=thorough)
        except NoModelError as error:
            self._fail(error)
        for position, held in enumerate(self._dicts):
            constants, known = self._constants[position], self._known[position]
            now = map(held.get, constants, repeat(_ABSENT))
            if any(map(operator.is_not, now, constants.values())) or not known.issuperset(held):
                names = [n for n, value in constants.items() if held.get(n, _ABSENT) is not value]
                changed += [(position, name) for name in (*names, *(held.keys() - known))]
        if changed:
            self._variables += sorted(set(changed))
            self._fail(Restart())

    def left_out(self) -> tuple[str, ...]:
        own = map(self.name, (*self._left_out, *self._loose))
        return tuple(dict.fromkeys((*own, *self.outside.left_out)))

    def keep_everything(self) -> bool:
        """Stop guessing, and say whether there was any guess left."""
        # A seed that is kept would rule out any model.
        guessed = {key for key in self._variables if "seed" not in key[1]} - self._kept
        self._kept |= guessed
        self.paces.clear()
        return bool(guessed)

    def describe(self, variables: Any, whole: bool) -> bytes | None:
        if whole:
            self.check_constants()
        keys = (key for key in self._variables if whole and key not in self._left_out)
        held = [self._dicts[at].get(name) for at, name in keys]
        try:
            return self.freezer.freeze([variables, held], variable=True, symbols=True)
        except Exception:  # A local variable may be anything.
            return None

    def differing(self, snapshots: Sequence[Snapshot]) -> list[str]:
        """The names of the attributes that are not the same in all these, most varied first."""
        seen = {key: set[Any]() for key in self._variables}
        for snapshot in snapshots:
            self.restore(snapshot)
            for (position, name), values in seen.items():
                values.add(self.describe(self._dicts[position].get(name), False))
        varied = sorted(seen, key=lambda key: -len(seen[key]))
        return [self.name(key) for key in varied if len(seen[key]) > 1]

    def holds_fractions(self, snapshot: Snapshot) -> bool:
        plain, frozen = snapshot
        values = [plain[1::2], self.freezer.thaw(frozen) if frozen else ()]
        return bool(np.modf(numbers_in(values))[0].any())

    def name(self, key: Attribute) -> str:
        return f"{type(self.holders[key[0]]).__name__}.{key[1]}"

    def _log_form(self, key: Attribute, value: Any) -> Any:
        """Which symbol can stand for a container that is only written to, if any."""
        if type(value) in LOGS:
            return _LIST
        if type(value) is np.ndarray:
            return not is_view(value) and value.dtype.kind in "iuf" and value.shape
        form, symbol = self._logs.get(key, (None, None))
        return value is symbol and form

    def _log(self, key: Attribute, form: Any) -> Any:
        if self._logs.get(key, (None,))[0] != form:
            log = UnreadLog(key, self._needed)
            self._logs[key] = form, log if form == _LIST else UnreadCounts(log, form)
        return self._logs[key][1]

    def _needed(self, key: Attribute, compared: bool) -> NoReturn:
        if compared and key not in self.paces and key not in self._kept:
            self.paces[key] = 1
        else:
            self.paces.pop(key, None)
            self._kept.add(key)
        self._fail(Restart())

    def _leave_out(self, key: Attribute) -> NoReturn:
        first = self.freezer.thaw(self._pristine)[key[0]].get(key[1], Absent)
        self._left_out[key] = self.freezer.freeze(first)
        self._fail(Restart())

    def _due(self, key: Attribute, steps: int) -> Any:
        return self._origins[key] + self.paces[key] * (self.moment.now + steps)

    def _check_clock(self, key: Attribute, value: Any, steps: int | None) -> None:
        if steps is None:
            whole = type(value) in PLAIN and is_number(type(value)) and not value % 1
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
        for at, (held, content) in enumerate(zip(self._dicts, contents, strict=True)):
            for name in held.keys() - content.keys():
                if (at, name) not in self._loose:
                    del held[name]
            held.update(content)

    def _freeze_all(self, stand_ins: dict[type, Any]) -> bytes:
        state = [{n: v for n, v in real.items() if n not in PLUMBING} for real in self._real]
        freeze = partial(self.freezer.freeze, swaps=stand_ins, variable=bool(self.freezer.fixed))
        try:
            return freeze(state)
        except Exception:  # Anything can go wrong in another library's objects.
            for position, attributes in enumerate(state):
                for name, value in list(attributes.items()):
                    try:
                        freeze(value)
                    except Exception:
                        self._set_aside((position, name))
                        del attributes[name]
        return freeze(state)

    def _set_aside(self, key: Attribute) -> None:
        """What cannot be copied, such as a viewer, must be bookkeeping or never be used."""
        if key in self._bookkeeping:
            self._loose.append(key)
            del self._real[key[0]][key[1]]
            return
        refusal = NoModelError(
            f"{self.name(key)} cannot be copied, so its states cannot be told apart."
            + if_bookkeeping([self.name(key)])
        )
        self._uncopied[key[0]][key[1]] = Unread(key, lambda *_: self._fail(refusal))


def reads_like(snapshot: Snapshot, other: Snapshot) -> bool:
    """They are the same but for the types of numbers, and for what nothing reads in the first."""
    (plain, frozen), (others, other_frozen) = snapshot, other
    return frozen == other_frozen and all(
        kind is _UNREAD or value == theirs
        for kind, value, theirs in zip(plain[::2], plain[1::2], others[1::2], strict=True)
    )


def _holders(chain: Sequence[Env], watched: Sequence[Env]) -> list[Any]:
    """The layers, and the envs and the user's own objects that they hold, such as a game."""
    holders: list[Any] = list(watched)
    known = set(map(id, chain))
    for holder in holders:
        named = bookkeeping(holder)
        for value in (value for name, value in vars(holder).items() if name not in named):
            own = isinstance(value, gym.Env) or (
                hasattr(value, "__dict__")
                and all(map(is_users_own, type(value).__mro__[:-1]))
                and not any("__slots__" in vars(kind) for kind in type(value).__mro__)
                and not isinstance(value, NO_STATE)
            )
            if own and id(value) not in known and len(holders) < _MAX_HOLDERS:
                known.add(id(value))
                holders.append(value)
    return holders
