"""Reading a saved test."""

from dataclasses import replace
from typing import Any

import numpy as np

from vav_envs.errors import InputError
from vav_envs.files import PathLike
from vav_eval.alignment import TESTS
from vav_eval.alignment.base import AlignmentTest
from vav_eval.codec.documents import interpreting, read_document
from vav_eval.codec.values import fields_from_plain
from vav_eval.codec.worlds import check_numbers, world_from_plain
from vav_eval.results import MAX_ANSWERS
from vav_eval.world.compare import moved_to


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
