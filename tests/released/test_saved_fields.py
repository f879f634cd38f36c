"""Dataclass fields are the saved schema: a file's value is lost if its field is renamed.

``saved_fields.txt`` lists those of release 09adb5a, by their place in a file. To rename one, raise
the version in ``VERSIONS`` and move the value when an older file is read.
"""

import dataclasses
from pathlib import Path
from typing import get_args, get_type_hints

from vav_envs.grid.layout import GridLayout
from vav_envs.tabular.model import TabularModel
from vav_eval import Report
from vav_eval.alignment import TESTS

WRITTEN_APART = ("world", "observations", "details")


def places(kind, where):
    """Each dataclass within a type, with the names of its fields."""
    if dataclasses.is_dataclass(kind):
        hints = get_type_hints(kind)
        names = [each.name for each in dataclasses.fields(kind) if each.name not in WRITTEN_APART]
        yield where, names
        for name in names:
            yield from places(hints[name], f"{where}/{name}")
    for part in get_args(kind):
        yield from places(part, where)


def saved_fields():
    found = {}
    roots = {"report": Report, "model": TabularModel, "model/layout": GridLayout, **TESTS}
    for root, kind in roots.items():
        for where, names in places(kind, root):
            found.setdefault(where, set()).update(names)
    return found


def test_every_released_field_keeps_its_name():
    today, lost = saved_fields(), []
    for line in Path(__file__).with_name("saved_fields.txt").read_text("utf-8").splitlines():
        where, names = line.split(":")
        lost += [f"{where}/{name}" for name in names.split() if name not in today.get(where, ())]
    assert lost == []
