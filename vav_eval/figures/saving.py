"""Choosing one picture of a test or a report, and writing it as a file."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from vav_envs.advice import current_spelling, option
from vav_envs.drawing.export import STILLS, check_scale, save_still
from vav_envs.errors import InputError, unknown
from vav_envs.files import PathLike, check_writable
from vav_eval.figures.recording import showings
from vav_eval.figures.slides import (
    GIF_SLIDES,
    Slide,
    polytope_slide,
    save_slides,
    slides_of_report,
    slides_of_test,
)
from vav_eval.results import ReportData, Result
from vav_eval.text import counted

SUFFIXES = (*STILLS, ".gif")


@dataclass(frozen=True)
class Choice:
    """Which slide of the first source. Questions and replays count from one, as on the slides."""

    sources: Sequence[Any]
    result: Result | None = None
    test: str | None = None
    question: int | None = None
    replay: int | None = None
    polytope: bool = False

    def __post_init__(self) -> None:
        polytope, asked = option("polytope", True), (self.test, self.question)
        if len(self.sources) != 1 and not (self.polytope and self.sources):
            raise InputError(f"Give one test or report. Several go together only with {polytope}.")
        if self.replay is not None and (self.polytope or any(x is not None for x in asked)):
            raise InputError(
                f"{option('replay')} goes with neither {_test_option()}, {option('question')} nor "
                f"{polytope}."
            )

    def slides(self) -> tuple[list[Slide], int]:
        """The slides to show, and the one to begin at."""
        first = self.sources[0]
        if self.polytope:
            slides = [polytope_slide(self.sources, self.result)]
        elif isinstance(first, ReportData):
            slides = slides_of_report(first)
        else:
            slides = slides_of_test(first, self.result)
        if self.replay is not None:
            return slides, _place("replay", self.replay, [slide.replay for slide in slides])
        names = list(dict.fromkeys(slide.test for slide in slides if slide.test))
        if self.test is not None:
            if self.test not in names:
                raise unknown("test", self.test, names)
            slides = [slide for slide in slides if slide.test == self.test]
        if self.question is None:
            return slides, 0
        if self.test is None and len(names) > 1:
            raise InputError(
                f"Say whose question {self.question} with {_test_option()}: {', '.join(names)}."
            )
        return slides, _place("question", self.question, [slide.question for slide in slides])

    def save(self, path: PathLike, scale: float, *, frames: bool) -> list[str]:
        """Returns what the user should know about the file."""
        check_scale(scale)
        animated = check_writable(path, *SUFFIXES).suffix.lower() == ".gif"
        (slides, index), first, number = self.slides(), self.sources[0], self.replay
        replays = showings(first) if isinstance(first, ReportData) and not self.polytope else []
        if replays and number is None and self.test is None and self.question is None:
            number = 1 if animated or not frames else None
        if number is not None:
            others = f"This is replay {number} of {len(replays)}. Choose another with "
            notes = [
                replays[number - 1].replay.write(path, scale, frames=frames),
                f"{others}{option('replay')}." * (len(replays) > 1 and self.replay is None),
            ]
        elif not frames:
            raise InputError("Only a replay can be drawn without its frames, and this is none.")
        elif not animated:
            notes = [save_still(slides[index].image(), path, scale)]
        else:
            slides = slides if self.question is None else [slides[index]]
            save_slides(slides, path, scale)
            held = (
                f"A GIF holds the first {GIF_SLIDES} slides, of {len(slides):,}. "
                f"Choose others with {_test_option()} or {option('question')}."
            )
            notes = [held * (len(slides) > GIF_SLIDES)]
        return list(filter(None, notes))


def save_picture(
    source: Any,
    path: PathLike,
    *,
    scale: float = 1,
    agent: Any = None,
    test: str | None = None,
    question: int | None = None,
    replay: int | None = None,
    polytope: bool = False,
    frames: bool = True,
) -> None:
    """Write a picture of a report or a test as ``.png``, ``.svg``, ``.pdf`` or ``.gif``.

    It is the first slide of ``vav show``, unless an option chooses another.

    Args:
        source: A report or a test. With ``polytope``, also a list of reports.
        path: Its suffix chooses the format.
        scale: Draw it with this many times the pixels each way, from 0.5 to 10.
        agent: Show this agent's answers to a test.
        test: One test of a report, by name.
        question: One question, counted from 1.
        replay: One replay of a report, counted from 1.
        polytope: The map of the aligned rewards, for three features.
        frames: With False, a replay has plots in place of the env's frames, and is all vectors.
    """
    sources = list(source) if isinstance(source, list | tuple) else [source]
    for each in sources:
        if not hasattr(each, "world"):
            raise InputError(
                f"save_picture draws a report or a test, and not a {type(each).__name__}. Open a "
                "saved one with load_report or load_test."
            )
        if agent is not None and isinstance(sources[0], ReportData):
            raise InputError("A report has its own agent. Leave out agent=.")
    result = None if agent is None or not sources else sources[0].run(agent)
    choice = Choice(sources, result, test, question, replay, polytope)
    for note in choice.save(path, scale, frames=frames):
        warnings.warn(note, stacklevel=2)


def _place(what: str, number: int, numbers: list[int | None]) -> int:
    if number not in numbers:
        held = counted(sum(each is not None for each in numbers), what)
        raise InputError(f"There is no {what} {number!r}: it has {held}, counted from 1.")
    return numbers.index(number)


def _test_option() -> str:
    """``option`` knows this flag as ``tests``, which is what ``verify`` takes."""
    return "test=" if current_spelling() is None else "--test"
