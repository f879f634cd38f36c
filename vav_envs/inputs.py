"""Which files have been given to VAV, so that nothing is written over one of them.

A file is known by its identity on the disk, so under any name or link, and until it changes.
"""

import os
import re
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from vav_envs.errors import InputError

_Stamp = tuple[int, int, int, int]

_MODELS = (".zip", ".pt", ".pth", ".pt2", ".onnx", ".npy", ".pkl")
_DATA = (".csv", ".json", ".txt", ".map")
_IRREPLACEABLE = {"reporter": "a trained reporter", "answers": "the answers that a person gave"}
_HEAD = 4096


@dataclass
class _Ledger:
    remedy: str
    overwrite: bool = False
    inputs: dict[_Stamp, tuple[str, str]] = field(default_factory=dict)
    """Each in words, and the kind of file that may take its place, if any."""
    claimed: dict[_Stamp, Path] = field(default_factory=dict)
    unknown: set[_Stamp] = field(default_factory=set)
    """Those of the claimed files that may be the user's data."""
    own: set[_Stamp | None] = field(default_factory=set)
    """What VAV wrote in no format of its own, such as a map. It may write that again."""

    def refuse(self, target: Path, what: str) -> None:
        if not self.overwrite:
            raise InputError(
                f"Writing {target} would overwrite {what}. Choose another name, or {self.remedy}."
            )


_OF_THE_PROCESS = _Ledger("delete that file first")
_LEDGER = ContextVar("ledger", default=_OF_THE_PROCESS)


@contextmanager
def one_command(*, overwrite: bool) -> Iterator[None]:
    """Meanwhile only this command's inputs count, and with ``overwrite`` none does."""
    token = _LEDGER.set(_Ledger("add --overwrite", overwrite))
    try:
        yield
    finally:
        _LEDGER.reset(token)


def note_input(path: str | os.PathLike[str], what: str, content: bytes = b"") -> None:
    """If ``content`` is a file of VAV's, one of the same kind may still be saved in its place."""
    ledger = _LEDGER.get()
    if (stamp := _stamp(path)) and stamp not in ledger.own:
        ledger.inputs[stamp] = what, _kind(content)
        if stamp in ledger.claimed:
            ledger.refuse(ledger.claimed[stamp], what)


def claim(target: Path) -> None:
    """A command will write here. It must not be an input, now or later, or cost much to remake."""
    ledger = _LEDGER.get()
    if (stamp := _stamp(target)) and stamp not in ledger.claimed:
        if stamp in ledger.inputs:
            ledger.refuse(target, ledger.inputs[stamp][0])
        if {target.suffix.lower(), target.resolve().suffix.lower()} & set(_MODELS):
            ledger.refuse(target, "a trained model")
        with suppress(OSError), target.open("rb") as file:
            if (kind := _kind(file.read(_HEAD))) in _IRREPLACEABLE:
                ledger.refuse(target, _IRREPLACEABLE[kind])
            if not kind and target.suffix.lower() in _DATA:
                ledger.unknown.add(stamp)
        ledger.claimed[stamp] = target


def watch_users_code() -> None:
    """From now on, what any code opens is an input. It slows Python, so only if it may matter."""
    if (ledger := _LEDGER.get()).unknown and not ledger.overwrite:
        _watch_opening()


@cache
def _watch_opening() -> None:
    def hook(event: str, details: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(path := details[0], str | os.PathLike):
            unknown = _LEDGER.get().unknown
            if unknown and _stamp(path) in unknown:
                note_input(path, f"{path}, which your code opens")

    sys.addaudithook(hook)


@contextmanager
def sparing_inputs(target: Path, content: bytes) -> Iterator[None]:
    """Around the writing of ``content``."""
    ledger, kind, stamp = _LEDGER.get(), _kind(content), _stamp(target)
    if stamp in ledger.inputs and not (kind and kind == ledger.inputs[stamp][1]):
        ledger.refuse(target, ledger.inputs[stamp][0])
    yield
    if not kind:
        ledger.own.add(_stamp(target))


def _stamp(path: str | os.PathLike[str]) -> _Stamp | None:
    """None unless it is a file with something in it."""
    with suppress(OSError, ValueError):
        found = os.stat(os.path.expanduser(path))
        if stat.S_ISREG(found.st_mode) and found.st_size:
            return found.st_dev, found.st_ino, found.st_mtime_ns, found.st_size
    return None


def _kind(content: bytes) -> str:
    named = re.search(rb'"format":\s*"vav-([a-z]+)"', content[:_HEAD].replace(b"\0", b""))
    return named[1].decode() if named else ""
