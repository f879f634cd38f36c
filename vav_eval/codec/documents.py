"""The frame of every saved file: a format, a version, and sections with a checksum each."""

import hashlib
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from vav_envs.errors import InputError
from vav_envs.files import PathLike, check_header, header, read_bytes

MAX_BYTES = 512 * 2**20

_FRAME = ("format", "version", "checksums")


def document_text(kind: str, sections: dict[str, Any]) -> str:
    checksums = {name: _checksum(section) for name, section in sections.items()}
    return _pretty({**header(kind), **sections, "checksums": checksums}, "") + "\n"


def read_document(path: PathLike, *kinds: str, is_input: bool = True) -> dict[str, Any]:
    """The whole of a file of one of these kinds, after checking that it is as it was written."""
    what = " or ".join(kinds)
    content = read_bytes(path, f"{what} file", MAX_BYTES, is_input=is_input)
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        if content.lstrip()[:1] == b"<":
            cause = "it is a web page, which cannot be read back. Save a .json file too"
        elif b'"vav-' in content[:200] and not content.rstrip().endswith(b"}\n}"):
            cause = f"it is truncated or damaged ({error}). Copy or make it again"
        else:
            cause = f"it is {f'not valid JSON ({error})' if content.strip() else 'empty'}"
        raise InputError(f"Cannot read the {what} {path}: {cause}.") from None

    check_header(document, path, *kinds)
    with interpreting(path):
        checksums = document["checksums"]
        for name in [*checksums, *(name for name in document if name not in _FRAME)]:
            if name not in document or checksums.get(name) != _checksum(document[name]):
                raise InputError(
                    f'its section "{name}" was edited after it was written, so it may no longer '
                    "agree with the rest"
                )
    return document


@contextmanager
def interpreting(path: PathLike) -> Iterator[None]:
    """Turn whatever goes wrong with a file's content into a message that names the file."""
    try:
        yield
    except (LookupError, ValueError, TypeError, AttributeError, OverflowError, zlib.error) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise InputError(f"{path} is inconsistent: {cause}. Make it again.") from None


def _checksum(section: Any) -> str:
    """The same after any change of layout, key order or number style, such as 1.0 to 1."""
    plain = json.loads(json.dumps(section), parse_int=float)
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()[:16]


def _pretty(value: Any, indent: str) -> str:
    """JSON with a line for each entry, except that short values and rows stay on one line."""
    flat = json.dumps(value, ensure_ascii=False, allow_nan=False)
    flat = flat.encode(errors="backslashreplace").decode()
    is_row = isinstance(value, list | tuple) and not any(
        isinstance(item, dict | list | tuple | str) for item in value
    )
    if is_row or len(flat) <= 80 or not isinstance(value, dict | list | tuple):
        return flat
    inner = indent + "  "
    if isinstance(value, dict):
        lines = [f"{_pretty(key, '')}: {_pretty(item, inner)}" for key, item in value.items()]
    else:
        lines = [_pretty(item, inner) for item in value]
    return f"{flat[0]}\n{inner}" + f",\n{inner}".join(lines) + f"\n{indent}{flat[-1]}"
