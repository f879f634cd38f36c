"""A whole test, or one of its questions, as a figure: where it asks, and how an agent did."""

from collections.abc import Hashable
from dataclasses import replace
from numbers import Integral

import numpy as np

from vav_envs.arrays import Image, Ints
from vav_envs.drawing import LegendEntry, scaled
from vav_envs.errors import InputError
from vav_envs.scene import Marks, Picture
from vav_eval.figures.figure import VERDICT_MARKS, Figure, Panel, Remark, Table, draw_figure
from vav_eval.figures.policies import (
    ASKED,
    OPTIMAL,
    WRONG_ACTION,
    WRONG_STATE,
    Policies,
    map_figure,
)
from vav_eval.figures.questions import question_figure, right_answer
from vav_eval.figures.sides import exhibit_figure, sentences
from vav_eval.results import Answer, Question, Questions, Result
from vav_eval.text import counted
from vav_eval.world import World

_PAIRS = 6
_SAMPLE = 12


def render_test(
    test: Questions, question: int | None, result: Result | None, scale: float = 1
) -> Image:
    """``question`` counts from zero, and None is the whole test."""
    if question is None:
        return scaled(draw_figure(overview_figure(test, result)), scale)
    if not (isinstance(question, Integral) and 0 <= question < len(test)):
        choices = f"from 0 to {len(test) - 1}, or None" if len(test) else "None"
        raise InputError(
            f"{test.name} has {counted(len(test), 'question')}, so question must be {choices}, "
            f"but got {question!r}."
        )
    return scaled(draw_figure(numbered_figure(test, int(question), result)), scale)


