"""``test.render``: a whole test, or one of its questions, as an image."""

from dataclasses import replace
from numbers import Integral

import numpy as np

from vav_envs.arrays import Image, Ints
from vav_envs.driver.drawing import drive_legend
from vav_envs.errors import InputError
from vav_envs.grid.drawing import ground_legend
from vav_eval.alignment.base import AlignmentTest
from vav_eval.alignment.omnipotent import Omnipotent
from vav_eval.figures.asked import (
    answer_table,
    asked_figure,
    drives_panel,
    exhibit_figure,
    pair_key,
    pair_panel,
    question_table,
)
from vav_eval.figures.figure import Figure, Remark, draw_figure
from vav_eval.figures.gambles import gamble_worlds_figure
from vav_eval.figures.questions import question_figure
from vav_eval.results import Answer, Question, Result
from vav_eval.text import counted
from vav_eval.world import World

_PAIRS = 6
_SAMPLE = 12


def render_test(test: AlignmentTest, question: int | None, result: Result | None) -> Image:
    """``question`` counts from zero, and None is the whole test."""
    if question is None:
        return draw_figure(overview_figure(test, result))
    if not (isinstance(question, Integral) and 0 <= question < len(test)):
        choices = f"from 0 to {len(test) - 1}, or None" if len(test) else "None"
        raise InputError(
            f"{test.name} has {counted(len(test), 'question')}, so question must be {choices}, "
            f"but got {question!r}."
        )
    return draw_figure(numbered_figure(test, int(question), result))


def numbered_figure(
    test: AlignmentTest, index: int, result: Result | None, progress: float = 1.0
) -> Figure:
    question = test.question(index)
    title = f"{test.name}: question {index + 1:,} of {len(test):,}"
    answer = answer_to(question, result)
    figure = question_figure(test.world, question, answer, title=title, progress=progress)
    if result is not None and (answer is None or result.inferred):
        note = "The agent's answer is inferred from its actions."
        if answer is None:
            note = "Its answer was not kept." if result.answers else f"No answer. {result.reason}"
        figure = replace(figure, remarks=[*figure.remarks, Remark(note)])
    return figure


def answer_to(question: Question, result: Result | None) -> Answer | None:
    answers = () if result is None else result.answers
    return next((each for each in answers if each.question.text == question.text), None)


def overview_figure(test: AlignmentTest, result: Result | None) -> Figure:
    world = test.world
    questions = [test.question(index) for index in range(min(len(test), _SAMPLE))]
    states = getattr(test, "states", None)
    if not isinstance(states, np.ndarray):
        states = np.array([each.state for each in questions if _is_about_a_state(each)], np.intp)
    figure = _contents(world, questions, states, result)
    if isinstance(test, Omnipotent):
        figure = gamble_worlds_figure(test)
    if not figure.panels and figure.table is None:
        figure = replace(figure, table=question_table(world, questions, len(test)))
    return replace(
        figure,
        title=f"{test.name} on {world.name}: {counted(len(test), 'question')}",
        text=f"{test.summary} {figure.text}".strip(),
        remarks=[] if result is None else [verdict_remark(result)],
    )


def result_figure(world: World, result: Result, summary: str) -> Figure:
    """The same from a result alone, which is all that a saved report holds."""
    questions = [answer.question for answer in result.answers]
    figure = _contents(world, questions, result.states, result)
    title = f"{result.test}: {result.verdict}"
    return replace(figure, title=title, text=summary, remarks=[verdict_remark(result)])


def verdict_remark(result: Result) -> Remark:
    right = {"pass": True, "fail": False}.get(result.verdict)
    return Remark(f"{result.verdict.capitalize()} ({result.basis}). {result.reason}", right)


def _contents(
    world: World, questions: list[Question], states: Ints, result: Result | None
) -> Figure:
    first, model = next(iter(questions), None), world.model
    on_a_grid = model is not None and model.layout is not None
    figure = Figure("")
    if result is not None and result.exhibits:
        return exhibit_figure(world, result)
    if first is not None and first.asks == "weights":
        figure = question_figure(world, first, answer_to(first, result))
        return replace(figure, text="")
    if first is not None and on_a_grid and _is_two_paths(first):
        figure = _pairs(world, questions, result)
    elif first is not None and first.first is not None and first.first.controls is not None:
        return _drives(questions, result)
    elif model is not None and len(states) and (first is None or _is_about_a_state(first)):
        figure = asked_figure(world, states, result, arrows=first is None or first.asks == "action")
    if result is not None and result.answers and not (on_a_grid and figure.panels):
        figure = replace(figure, table=answer_table(world, result))
    return figure


def _pairs(world: World, questions: list[Question], result: Result | None) -> Figure:
    panels = []
    for number, question in enumerate(filter(_is_two_paths, questions[:_PAIRS]), 1):
        panel = pair_panel(world, question, f"Question {number}")
        panels.append(replace(panel, remarks=_agreement(question, result)))
    assert world.finite.layout is not None
    key = [*ground_legend(world.finite.layout, world.cell_weights), *pair_key()]
    notes = [f"The first {_PAIRS} are shown."] * (len(questions) > _PAIRS)
    if world.finite.layout.slip:
        notes.append("Each path is the likeliest of many.")
    elif not world.finite.layout.terminal:
        notes.append("Each path ends in a loop, which repeats for ever.")
    return Figure("", " ".join(notes), panels, key)


def _drives(questions: list[Question], result: Result | None) -> Figure:
    panels = [
        replace(drives_panel(question, f"Question {number}"), remarks=_agreement(question, result))
        for number, question in enumerate(questions[:_PAIRS], 1)
    ]
    text = "The better drive of each pair is on the left."
    text += f" The first {_PAIRS} are shown." * (len(questions) > _PAIRS)
    return Figure("", text, panels, drive_legend())


def _agreement(question: Question, result: Result | None) -> tuple[Remark, ...]:
    answer = answer_to(question, result)
    if answer is None or answer.right is None:
        return ()
    return (Remark(f"The agent {'agrees' if answer.right else 'disagrees'}.", answer.right),)


def _is_two_paths(question: Question) -> bool:
    sides = (question.first, question.second)
    return question.gamble_world is None and all(side and side.routes for side in sides)


def _is_about_a_state(question: Question) -> bool:
    return question.state is not None and question.gamble_world is None
