"""Reports as files."""

from typing import Any

from vav_envs.files import PathLike
from vav_eval.formats.documents import document_text, interpreting, read_document
from vav_eval.formats.values import fields_from_plain, fields_to_plain
from vav_eval.formats.worlds import world_from_plain, world_to_plain
from vav_eval.report.data import Report


def report_json(report: Report) -> str:
    sections = {**fields_to_plain(report, "world"), "world": world_to_plain(report.world)}
    return document_text("vav-report", sections)


def load_report(path: PathLike) -> Report:
    """Read back a report that was saved as ``.json``."""
    return report_from_document(read_document(path, "vav-report"), path)


def report_from_document(document: dict[str, Any], path: PathLike) -> Report:
    with interpreting(path):
        return fields_from_plain(Report, document, world=world_from_plain(document["world"]))
