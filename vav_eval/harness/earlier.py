"""Reading the counterexamples that a tester gives as a regression test."""

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from vav_envs.advice import option
from vav_envs.errors import InputError
from vav_envs.inputs import note_input
from vav_eval.counterexample import Counterexample
from vav_eval.formats import load_report
from vav_eval.results import ReportData
from vav_eval.rules import ENDINGS
from vav_eval.world import World
from vav_eval.world.settings import Settings


def with_earlier(settings: Settings, world: World) -> Settings:
    """The same, with its counterexamples as a tuple, checked as far as can be without playing."""
    if settings.counterexamples is None:
        return settings
    examples = tuple(dict.fromkeys(_read(settings.counterexamples)))
    known = {*settings.event_names, *world.feature_names, *ENDINGS}
    for example in examples:
        if world.env is not None:
            example.check(world.env)
        if unknown := {*example.events, *example.lacks} - known:
            raise InputError(
                f"A counterexample was found for the event {min(unknown)!r}, which is not named "
                f"here. Give the {option('rules')} or {option('events')} that it was found with."
            )
    return replace(settings, counterexamples=examples)


def _read(given: Any) -> list[Counterexample]:
    if isinstance(given, Counterexample):
        return [given]
    if isinstance(given, str | os.PathLike):
        path, given = given, load_report(given)
        note_input(path, f"the counterexamples in {path}")  # A new report drops those now mended.
    if isinstance(given, ReportData):
        return list(given.counterexamples)
    if isinstance(given, Iterable) and not isinstance(given, bytes | dict):
        return [example for part in given for example in _read(part)]
    raise InputError(
        "counterexamples must be a report, the path of a report's .json file, or some of "
        f"report.counterexamples, not {type(given).__name__}."
    )
