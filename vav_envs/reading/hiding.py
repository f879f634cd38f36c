"""Counts and logs outside an env's attributes. A symbol in their place proves that none is read."""

from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from vav_envs.control.pickling import Freezer
from vav_envs.reading.outside import Outside, Slot
from vav_envs.reading.suspects import Supply, Suspect, Untracked
from vav_envs.reading.symbols import LOGS, Unread, UnreadLog, UnreadNumber, is_number

_MAX_ENTRIES = 32


class Hiding:
    def __init__(
        self,
        outside: Outside,
        freezer: Freezer,
        fail: Callable[[BaseException], NoReturn],
        own: Any,
    ) -> None:
        """``own`` is the layers' attributes as their user has them, and not the borrowed copies."""
        self._outside, self._freezer, self._fail, self._own = outside, freezer, fail, own
        self._hidden: dict[Slot, Unread] = {}
        self._held: dict[int, Supply] = {}
        """By the id of a symbol that was read, what gives a true value in its place."""

    def hides_more(self, *, thorough: bool) -> bool:
        """Whether something else has changed. It fails if that cannot be hidden."""
        for slot, symbol in self._hidden.items():
            now = slot.get()
            is_count = type(symbol) is UnreadNumber and is_number(type(now))
            if now is not symbol and not is_count and id(symbol) not in self._held:
                self._fail(slot.error())
        if not self._outside.changed(thorough=thorough):
            return False
        slots = self._outside.slots
        for slot in self._outside.changed(thorough=True):
            slots = self._hide(slot, slots) if slot in slots else slots
        self._outside.watch_only(slots)
        return True

    def renew(self) -> None:
        """The env may have set a count to a true number, which the next run must not see."""
        values: dict[int, Any] = {}
        for slot, symbol in self._hidden.items():
            if (key := id(symbol)) in self._held and key not in values:
                values[key] = self._held[key](slot.get())
            slot.put(values.get(key, symbol))

    def hand_back(self) -> None:
        for slot in self._hidden:
            slot.put(slot.value)

    def _hide(self, slot: Slot, slots: list[Slot]) -> list[Slot]:
        """Returns what is still to be watched."""
        value, now = slot.value, slot.get()

        had = [value, now]
        symbol: Unread

        def needed() -> NoReturn:
            self._fail(slot.error())

        def read(*_: Any) -> NoReturn:
            suspect = Suspect(slot.name, had, partial(self._held.__setitem__, id(symbol)))
            self._fail(Untracked(slot.error(), [] if id(symbol) in self._held else [suspect]))

        if slot.put and is_number(type(value)) and is_number(type(now)):
            symbol = self._hidden[slot] = UnreadNumber(slot.name, read)
            slot.put(symbol)
            # A variable of a closure is watched once for each function that has it.
            return [each for each in slots if each.get() is not symbol]
        if now is not value or slot.content is None or self._is_part_of(value, self._own):
            needed()
        names = [each for each in slots if each.value is value]
        others = [each for each in slots if each.value is not value]
        keys = _keys(slot.content)
        if keys and keys == _keys(value) and all(_is_plain(slot.content[key]) for key in keys):
            # Each entry is watched by itself from now on, and so is the shape.
            entries = [_entry(slot, key) for key in keys]
            moved = [each.get() for each in entries if each.get() is not each.value]
            if not moved or not all(is_number(type(each)) for each in moved):
                needed()
            same = Slot(slot.name, lambda: all(n.get() is value for n in names), None, True)
            shape = Slot(slot.name, lambda: _keys(value) == keys, None, True)
            return [*others, same, shape, *entries]
        if (
            type(value) not in (*LOGS, dict)
            or any(each.put is None for each in names)
            or self._is_part_of(value, [each.value for each in others])
        ):
            needed()
        had[:] = slot.content, value.copy()
        value.clear()  # What was written to it may hold symbols.
        (value.update if type(value) in (set, dict) else value.extend)(slot.content)
        symbol = UnreadLog(slot.name, read)
        self._hidden |= dict.fromkeys(names, symbol)
        self.renew()
        return others

    def _is_part_of(self, value: Any, whole: Any) -> bool:
        """Then it can be looked at by another name."""
        parts: dict[int, Any] = {}
        try:
            self._freezer.freeze(whole, symbols=True, parts=parts)
        except Exception:  # It may hold anything.
            return True
        return id(value) in parts


def _entry(slot: Slot, key: Any) -> Slot:
    held = slot.value

    def get() -> Any:
        return held[key] if key in (_keys(held) or ()) else None

    return Slot(slot.name, get, partial(held.__setitem__, key), slot.content[key])


def _is_plain(value: Any) -> bool:
    return type(value) in (str, bool, type(None)) or is_number(type(value))


def _keys(held: Any) -> list[Any] | None:
    if type(held) not in (dict, list) or len(held) > _MAX_ENTRIES:
        return None
    return list(held if type(held) is dict else range(len(held)))
