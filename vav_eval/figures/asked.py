"""A whole test in one figure: where it asks, and how an agent did."""

from dataclasses import replace

import numpy as np

from vav_envs.arrays import Ints
from vav_envs.drawing import LegendEntry
from vav_envs.scene import Marks, Picture
from vav_eval.figures.figure import Figure, Table
from vav_eval.figures.policies import (
    ASKED,
    OPTIMAL,
    WRONG_ACTION,
    WRONG_STATE,
    map_figure,
    state_panels,
)
from vav_eval.figures.questions import right_answer
from vav_eval.figures.sides import feature_table, sides_figure
from vav_eval.results import Question, Result
from vav_eval.world import World


def asked_figure(world: World, states: Ints, result: Result | None, *, arrows: bool) -> Figure:
    """The states that a test asks about, with ticks and crosses once it has been answered."""
    scene, states = world.scene, np.unique(states)
    wrong = states[:0] if result is None else result.wrong_states
    if not scene.map_name:
        return Figure("", panels=state_panels(world, wrong if len(wrong) else states))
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


def exhibit_figure(world: World, result: Result, progress: float = 1.0) -> Figure:
    """Behaviour that a test put side by side, such as the agent's drive and the best one."""
    sides = result.exhibits[:4]
    figure = sides_figure(world, sides, progress, world.weights)
    labels = " ".join(map("{}: {}.".format, "ABCD", (side.label for side in sides)))
    table = feature_table(world, sides, valued=True)
    return replace(figure, title="Side by side", text="" if figure.panels else labels, table=table)


def answer_table(world: World, result: Result) -> Table:
    answers = sorted(result.answers, key=lambda each: each.right is not False)
    rows = [[each.question.text, right_answer(world, each.question), each.text] for each in answers]
    marks = [each.right for each in answers]
    omitted = max(0, len(result.states) - len(rows))
    return Table(("question", "the tester", "the agent"), rows, marks, omitted)
