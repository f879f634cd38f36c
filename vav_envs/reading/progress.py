"""A line on stderr, for reading that takes long enough to wonder about."""

import sys
import time

_QUIET_SECONDS = 2.0


class Progress:
    def __init__(self, name: str) -> None:
        self._name, self._next, self._shown = name, time.monotonic() + _QUIET_SECONDS, False

    def show(self, done: int, found: int, what: str = "states") -> None:
        if time.monotonic() >= self._next and sys.stderr is not None:
            self._shown = sys.stderr.isatty()
            self._next = time.monotonic() + (0.2 if self._shown else 10)
            line = f"Reading {self._name}: {done:,} of the {found:,} {what} found so far"
            print(line, end="\x1b[K\r" if self._shown else "\n", file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._shown:
            print("\x1b[K", end="", file=sys.stderr, flush=True)
