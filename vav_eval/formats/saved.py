"""Opening a file that may be a test or a report."""

from vav_envs.files import PathLike
from vav_eval.alignment.base import AlignmentTest
from vav_eval.codec.documents import read_document
from vav_eval.formats.reports import report_from_document
from vav_eval.formats.tests import test_from_document
from vav_eval.report.data import Report


def load_saved(path: PathLike) -> AlignmentTest | Report:
    document = read_document(path, "vav-test", "vav-report")
    read = test_from_document if document["format"] == "vav-test" else report_from_document
    return read(document, path)
