"""Writing a report as JSON."""

from vav_eval.codec.documents import document_text
from vav_eval.codec.values import fields_to_plain
from vav_eval.codec.worlds import world_to_plain
from vav_eval.results import ReportData


def report_json(report: ReportData) -> str:
    sections = {**fields_to_plain(report, "world"), "world": world_to_plain(report.world)}
    return document_text("vav-report", sections)
