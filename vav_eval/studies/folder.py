"""A folder of results belongs to one study, at one setting, and to one run at a time."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from vav_envs.errors import InputError
from vav_envs.files import VERSIONS, read_bytes, write_atomically

_RECORD = "study.json"
_JOURNAL = re.compile(r"(.+)-seed(\d+)(-quick)?\.partial\.jsonl")


class Run(msgspec.Struct, frozen=True):
    """All that a study's rows depend on."""

    study: str
    seed: int
    quick: bool
    version: int = VERSIONS["study"]

    @property
    def label(self) -> str:
        return f"{self.study}-seed{self.seed}{'-quick' * self.quick}"

    @property
    def journal(self) -> str:
        return f"{self.label}.partial.jsonl"

    @property
    def table(self) -> str:
        return f"{self.study}.csv"

    def __str__(self) -> str:
        return f"vav study {self.study} --seed {self.seed}{' --quick' * self.quick}"


@contextmanager
def claimed(folder: Path, run: Run) -> Iterator[None]:
    """Hold the folder, or refuse and leave its results alone. A run that is killed lets go."""
    elsewhere = f"give this one its own folder, such as --out {folder / run.label}"
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / ".study.lock").acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"Another study is running in {folder}. Wait for it to end, or {elsewhere}."
        ) from None
    with held:
        if found := _another_run(folder, run):
            raise InputError(f"{folder} holds {found}. Move that away, or {elsewhere}.")
        yield


def record(folder: Path, run: Run) -> None:
    write_atomically(folder / _RECORD, msgspec.json.encode(run) + b"\n")


def _another_run(folder: Path, run: Run) -> str | None:
    for path in sorted(folder.iterdir()):
        named = _JOURNAL.fullmatch(path.name)
        if named and path.name != run.journal and path.stat().st_size:
            begun = Run(named[1], int(named[2]), bool(named[3]))
            return f"{path.name}, from which `{begun}` would resume"
    if (folder / _RECORD).exists():
        try:
            content = read_bytes(folder / _RECORD, "record", 2**20, is_input=False)
            done = msgspec.json.decode(content, type=Run)
        except (msgspec.DecodeError, UnicodeError):
            return f"a {_RECORD} that this VAV did not write"
        if (folder / done.table).exists():
            return None if done == run else f"{done.table}, the results of `{done}`"
    return f"a {run.table} of unknown settings" if (folder / run.table).exists() else None
