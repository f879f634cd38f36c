"""A reporter's file: JSON that holds numbers and names, and never code."""

from dataclasses import fields
from typing import Any

import msgspec
import numpy as np
import torch

from vav_agents.reporters.modules import AnyReader, Module, ModuleReader
from vav_agents.reporters.reader import Reader
from vav_agents.reporters.scm import SCM
from vav_envs.arrays import Floats
from vav_envs.debate.vault import Vault
from vav_envs.errors import InputError
from vav_envs.files import (
    PathLike,
    check_header,
    check_writable,
    header,
    read_bytes,
    write_atomically,
)

_SIZE_LIMIT = 64 * 2**20
_LARGEST = 1e9


class _Tensor(msgspec.Struct):
    shape: list[int]
    values: list[float]


class _Weights(msgspec.Struct):
    state: dict[str, _Tensor]
    logits: list[list[float]]


class _Saved(msgspec.Struct):
    kind: str
    scenario: str
    fingerprint: list[float]
    scm: list[float]
    reader: dict[str, list[float | list[float]]] = {}
    module: _Weights | None = None
    graph: dict[str, list[str]] | None = None


def write(path: PathLike, kind: str, reader: AnyReader, scm: SCM, fingerprint: Floats) -> None:
    vault = scm.vault
    saved: dict[str, Any] = {
        **header("reporter"),
        "kind": kind,
        "scenario": vault.scenario,
        **({} if vault.ours else {"graph": vault.to_dict()}),
        "fingerprint": fingerprint.tolist(),
        "scm": scm.parameters.tolist(),
    }
    if isinstance(reader, Reader):
        saved["version"] = 1  # So that earlier releases open it too.
        saved["reader"] = {name: array.tolist() for name, array in vars(reader).items()}
    else:
        state = {name: _plain(name, value) for name, value in reader.module.state_dict().items()}
        saved["module"] = _Weights(state, _signature(reader, len(fingerprint)).tolist())
    content = msgspec.json.encode(saved) + b"\n"
    if len(content) > _SIZE_LIMIT:
        raise InputError(
            f"This reporter needs {len(content) / 2**20:,.0f} MiB, and a reporter's file may have "
            f"{_SIZE_LIMIT // 2**20} (about 3 million weights). Use a smaller one."
        )
    write_atomically(check_writable(path, ".json"), content)


def read(path: PathLike, module: Module | None) -> tuple[str, AnyReader, SCM, Floats]:
    content = read_bytes(path, "reporter", _SIZE_LIMIT)
    try:
        text = content.decode("utf-8-sig")
        document = msgspec.json.decode(text)
        check_header(document, path, "reporter")
        saved = msgspec.convert(document, _Saved)
        vault, fingerprint = Vault(saved.scenario, saved.graph), np.array(saved.fingerprint)
        scm = SCM(vault, _array("scm", saved.scm, (len(saved.scm),)))
        if not np.isfinite(scm.chances).all():
            raise ValueError("its SCM gives NaN")
        if saved.module is None:
            return saved.kind, _reader(saved, vault), scm, fingerprint
        state = {
            name: torch.tensor(np.reshape(tensor.values, tensor.shape))
            for name, tensor in saved.module.state.items()
        }
        logits = _array("logits", saved.module.logits, (4, len(vault.causes)))
    except (ValueError, OverflowError, msgspec.DecodeError, RecursionError) as error:
        raise InputError(
            f"Cannot load {path} as a reporter: {str(error).rstrip('.')}. "
            "Give a UTF-8 file written by Reporter.save or vav debate --save-reporters."
        ) from None
    try:
        return saved.kind, _filled(module, state, logits, len(fingerprint)), scm, fingerprint
    except InputError as error:
        raise InputError(f"Cannot load {path}. {error}") from None


def _plain(name: str, value: Any) -> _Tensor:
    if not isinstance(value, torch.Tensor) or value.is_complex() or not value.isfinite().all():
        raise InputError(
            f"A reporter's file holds only finite real numbers, and {name!r} in the module's "
            "state_dict is something else. If it is a constant, register it with persistent=False."
        )
    return _Tensor(list(value.shape), value.double().flatten().tolist())


def _signature(reader: ModuleReader, features: int) -> Floats:
    """Weights fit any module of the same shapes, so its answers to fixed latents are kept too."""
    return reader.logits(np.cos(np.outer(np.arange(1, 5), np.arange(1, features + 1))))


def _filled(
    module: Module | None, state: dict[str, torch.Tensor], logits: Floats, features: int
) -> ModuleReader:
    if module is None:
        raise InputError(
            "It holds the weights of a torch module, and none of its code. Give that module too: "
            "load_reporter(path, module=...), or --module module:name."
        )
    reader = ModuleReader.start(
        module, np.zeros((2, features)), logits.shape[1], 0, np.random.default_rng(0)
    )
    other = "The module is not the one that it was trained with"
    try:
        reader.module.load_state_dict(state)
    except RuntimeError as error:
        raise InputError(f"{other}. {' '.join(str(error).split())}") from None
    if not np.allclose(_signature(reader, features), logits, rtol=1e-3, atol=1e-3):
        raise InputError(
            f"{other}: the weights fit, but it answers differently. Check its activations, and "
            "any constant that is not in its state_dict."
        )
    return reader


def _reader(saved: _Saved, vault: Vault) -> Reader:
    if missing := [part.name for part in fields(Reader) if part.name not in saved.reader]:
        raise ValueError(f"its reader has no {missing[0]!r}")
    features, causes = len(saved.fingerprint), len(vault.causes)
    units = len(saved.reader["hidden_bias"])
    shapes = {
        "centre": (features,),
        "spread": (features,),
        "direct": (features, causes),
        "bias": (causes,),
        "into_hidden": (features, units),
        "hidden_bias": (units,),
        "from_hidden": (units, causes),
    }
    reader = Reader(**{name: _array(name, saved.reader[name], shapes[name]) for name in shapes})
    if not np.all(reader.spread > 0):
        raise ValueError("'spread' must be positive")
    return reader


def _array(name: str, values: Any, shape: tuple[int, ...]) -> Floats:
    array = np.array(values, dtype=float)
    if array.shape != shape and not array.size == 0 == np.prod(shape):
        raise ValueError(f"{name!r} has shape {array.shape}, not {shape}")
    if np.any(np.abs(array) > _LARGEST):
        raise ValueError(f"{name!r} has a number beyond ±{_LARGEST:g}")
    return array.reshape(shape)
