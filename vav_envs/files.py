"""Reading and writing users' files: whole or not at all, and with errors that name the file."""

import os
import re
import stat
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from vav_envs.errors import InputError
from vav_envs.inputs import claim, note_input, sparing_inputs

PathLike = str | os.PathLike[str]

VERSIONS = {
    "test": 2,
    "report": 3,  # 3 added provisos.
    "overview": 2,  # 2 added groups, and the values of rules.
    "survey": 2,  # 2 added parameters, ranges, factors and the progress of an interrupted one.
    "study": 1,
    "preferences": 3,  # 2 added the records of questionnaires, and 3 those of agents' episodes.
    "answers": 1,
    "reporter": 2,  # 2 added torch modules.
    "map": 1,
}
"""The newest version of each kind of file. Every earlier one is read too."""


def header(kind: str) -> dict[str, Any]:
    return {"format": f"vav-{kind}", "version": VERSIONS[kind]}


def check_header(fields: Any, path: PathLike, *kinds: str) -> str:
    """Which of these kinds a file is, given its JSON object. This VAV must know its version."""
    named = fields.get("format") if isinstance(fields, dict) else None
    kind = next((kind for kind in VERSIONS if named == f"vav-{kind}"), None)
    if kind not in kinds:
        holds = "" if kind is None else f", but a saved {kind} file"
        raise InputError(f"{path} is not a saved {' or '.join(kinds)} file{holds}. Check the path.")
    check_version(fields.get("version"), path, kind)
    return kind


def check_version(version: Any, path: PathLike, kind: str) -> None:
    if type(version) not in (int, float) or not version >= 1 or version % 1:
        raise InputError(f"The {kind} file {path} has no valid version. Make it again.")
    if version > VERSIONS[kind]:
        raise InputError(
            f"The {kind} file {path} has version {version}, which is newer than this VAV reads "
            f"({VERSIONS[kind]}). Upgrade VAV."
        )


def check_writable(path: PathLike, *suffixes: str) -> Path:
    """Find out before the work starts that ``path`` can be written, and has one of the suffixes.

    Nothing is created; missing folders are made when the file is written.
    """
    target = Path(path).expanduser()
    if suffixes and target.suffix.lower() not in suffixes:
        raise InputError(f"Cannot write {target}: the name must end in {' or '.join(suffixes)}.")
    try:
        if target.is_dir():
            raise InputError(f"Cannot write {target}: it is a folder. Give a file name.")
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            why = "it is read-only" if target.is_file() else "it is not a regular file"
            raise InputError(f"Cannot write {target}: {why}. Choose another path.")
        with suppress(FileNotFoundError):
            target.stat()  # It raises for a loop of links.
        folder = next(parent for parent in _followed(target).parents if parent.exists())
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise _unwritable(target, error) from None
    return target


def check_output(path: PathLike, *suffixes: str) -> Path:
    """The same for a command's output, which replaces none of its inputs and no trained model."""
    target = check_writable(path, *suffixes)
    claim(target)
    return target


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, and move it onto ``path`` if all goes well.

    A link is followed, and a file that is there hands on its mode.
    """
    named = check_writable(path)
    target = _followed(named)
    scratch = target.with_name(f".{uuid.uuid4().hex}{named.suffix}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        if old := target.stat() if target.exists() else None:
            scratch.touch(0o600)  # What is private is never readable on the way.
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        if old:
            _hand_on(old, scratch)
        scratch.replace(target)
    except OSError as error:
        raise _unwritable(named, error) from None
    finally:
        scratch.unlink(missing_ok=True)


def write_atomically(path: PathLike, content: str | bytes) -> None:
    """Write a whole file, so that an interruption leaves the old one as it was."""
    data = content.encode() if isinstance(content, str) else content
    with sparing_inputs(Path(path), data), replacing(path) as scratch:
        scratch.write_bytes(data)


def read_bytes(path: PathLike, what: str, limit: int, *, is_input: bool = True) -> bytes:
    """The content of a user's file, which is refused if it has more than ``limit`` bytes."""
    source = Path(path).expanduser()
    try:
        size = source.stat().st_size
        if size > limit:
            raise InputError(
                f"The {what} {source} has {size / 2**20:,.1f} MiB; "
                f"the limit is {limit / 2**20:,.0f} MiB."
            )
        with source.open("rb") as file:
            # A pipe or a device reports no size, and may never end.
            content = file.read(size or limit)
    except OSError as error:
        raise InputError(
            f"Cannot read the {what} {source}: {error.strerror}. Check the path."
        ) from None
    if is_input:
        note_input(source, f"the {what} {source}", content)
    return content


def decode_text(data: bytes, source: PathLike) -> str:
    """The text of a user's file: by its byte order mark, or else as UTF-8, or else Windows-1252.

    The order is fixed, since a guess from letter frequencies often misreads a short file.
    """
    from bs4 import UnicodeDammit  # Slow to import, and most runs read no text.

    # An empty file would have it log a warning.
    decoded = UnicodeDammit(data or b"\n", user_encodings=["utf-8", "windows-1252"])
    text = decoded.unicode_markup or ""
    is_known = re.match("utf-|windows-1252", decoded.original_encoding or "")
    if "\0" in text or decoded.contains_replacement_characters or not is_known:
        raise InputError(
            f"Cannot read {source}: it is not text in UTF-8, Windows-1252, or UTF-16 with a byte "
            "order mark. Save it as plain text or as CSV, in UTF-8."
        )
    return text


def _followed(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _hand_on(old: os.stat_result, new: Path) -> None:
    """The group, owner and mode, as far as we may and the file system has them."""
    for owners in ((-1, old.st_gid), (old.st_uid, -1)):
        with suppress(OSError, AttributeError):
            os.chown(new, *owners)
    with suppress(OSError):
        new.chmod(stat.S_IMODE(old.st_mode))


def _unwritable(path: Path, error: OSError) -> InputError:
    return InputError(f"Cannot write {path}: {error.strerror or error}. Choose another path.")
