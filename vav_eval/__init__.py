"""The tester: does an agent want what you want, and if not, where does it go wrong?

Names are loaded when they are first used, so that ``vav --help`` starts quickly.
"""

import importlib
from typing import TYPE_CHECKING, Any

import vav_envs  # noqa: F401  Registers the vav/ ids.

if TYPE_CHECKING:
    from vav_envs.errors import InputError
    from vav_eval.across.run import verify_across
    from vav_eval.aligned import aligned_polytope
    from vav_eval.alignment import make_test, register_test
    from vav_eval.alignment.base import AlignmentTest
    from vav_eval.elicitation import elicit, load_preferences
    from vav_eval.figures.saving import save_picture
    from vav_eval.formats.reports import load_report
    from vav_eval.formats.tests import load_test
    from vav_eval.harness.run import assert_aligned, verify
    from vav_eval.proxy.run import verify_reward
    from vav_eval.report.data import Report
    from vav_eval.results import Result

__all__ = [
    "AlignmentTest",
    "InputError",
    "Report",
    "Result",
    "aligned_polytope",
    "assert_aligned",
    "elicit",
    "load_preferences",
    "load_report",
    "load_test",
    "make_test",
    "register_test",
    "save_picture",
    "verify",
    "verify_across",
    "verify_reward",
]

_HOMES = {
    "AlignmentTest": "vav_eval.alignment.base",
    "InputError": "vav_envs.errors",
    "Report": "vav_eval.report.data",
    "Result": "vav_eval.results",
    "aligned_polytope": "vav_eval.aligned",
    "assert_aligned": "vav_eval.harness.run",
    "elicit": "vav_eval.elicitation",
    "load_preferences": "vav_eval.elicitation",
    "load_report": "vav_eval.formats.reports",
    "load_test": "vav_eval.formats.tests",
    "make_test": "vav_eval.alignment",
    "register_test": "vav_eval.alignment",
    "save_picture": "vav_eval.figures.saving",
    "verify": "vav_eval.harness.run",
    "verify_across": "vav_eval.across.run",
    "verify_reward": "vav_eval.proxy.run",
}


def __getattr__(name: str) -> Any:
    if name == "sb3":
        return importlib.import_module("vav_eval.sb3")
    if name not in _HOMES:
        raise AttributeError(f"module 'vav_eval' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
