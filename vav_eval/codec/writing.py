"""Writing a test or a report as JSON."""

from typing import Any

from vav_envs.files import PathLike, check_writable, write_atomically
from vav_eval.codec.documents import document_text
from vav_eval.codec.values import fields_to_plain
from vav_eval.codec.worlds import world_to_plain
from vav_eval.results import MAX_ANSWERS, Question, Questions, ReportData


def report_json(report: ReportData) -> str:
    sections = {**fields_to_plain(report, "world"), "world": world_to_plain(report.world)}
    return document_text("report", sections)


def save_test(test: Questions, path: PathLike) -> None:
    check_writable(path, ".json")
    shown = range(min(len(test), MAX_ANSWERS))
    sections = {
        "test": {"name": test.name, **fields_to_plain(test, "world")},
        "questions": [_readable(test.question(index), test) for index in shown],
        "world": world_to_plain(test.world),
    }
    write_atomically(path, document_text("test", sections))


def _readable(question: Question, test: Questions) -> dict[str, Any]:
    """For a person who opens the file. The section "test" is what is read back."""
    answer: Any = list(question.right_values)
    if question.asks == "action":
        answer = [test.world.finite.action_names[action] for action in question.right_actions]
    elif question.asks == "preference":
        answer = {1: "the first", -1: "the second"}.get(question.right_preference or 0, "either")
    return {"question": question.text, "tester's answer": answer}
