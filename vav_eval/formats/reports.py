"""Reading a saved report."""

from dataclasses import replace
from typing import Any

from vav_envs.files import PathLike
from vav_eval.alignment import TESTS
from vav_eval.codec.documents import interpreting, read_document
from vav_eval.codec.values import fields_from_plain
from vav_eval.codec.worlds import world_from_plain
from vav_eval.report.data import Report


def load_report(path: PathLike) -> Report:
    """Read back a report that was saved as ``.json``."""
    return report_from_document(read_document(path, "vav-report"), path)


def report_from_document(document: dict[str, Any], path: PathLike) -> Report:
    with interpreting(path):
        report = fields_from_plain(Report, document, world=world_from_plain(document["world"]))
    for name, result in report.results.items():
        if not result.summary and result.test in TESTS:  # The first release did not save it.
            report.results[name] = replace(result, summary=TESTS[result.test].summary)
    return report
