"""Telling what a file holds, without running any of it."""

import pickletools
import re
import zipfile
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import IO, Literal

from vav_envs.advice import option
from vav_envs.errors import InputError
from vav_eval.text import listed

Kind = Literal["sb3", "npy", "json", "onnx", "pickle", "torch", "torchscript", "exported"]

STATE_DICT = (
    "a state_dict, or a checkpoint that holds one: a network's weights without the network. Make "
    "the network, call its load_state_dict(), and give that, on the command line as module:name."
)
_AGENTS = "Give an SB3 model, a torch or ONNX network, a table, or module:name."
_EXPORT = "Export its policy to ONNX, or give a function that calls it."
_HEAD, _OPCODES = 4096, 200_000

# By how a file begins.
_OTHERS = {
    rb"\x89PNG|\xff\xd8\xff|GIF8|RIFF....WEBP": f"a picture. {_AGENTS}",
    rb"....ftyp|\x1aE\xdf\xa3": f"a video. {_AGENTS}",
    rb"%PDF": f"a PDF document. {_AGENTS}",
    rb"\x89HDF": f"an HDF5 file, such as Keras writes. {_EXPORT}",
    rb"\x1f\x8b|BZh[1-9]|\xfd7zXZ|7z\xbc\xaf|Rar!|.{257}ustar": "an archive. Unpack it first.",
    rb'.{4}\0{4}\{".*"data_offsets"': f"a safetensors file, which is {STATE_DICT}",
    rb".{,40}brain\.Event": f"a TensorBoard log. {_AGENTS}",
    rb"version https://git-lfs": "a Git LFS pointer. Fetch the real file with git lfs pull.",
    rb"(?i)\s*<(!doctype html|html|svg|\?xml)": f"a web page or a drawing. {_AGENTS}",
}
# By the format that a file of VAV's names.
_OURS = {
    "test": "a saved test, not an agent. Give it with {tests}, after the agent.",
    "report": "a saved report, not an agent. Open it with vav show.",
}
# By a class that a pickle names.
_PICKLED = {
    "VecNormalize": "the statistics of a VecNormalize, not an agent. Give the model's zip, and "
    "keep this file beside it.",
    "ReplayBuffer": "a replay buffer, not an agent. Give the zip that model.save() wrote.",
}
# By the suffix of a file that is text.
_TEXTS = {
    ".py": "Python source. Name the agent in it, as {stem}:name.",
    ".csv": "a CSV file. If it is a table, read it with numpy.loadtxt, and use numpy.save.",
    ".yml": "a file of settings. For an RL Zoo run, give the run's folder.",
    ".yaml": "a file of settings. For an RL Zoo run, give the run's folder.",
}


def kind_of(path: Path) -> Kind:
    """Raises ``InputError``, saying what the file is, if it cannot be an agent."""
    with path.open("rb") as file:
        head = file.read(_HEAD)
    if head.startswith(b"PK"):
        return _kind_of_zip(path)
    if head.startswith(b"\x93NUMPY"):
        return "npy"
    for start, what in _OTHERS.items():
        if re.match(start, head, re.DOTALL):
            raise wrong_file(path, what)
    if re.match(rb"\x80[\x02-\x05]|\([dl]p\d|[}\]]q\0|c[\w.]+\n\w+\n[pq]", head):
        with path.open("rb") as file:
            _refuse_known(path, names_in(file))
        return "torch" if head[2:].lstrip(b"\x8a\n").startswith(b"l\xfc\x9cF") else "pickle"
    if re.match(rb"\x08[\x03-\x20][\x12\x1a\x22\x28\x32\x3a]|....ORTM", head, re.DOTALL):
        return "onnx"
    if ours := re.search(rb'"format":\s*"vav-([a-z-]+)"', head):
        name = ours[1].decode()
        what = _OURS.get(name, f"a file of VAV's ({name}), not an agent. {_AGENTS}")
        raise wrong_file(path, what.format(tests=option("tests")))
    suffix = path.suffix.lower()
    if suffix == ".onnx" and head.startswith(b"\x08"):
        return "onnx"
    if head and suffix == ".json":
        return "json"
    if not head:
        raise wrong_file(path, "empty. Save or copy it again.")
    if b"\0" in head or suffix not in _TEXTS:
        plain = "of no kind that VAV knows" if b"\0" in head else "a text file"
        raise wrong_file(path, f"{plain}. {_AGENTS}")
    raise wrong_file(path, _TEXTS[suffix].format(stem=path.stem))


def wrong_file(path: Path, what: str) -> InputError:
    return InputError(f"{path} is {what}")


def names_in(pickled: IO[bytes]) -> set[str]:
    """The texts near the start of a pickle, which include the names of its classes."""
    names: set[str] = set()
    with suppress(ValueError, MemoryError, OverflowError):  # Loading it will say what is wrong.
        for _, argument, _ in islice(pickletools.genops(pickled), _OPCODES):
            if isinstance(argument, str) and len(argument) < 200:
                names.update(argument.split())
    return names


def names_in_torch_file(path: Path) -> set[str]:
    if not zipfile.is_zipfile(path):
        return set()
    with zipfile.ZipFile(path) as archive:
        name = next(name for name in archive.namelist() if name.endswith("/data.pkl"))
        with archive.open(name) as file:
            return names_in(file)


def _refuse_known(path: Path, names: set[str]) -> None:
    if any(name.startswith("stable_baselines3.") for name in names):
        for kind, what in _PICKLED.items():
            if any(name.endswith(kind) for name in names):
                raise wrong_file(path, what)


def _kind_of_zip(path: Path) -> Kind:
    try:
        with zipfile.ZipFile(path) as archive:
            entries = archive.infolist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        entries = None
    # What is left of a truncated model still ends in a zip: that of some tensors in it.
    if entries is None or (entries and all(entry.header_offset for entry in entries)):
        raise wrong_file(path, "truncated or damaged: it begins as a zip. Save or copy it again.")
    names = [entry.filename for entry in entries]
    inner = {name.partition("/")[2] for name in names}
    if {"policy.pth", "data", "_stable_baselines3_version"} & {*names, *inner}:
        return "sb3"
    if "archive_format" in inner or "serialized_exported_program.json" in names:
        return "exported"
    if "data.pkl" in inner:
        return "torchscript" if "constants.pkl" in inner else "torch"
    if names and all(name.endswith(".npy") for name in names):
        arrays = listed([name.removesuffix(".npy") for name in names[:6]])
        advice = "If one is a table, save it alone with numpy.save."
        raise wrong_file(path, f"a .npz archive of arrays ({arrays}). {advice}")
    if "model.weights.h5" in names:
        raise wrong_file(path, f"a Keras model. {_EXPORT}")
    if "[Content_Types].xml" in names:
        raise wrong_file(path, f"an Office document. {_AGENTS}")
    held = f"of other files, such as {names[0]}" if names else "with nothing in it"
    raise wrong_file(path, f"a zip {held}. If an agent is among them, unpack it first.")
