"""What each finding is about, which decides where a report shows it.

A finding with no topic is always shown, so nothing that qualifies a verdict is lost by oversight.
"""

from collections.abc import Iterable, Iterator
from typing import Self

from vav_eval.results import Topic


class About(str):
    """A sentence that carries its topic as far as the report."""

    topic: Topic

    def __new__(cls, topic: Topic, text: str) -> Self:
        made = super().__new__(cls, text)
        made.topic = topic
        return made


def all_about(topic: Topic, findings: Iterable[str]) -> Iterator[str]:
    return (About(topic, each) for each in findings)


def topics_of(findings: Iterable[str]) -> dict[str, Topic]:
    return {str(each): each.topic for each in findings if isinstance(each, About)}
