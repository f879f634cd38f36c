"""Opening preferences: our own log, a CSV file, or the paper's authors' pair of arrays."""

import io
import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.errors import InputError
from vav_envs.files import PathLike, read_bytes
from vav_envs.trajectory import Trajectory
from vav_eval.elicitation.csv_file import column_key, parse_csv
from vav_eval.elicitation.log import MAX_BYTES, Contents, parse_log
from vav_eval.elicitation.log_sides import LARGEST_FEATURE
from vav_eval.elicitation.preferences import MAX_ANSWERS, MAX_FEATURES, Preference, Preferences

_MAX_TABLE_BYTES = 32 * 2**20
_ARRAYS = ("normals.npy", "preferences.npy")


def load_preferences(path: PathLike) -> Preferences:
    """Read a ``.jsonl`` log, a CSV file, or a folder with ``normals.npy`` and ``preferences.npy``.

    The path of either array will do for their folder. No file can run code.
    """
    source = Path(path).expanduser()
    if source.is_dir() or source.name in _ARRAYS:
        return _from_arrays(source if source.is_dir() else source.parent)
    if source.suffix.lower() == ".jsonl":
        return read_log(source).preferences
    if source.suffix.lower() in (".csv", ".tsv", ".txt"):
        return parse_csv(read_bytes(source, "preferences", _MAX_TABLE_BYTES), source)
    raise InputError(
        f"Cannot read preferences from {source}. Give a .jsonl log, a .csv file, or a folder "
        f"that holds {' and '.join(_ARRAYS)}. A questionnaire's answers go into its log first: "
        "vav elicit LOG.jsonl ANSWERS.json."
    )


def read_log(path: Path) -> Contents:
    return parse_log(read_bytes(path, "preference log", MAX_BYTES), path)


def for_features(preferences: Preferences | PathLike, names: tuple[str, ...]) -> Preferences:
    """Preferences, or a file of them, with their features in an env's order."""
    if isinstance(preferences, str | os.PathLike):
        preferences = load_preferences(preferences)
    if not isinstance(preferences, Preferences):
        raise InputError(
            "preferences must come from elicit() or load_preferences(), or be a file's path, "
            f"but got a {type(preferences).__name__}."
        )
    if preferences.feature_names == names:
        return preferences
    ours = [column_key(name) for name in names]
    theirs = [column_key(name) for name in preferences.feature_names]
    if not preferences.named and len(theirs) == len(ours):
        return replace(preferences, feature_names=names, named=True)
    if sorted(theirs) != sorted(ours) or len(set(ours)) < len(ours):
        raise InputError(
            f"The preferences are about {', '.join(preferences.feature_names)}, but the env's "
            f"features are {', '.join(names)}. Give the env that they came from, or rename them."
        )
    order = [theirs.index(key) for key in ours]

    def reordered(side: Trajectory) -> Trajectory:
        return replace(side, features=side.features[order])

    answers = [
        replace(answer, first=reordered(answer.first), second=reordered(answer.second))
        for answer in preferences.answers
    ]
    return replace(preferences, answers=tuple(answers), feature_names=names)


def _from_arrays(folder: Path) -> Preferences:
    normals, choices = (_read_array(folder / name) for name in _ARRAYS)
    one_each = choices.shape in (normals.shape[:1], (*normals.shape[:1], 1))
    if normals.ndim != 2 or not normals.shape[1] or not one_each:
        raise InputError(
            f"In {folder}, normals.npy must have the shape (answers, features) and preferences.npy "
            f"(answers,), but they have {normals.shape} and {choices.shape}."
        )
    if len(normals) > MAX_ANSWERS or normals.shape[1] > MAX_FEATURES:
        raise InputError(
            f"{folder / _ARRAYS[0]} has the shape {normals.shape}; the limit is {MAX_ANSWERS:,} "
            f"answers and {MAX_FEATURES} features."
        )
    codes = set(choices.ravel().tolist())
    if not codes <= {1, -1, 0} or (0 in codes and -1 not in codes):
        raise InputError(
            f"{folder / _ARRAYS[1]} must hold 1 for the first side and -1 for the second, with 0 "
            f"only for about equal, but it holds {sorted(codes)[:6]}."
        )
    origin = Trajectory(np.zeros(normals.shape[1]))
    answers = (
        Preference(Trajectory(normal), origin, int(choice))
        for normal, choice in zip(normals, choices.ravel(), strict=True)
    )
    names = tuple(f"feature {index + 1}" for index in range(normals.shape[1]))
    return Preferences(tuple(answers), names, named=False)


def _read_array(path: Path) -> Floats:
    data = read_bytes(path, "array", _MAX_TABLE_BYTES)
    try:
        array = np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
    except (ValueError, EOFError, MemoryError) as error:
        raise InputError(f"Cannot read {path} ({error}). Save plain numbers by np.save.") from None
    if array.dtype.kind not in "iuf" or not (abs(array.astype(float)) <= LARGEST_FEATURE).all():
        raise InputError(f"{path} must hold finite numbers only.")
    return array.astype(np.float64)
