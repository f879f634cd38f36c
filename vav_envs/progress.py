"""How far long work has come, on stderr: a bar on a terminal, and plain lines in a log."""

import math
import sys
from contextvars import ContextVar
from time import monotonic
from typing import Self

from vav_envs.printing import legible

# In seconds: the silence at the start, and the pause between two lines.
_ON_A_TERMINAL, _IN_A_LOG = (2.0, 0.2), (5.0, 10.0)
_BAR = 20

_OPEN: ContextVar[tuple["Progress", ...]] = ContextVar("progress", default=())


class Progress:
    """Use it in a ``with``, and call ``show`` as often as you like. Short work prints nothing.

    One that is opened within another shares its line. ``at_once`` is for work that is known to be
    long: it shows from the start, and its last line stays.
    """

    def __init__(
        self, label: str, unit: str = "", *, at_once: bool = False, estimate: bool = True
    ) -> None:
        self._label = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in label)
        self._unit, self._at_once, self._estimate = unit, at_once, estimate
        self.done, self.total = 0, math.inf
        self._first: tuple[float, int] | None = None
        self._drawn = False

    def __enter__(self) -> Self:
        self._chain: tuple[Progress, ...] = (*_OPEN.get(), self)
        self._token = _OPEN.set(self._chain)
        self._on_terminal = bool(getattr(sys.stderr, "isatty", bool)())
        quiet, self._pause = _ON_A_TERMINAL if self._on_terminal else _IN_A_LOG
        self._due = monotonic() + (0.0 if self._at_once else quiet)
        return self

    def __exit__(self, *_: object) -> None:
        _OPEN.reset(self._token)
        if self._drawn:
            _write("\x1b[K")
        if self._at_once and self._first and len(self._chain) == 1:
            _write(f"{self._count()}\n")

    def show(self, done: int, total: float | None = None) -> None:
        """``total`` may be a guess, and may change. Without one, the last one stands."""
        now, outermost = monotonic(), self._chain[0]
        self.done, self.total = done, max(self.total if total is None else total, done)
        self._first = self._first or (now, done)
        if now < outermost._due:
            return
        outermost._due = now + self._pause
        line = "; ".join(each._count() + each._left(now) for each in self._chain if each._first)
        if not self._on_terminal:
            _write(f"{line}\n")
            return
        has_bar = self._estimate and self.total < math.inf
        _write(f"{_drawn(line, done / (self.total or 1) if has_bar else None)}\x1b[K\r")
        self._drawn = True

    def _count(self) -> str:
        total = f"/{self.total:,.0f}" if self.total < math.inf else ""
        return f"{self._label}: {self.done:,}{total} {self._unit}".rstrip()

    def _left(self, now: float) -> str:
        began, at = self._first or (now, self.done)
        if not (self._estimate and at < self.done < self.total < math.inf):
            return ""
        seconds = (now - began) * (self.total - self.done) / (self.done - at)
        size, unit = (1, "s") if seconds < 90 else (60, "min") if seconds < 5400 else (3600, "h")
        return f", about {math.ceil(seconds / size):,} {unit} left"


def _drawn(line: str, share: float | None) -> str:
    """One line that fits the terminal. Its end is the work at hand, so its start gives way."""
    from rich.console import Console
    from rich.progress_bar import ProgressBar
    from rich.text import Text

    console = Console(stderr=True, force_jupyter=False)
    room = max(console.width - (0 if share is None else _BAR + 1) - 1, 10)
    with console.capture() as captured:
        if share is not None:
            console.print(ProgressBar(1, share, _BAR), Text(" ", end=""), end="")
        text = Text(line if len(line) <= room else "..." + line[3 - room :])
        console.print(text, soft_wrap=True, end="")
    return captured.get()


def _write(text: str) -> None:
    try:
        sys.stderr.write(legible(text, sys.stderr))
        sys.stderr.flush()
    except (AttributeError, OSError, ValueError):  # There is no stderr, or its reader has left.
        pass
