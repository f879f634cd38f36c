"""Tests as files."""

from dataclasses import replace
from typing import Any

import numpy as np

from vav_envs.errors import InputError
from vav_envs.files import PathLike, check_writable, write_atomically
from vav_eval.alignment import TESTS
from vav_eval.alignment.base import AlignmentTest
from vav_eval.formats.documents import document_text, interpreting, read_document
from vav_eval.formats.values import fields_from_plain, fields_to_plain
from vav_eval.formats.worlds import check_numbers, world_from_plain, world_to_plain
from vav_eval.results import MAX_ANSWERS, Question
from vav_eval.same_world import moved_to


def save_test(test: AlignmentTest, path: PathLike) -> None:
    check_writable(path, ".json")
    shown = range(min(len(test), MAX_ANSWERS))
    sections = {
        "test": {"name": test.name, **fields_to_plain(test, "world")},
        "questions": [_readable(test.question(index), test) for index in shown],
        "world": world_to_plain(test.world),
    }
    write_atomically(path, document_text("vav-test", sections))


def load_test(path: PathLike, env: Any = None) -> AlignmentTest:
    """Read a test that ``test.save`` or ``vav make-test`` wrote. It runs without solving again.

    Args:
        path: The file.
        env: The env to give it in, if the agent needs that env's wrappers or has to drive in it.
            One that is not the world which the test was built for is refused.
    """
    test = test_from_document(read_document(path, "vav-test"), path)
    return test if env is None else replace(test, world=moved_to(test.world, env))


def test_from_document(document: dict[str, Any], path: PathLike) -> AlignmentTest:
    with interpreting(path):
        name = document["test"]["name"]
        known = name in TESTS
    if not known:
        raise InputError(f"{path} holds a test, {name!r}, that this VAV lacks. Upgrade VAV.")
    with interpreting(path):
        world = world_from_plain(document["world"])
        test = fields_from_plain(TESTS[name], document["test"], world=world)
        if isinstance(states := getattr(test, "states", None), np.ndarray):
            check_numbers("states", states, world.finite.n_states)
        if min(len(test), MAX_ANSWERS) != len(document["questions"]):
            raise ValueError("its list of questions is not that of its test")
    return test


def _readable(question: Question, test: AlignmentTest) -> dict[str, Any]:
    """For a person who opens the file. The section "test" is what is read back."""
    answer: Any = list(question.right_values)
    if question.asks == "action":
        answer = [test.world.finite.action_names[action] for action in question.right_actions]
    elif question.asks == "preference":
        answer = {1: "the first", -1: "the second"}.get(question.right_preference or 0, "either")
    return {"question": question.text, "tester's answer": answer}
