"""Short names that tell runs apart."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path


def short_names(names: Sequence[str]) -> tuple[list[str], str]:
    """Each without the folders and the file name that all share, and those as a pattern.

    ``runs/a/best_model.zip`` and ``runs/b/best_model.zip`` are ``a`` and ``b``, in
    ``runs/*/best_model.zip``. The pattern is empty where nothing is left out.
    """
    parts = [Path(name).parts or (name,) for name in names]
    spare = min(map(len, parts)) - 1
    before = min(_shared(parts), spare)
    after = min(_shared([each[::-1] for each in parts]), spare - before)
    short = [os.path.join(*each[before : len(each) - after]) for each in parts]
    met: Counter[str] = Counter()
    for index, name in enumerate(short):
        met[name] += 1
        short[index] += f" ({met[name]})" * (met[name] > 1)
    around = (*parts[0][:before], "*", *parts[0][len(parts[0]) - after :])
    return short, os.path.join(*around) if before or after else ""


def _shared(parts: Sequence[tuple[str, ...]]) -> int:
    columns = list(zip(*parts, strict=False))
    return next((k for k, column in enumerate(columns) if len(set(column)) > 1), len(columns))
