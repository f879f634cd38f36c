"""An agent that can be read in a few known ways gets a verdict only if they all agree."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from vav_eval.adapters.interview import Interview
from vav_eval.harness.suite import Suite
from vav_eval.queries import Queries
from vav_eval.read_as import Undecided
from vav_eval.report.data import Report
from vav_eval.text import listed

Reading = tuple[dict[str, str], Queries]
"""The words that were supposed, with their meanings, and the agent as read by them."""

_VERBS = {"pass": "passes", "fail": "fails", "inconclusive": "is inconclusive"}


def judge_each_reading(agent: Any, suite: Suite, judge: Callable[[Queries], Report]) -> Report:
    """The report on the first reading. Raises ``Undecided`` if another gets another verdict."""
    readings = list(_readings(agent, suite, {}))
    reports = []
    for _, queries in readings:
        reports.append(judge(queries))
        if reports[-1].interrupted:
            # A pass stands only if every reading has earned it.
            verdict = reports[0].verdict if len(readings) == 1 else "inconclusive"
            return replace(reports[0], verdict=verdict, interrupted=True)
    if len({report.verdict for report in reports}) > 1:
        meanings = {
            ",".join(words): f"{listed([*words.values()])} (then it {_VERBS[report.verdict]})"
            for (words, _), report in zip(readings, reports, strict=True)
        }
        doubt = f"The verdict on {reports[0].agent} depends on something that it does not show."
        raise suite.settings.read_as.question(doubt, meanings)
    first = readings[0][0]
    others = {said: None for words, _ in readings for w, said in words.items() if w not in first}
    also = "".join(f" The verdict is the same if {said}." for said in others)
    return replace(reports[0], read_as=reports[0].read_as + also)


def _readings(agent: Any, suite: Suite, supposed: dict[str, str]) -> Iterator[Reading]:
    settings = suite.settings
    if supposed:
        settings = replace(settings, read_as=settings.read_as.plus(",".join(supposed)))
    try:
        queries = Interview.of(agent, suite.world, settings).queries
    except Undecided as question:
        if not question.answers:
            raise
        answers = question.answers
    else:
        yield supposed, queries
        return
    for word, meaning in answers:
        yield from _readings(agent, suite, supposed | {word: meaning})
