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
    return report if document["version"] > 1 else _migrated(report)


def _migrated(report: Report) -> Report:
    """The first release saved no summaries, and kept only in words which tests it had cited."""
    said = " ".join([*report.findings, *report.warnings])
    results = {
        name: replace(result, summary=getattr(TESTS.get(result.test), "summary", ""))
        for name, result in report.results.items()
    }
    cited = tuple(name for name, result in results.items() if result.reason in said)
    return replace(report, results=results, cited=cited)
