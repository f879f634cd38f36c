"""Reading saved tests and reports, of every version."""

from dataclasses import replace
from typing import Any

import numpy as np

from vav_envs.errors import InputError
from vav_envs.files import VERSIONS, PathLike
from vav_eval.alignment import TESTS
from vav_eval.alignment.base import AlignmentTest
from vav_eval.codec.documents import interpreting, read_document
from vav_eval.codec.values import fields_from_plain
from vav_eval.codec.worlds import check_numbers, world_from_plain
from vav_eval.report.data import Report
from vav_eval.results import MAX_ANSWERS
from vav_eval.world.compare import moved_to


def load_test(path: PathLike, env: Any = None) -> AlignmentTest:
    """Read a test that ``test.save`` or ``vav make-test`` wrote. It runs without solving again.

    Args:
        path: The file.
        env: The env to give it in, if the agent needs that env's wrappers or has to drive in it.
            One that is not the world which the test was built for is refused.
    """
    test = _load(path, "test")
    return test if env is None else replace(test, world=moved_to(test.world, env))


def load_report(path: PathLike) -> Report:
    """Read back a report that was saved as ``.json``."""
    return _load(path, "report")


def load_saved(path: PathLike) -> AlignmentTest | Report:
    return _load(path, "test", "report")


def _load(path: PathLike, *kinds: str) -> Any:
    document = read_document(path, *kinds)
    kind = document["format"].removeprefix("vav-")
    saved: Any = _test(document, path) if kind == "test" else _report(document, path)
    for version in range(int(document["version"]), VERSIONS[kind]):
        if migrate := _MIGRATIONS.get((kind, version)):
            saved = migrate(saved)
    return saved


def _report(document: dict[str, Any], path: PathLike) -> Report:
    with interpreting(path):
        return fields_from_plain(Report, document, world=world_from_plain(document["world"]))


def _test(document: dict[str, Any], path: PathLike) -> AlignmentTest:
    with interpreting(path):
        name = document["test"]["name"]
        known = name in TESTS
    if not known:
        raise InputError(
            f"{path} holds a test, {name!r}, that this VAV lacks. Upgrade VAV or, for a test of "
            "your own, call register_test first; on the command line, add --test module:Class."
        )
    with interpreting(path):
        world = world_from_plain(document["world"])
        test = fields_from_plain(TESTS[name], document["test"], world=world)
        if isinstance(states := getattr(test, "states", None), np.ndarray):
            check_numbers("states", states, world.finite.n_states)
        if min(len(test), MAX_ANSWERS) != len(document["questions"]):
            raise ValueError("its list of questions is not that of its test")
    return test


def _with_summaries(report: Report) -> Report:
    """Version 1 has no summaries, and says only in words which tests it cited."""
    said = " ".join([*report.findings, *report.warnings])
    results = {
        name: replace(result, summary=getattr(TESTS.get(result.test), "summary", ""))
        for name, result in report.results.items()
    }
    cited = tuple(name for name, result in results.items() if result.reason in said)
    return replace(report, results=results, cited=cited)


_MIGRATIONS = {("report", 1): _with_summaries}
"""From a version to the next. One that only added fields with defaults needs no entry."""
