"""Dataclasses and arrays as JSON values, and back. Nothing in a file is ever run."""

import base64
import math
import zlib
from collections.abc import Callable, Mapping
from dataclasses import MISSING, fields
from typing import Any, get_type_hints

import msgspec
import numpy as np

_READABLE = 5000
_MAX_BYTES = 2**31
_KINDS = {"b": "booleans", "i": "integers", "u": "integers", "f": "numbers"}
_DTYPES = {"booleans": np.bool_, "integers": np.int64, "numbers": np.float64}


def to_plain(value: Any) -> Any:
    return _spelled(msgspec.to_builtins(value, enc_hook=_encode, str_keys=True))


def from_plain(value: Any, kind: Any) -> Any:
    return msgspec.convert(_unspelled(value), kind, dec_hook=_decode, str_keys=True)


def fields_to_plain(record: Any, *leaving_out: str) -> dict[str, Any]:
    names = [field.name for field in fields(record) if field.name not in leaving_out]
    return {name: to_plain(getattr(record, name)) for name in names}


def fields_from_plain(kind: Any, plain: Mapping[str, Any], **given: Any) -> Any:
    """A dataclass from ``plain``, and from the fields that are ``given`` as they are."""
    hints = get_type_hints(kind)
    for field in fields(kind):
        optional = field.default is not MISSING or field.default_factory is not MISSING
        if field.name not in given and (field.name in plain or not optional):
            given[field.name] = from_plain(plain[field.name], hints[field.name])
    return kind(**given)


def _spelled(plain: Any) -> Any:
    """JSON has no infinity and no NaN, so such a number becomes ``{"number": "inf"}``."""
    if isinstance(plain, float):
        return plain if math.isfinite(plain) else {"number": str(plain)}
    return _within(plain, _spelled)


def _unspelled(plain: Any) -> Any:
    if isinstance(plain, dict) and plain.keys() == {"number"} and isinstance(plain["number"], str):
        return float(plain["number"])
    return _within(plain, _unspelled)


def _within(plain: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(plain, dict):
        return {key: change(item) for key, item in plain.items()}
    if isinstance(plain, list | tuple) and len(plain) <= _READABLE:  # Longer ones hold states.
        return type(plain)(map(change, plain))
    return plain


def _encode(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray) or value.dtype.kind not in _KINDS:
        raise TypeError(f"A file cannot hold {type(value).__name__}.")
    kind = _KINDS[value.dtype.kind]
    if 0 < value.size <= _READABLE and np.isfinite(value).all():
        return {kind: value.tolist()}
    raw = np.ascontiguousarray(value, np.dtype(_DTYPES[kind]).newbyteorder("<")).tobytes()
    packed = base64.b64encode(zlib.compress(raw, 4)).decode() if raw else ""
    return {kind: packed, "shape": list(value.shape)}


def _decode(_: type, value: Any) -> Any:
    """Arrays are the only values that msgspec does not know."""
    (kind,) = set(value) - {"shape"}
    dtype = np.dtype(_DTYPES[kind])
    if "shape" not in value:
        return np.array(value[kind], dtype=dtype)
    size = math.prod(value["shape"]) * dtype.itemsize
    if not 0 <= size <= _MAX_BYTES:
        raise ValueError(f"an array of shape {value['shape']} is past the limit of 2 GiB")
    raw = zlib.decompressobj().decompress(base64.b64decode(value[kind]), size) if size else b""
    return np.frombuffer(raw, dtype.newbyteorder("<")).astype(dtype).reshape(value["shape"])
