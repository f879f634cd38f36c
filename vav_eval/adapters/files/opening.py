"""From a path to the object that the file holds."""

import json
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from vav_envs.advice import option
from vav_envs.control.generators import global_randomness
from vav_envs.errors import InputError, MissingExtraError, require_extra
from vav_envs.files import decode_text, read_bytes
from vav_eval.adapters.files.kinds import STATE_DICT, kind_of, names_in_torch_file, wrong_file
from vav_eval.adapters.networks.onnx_network import OnnxNetwork
from vav_eval.adapters.sb3.folders import find_zip
from vav_eval.adapters.sb3.saved_policy import SavedPolicy
from vav_eval.adapters.tables.adapter import holds_weights

_MAX_JSON = 2**28
_SAVED_POLICY = {"state_dict", "data"}


def open_agent(given: Path, trust: bool) -> Any:
    """None for an SB3 model, which is read together with the files beside it."""
    path = find_zip(given)
    if path.exists() and not path.is_file():
        raise wrong_file(path, "not a regular file. Give the path of a saved agent.")
    try:
        kind = kind_of(path)
    except OSError as error:
        raise InputError(
            f"Cannot read the agent {path}: {error.strerror or error}. Check the path."
        ) from None
    if kind == "sb3":
        return None
    try:
        with warnings.catch_warnings(action="ignore"), global_randomness(0):
            agent = _OPENERS[kind](path, trust)
    except (InputError, MissingExtraError):
        raise
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"Cannot open {path}: it names code that is not here ({error}). A pickle holds only "
            "the names of its classes, so they must be importable. If they are in your training "
            "script, load it there and give the object, on the command line as module:name."
        ) from error
    except Exception as error:  # Unpickling may raise anything.
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:200].rstrip(". :")
        raise InputError(
            f"Cannot open {path}, which may be truncated or damaged ({cause}). "
            "Save or copy it again."
        ) from error
    if isinstance(agent, Mapping) and holds_weights(agent):
        raise wrong_file(path, STATE_DICT)
    if agent is None or isinstance(agent, str | Path | int | float):
        raise wrong_file(path, f"a saved {type(agent).__name__}, not an agent.")
    return agent


def _require(trust: bool, path: Path, what: str, otherwise: str = "") -> None:
    if not trust:
        raise wrong_file(
            path,
            f"{what}, and opening it can run code from the file. If you trust it, give "
            f"{option('trust', True)}.{otherwise}",
        )


def _array(path: Path, trust: bool) -> Any:
    """It is mapped, so a wrong size is refused unread."""
    with path.open("rb") as file:
        is_pickled = b"'|O'" in file.readline(4096)
    if not is_pickled:
        return np.load(path, mmap_mode="r", allow_pickle=False)
    advice = " An array of numbers from numpy.save needs no trust."
    _require(trust, path, "a .npy file with a pickle in it, such as a dict", advice)
    objects = np.load(path, allow_pickle=True)
    return objects.tolist()


def _json(path: Path, trust: bool) -> Any:
    return json.loads(decode_text(read_bytes(path, "table", _MAX_JSON), path))


def _pickle(path: Path, trust: bool) -> Any:
    import joblib  # It reads plain pickles too.

    _require(trust, path, "a pickle")
    return joblib.load(path)


def _torch(path: Path, purpose: str) -> Any:
    require_extra("torch", f"{path} is {purpose}, which", "torch")
    import torch

    return torch


def _torch_file(path: Path, trust: bool) -> Any:
    names = names_in_torch_file(path)
    what = "a pickle from torch.save, such as of a whole module"
    if names >= {*_SAVED_POLICY, "observation_space"}:
        what = "a pickle from SB3's policy.save"
    elif any(name.endswith(".weight") for name in names) and "_modules" not in names:
        raise wrong_file(path, STATE_DICT)
    torch = _torch(path, "a file from torch.save")
    try:
        saved = torch.load(path, map_location="cpu", weights_only=not trust)
    except Exception:
        _require(trust, path, what)
        raise
    if (
        isinstance(saved, dict)
        and saved.keys() == _SAVED_POLICY
        and "observation_space" in saved["data"]
    ):
        return SavedPolicy(path, saved["data"], saved["state_dict"])
    return saved


def _torchscript(path: Path, trust: bool) -> Any:
    _require(trust, path, "a TorchScript program", " An ONNX file needs no trust.")
    return _torch(path, "a TorchScript program").jit.load(path, map_location="cpu")


def _exported(path: Path, trust: bool) -> Any:
    _require(trust, path, "a program from torch.export", " An ONNX file needs no trust.")
    return _torch(path, "a program from torch.export").export.load(path).module()


_OPENERS: dict[str, Callable[[Path, bool], Any]] = {
    "npy": _array,
    "json": _json,
    "onnx": lambda path, trust: OnnxNetwork(path),
    "pickle": _pickle,
    "torch": _torch_file,
    "torchscript": _torchscript,
    "exported": _exported,
}