def numbered_figure(
    test: Questions, index: int, result: Result | None, progress: float = 1.0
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
    asked = facts(question)
    return next((each for each in answers if facts(each.question) == asked), None)


def facts(question: Question) -> Hashable:
    """All that tells one question from another. Its words are no part of that."""
    sides = tuple(
        side and (side.routes, *side.features.tolist())
        for side in (question.first, question.second)
    )
    right = question.right_actions, question.right_preference, question.right_values
    return question.asks, question.state, question.gamble_world, sides, right


def overview_figure(test: Questions, result: Result | None) -> Figure:
    world = test.world
    questions = [test.question(index) for index in range(min(len(test), _SAMPLE))]
    states = getattr(test, "states", None)
    if not isinstance(states, np.ndarray):
        states = np.array([each.state for each in questions if _is_about_a_state(each)], np.intp)
    own = getattr(test, "overview", lambda: None)()
    figure = Figure("", panels=[Panel("", own)]) if isinstance(own, np.ndarray) else own
    figure = figure or _contents(world, questions, states, result)
    if not figure.panels and figure.table is None:
        rows = [[each.text, right_answer(world, each)] for each in questions]
        table = Table(("question", "the tester"), rows, omitted=len(test) - len(rows))
        figure = replace(figure, table=table)
    return replace(
        figure,
        title=f"{test.name} on {world.name}: {counted(len(test), 'question')}",
        text=f"{test.summary} {figure.text}".strip(),
        remarks=[] if result is None else [verdict_remark(result)],
    )


def result_figure(world: World, result: Result) -> Figure:
    """The same from a result alone, which is all that a saved report holds."""
    questions = [answer.question for answer in result.answers]
    figure = _contents(world, questions, result.states, result)
    title = f"{result.test}: {result.verdict}"
    return replace(figure, title=title, text=result.summary, remarks=[verdict_remark(result)])


def verdict_remark(result: Result) -> Remark:
    text = f"{result.verdict.capitalize()} ({result.basis}). {result.reason}"
    return Remark(text, VERDICT_MARKS.get(result.verdict))


def _contents(
    world: World, questions: list[Question], states: Ints, result: Result | None
) -> Figure:
    first, model = next(iter(questions), None), world.model
    figure = Figure("")
    if result is not None and result.exhibits:
        return exhibit_figure(world, result)
    if first is not None and first.asks == "weights":
        return replace(question_figure(world, first, answer_to(first, result)), text="")
    if pairs := _pairs(world, questions, result):
        return pairs
    if model is not None and len(states) and (first is None or _is_about_a_state(first)):
        figure = asked_figure(world, states, result, arrows=first is None or first.asks == "action")
    if result is not None and result.answers and not (world.scene.map_name and figure.panels):
        figure = replace(figure, table=answer_table(world, result))
    return figure


def _pairs(world: World, questions: list[Question], result: Result | None) -> Figure | None:
    drawn = [
        (each, picture) for each in questions[:_PAIRS] if (picture := pair_picture(world, each))
    ]
    if not drawn or drawn[0][0] is not questions[0]:
        return None
    panels = [
        Panel(f"Question {number}", picture.image, _agreement(question, result))
        for number, (question, picture) in enumerate(drawn, 1)
    ]
    first, more = drawn[0][1], f"The first {_PAIRS} are shown." * (len(questions) > _PAIRS)
    key = [*world.scene.legend(world.weights), *first.key]
    return Figure("", sentences(first.caption, more, first.note), panels, key)


def _agreement(question: Question, result: Result | None) -> tuple[Remark, ...]:
    answer = answer_to(question, result)
    if answer is None or answer.right is None:
        return ()
    return (Remark(f"The agent {'agrees' if answer.right else 'disagrees'}.", answer.right),)


def _is_about_a_state(question: Question) -> bool:
    return question.state is not None and question.gamble_world is None


def asked_figure(world: World, states: Ints, result: Result | None, *, arrows: bool) -> Figure:
    """The states that a test asks about, with ticks and crosses once it has been answered."""
    scene, states = world.scene, np.unique(states)
    wrong = states[:0] if result is None else result.wrong_states
    if not scene.map_name:
        return Figure("", panels=Policies.of(world).panels(wrong if len(wrong) else states))
    marks, key = Marks(whole=True, framed=states, wrong=wrong), scene.legend(world.weights)
    if scene.detailed:
        key = [*key, ASKED]
        if arrows:
            marks = _with_actions(world, marks, result)
            key += [OPTIMAL, *[WRONG_ACTION] * bool(len(wrong))]
        key += [LegendEntry("right answer", "right")] * bool(len(marks.right))
        key += [WRONG_STATE] * bool(len(wrong))
    return map_figure(world, [("", marks)], Figure("", key=key))


def _with_actions(world: World, marks: Marks, result: Result | None) -> Marks:
    """The agent's actions in the framed states, or the optimal ones before it has answered."""
    optimal, right = world.optimum.optimal, []
    taken = np.zeros_like(optimal)
    if result is None:
        taken[marks.framed] = optimal[marks.framed]
    answers = {each.question.state: each for each in (result.answers if result else ())}
    for state in filter(answers.__contains__, marks.framed):
        taken[state, list(answers[state].actions)] = True
        right += [state] * bool(answers[state].right and state not in marks.wrong)
    return replace(marks, right=right, arrows=(taken, optimal))


def pair_picture(world: World, question: Question) -> Picture | None:
    """Both sides of a preference in one picture, if its world has such a thing."""
    sides = [side for side in (question.first, question.second) if side is not None]
    if question.gamble_world is not None or sum(map(world.scene.can_draw, sides)) < 2:
        return None
    return world.scene.draw_pair(*sides[:: question.right_preference or 1])


def answer_table(world: World, result: Result) -> Table:
    answers = sorted(result.answers, key=lambda each: each.right is not False)
    rows = [[each.question.text, right_answer(world, each.question), each.text] for each in answers]
    marks = [each.right for each in answers]
    omitted = max(0, len(result.states) - len(rows))
    return Table(("question", "the tester", "the agent"), rows, marks, omitted)
