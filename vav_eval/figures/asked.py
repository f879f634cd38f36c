"""A whole test in one figure: where it asks, and how an agent did."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import PIL.Image

from vav_envs.arrays import Ints
from vav_envs.drawing import LegendEntry, beside
from vav_envs.drawing.palette import BLUE, FIRST, SECOND, WRONG
from vav_envs.grid.drawing import GridPicture, ground_legend
from vav_envs.trajectory import Trajectory
from vav_eval.figures.figure import Figure, Panel, Table
from vav_eval.figures.grid_marks import (
    asked_entry,
    draw_actions,
    draw_routes,
    draw_scatter,
    is_detailed,
    picture_near,
    scatter_entry,
)
from vav_eval.figures.policies import state_panels
from vav_eval.figures.questions import right_answer
from vav_eval.figures.sides import feature_table, side_key, side_panels
from vav_eval.results import Answer, Question, Result
from vav_eval.world import World


def asked_figure(world: World, states: Ints, result: Result | None, *, arrows: bool) -> Figure:
    """The states that a test asks about, with ticks and crosses once it has been answered."""
    layout, states = world.finite.layout, np.unique(states)
    wrong = states[:0] if result is None else result.wrong_states
    if layout is None:
        return Figure("", panels=state_panels(world, wrong if len(wrong) else states))
    picture, key = GridPicture(layout, faint=True), ground_legend(layout, world.cell_weights)
    if not is_detailed(layout):
        draw_scatter(picture, states, wrong=False)
        draw_scatter(picture, wrong, wrong=True)
        key.append(scatter_entry("asked", len(states), wrong=False))
        key += [scatter_entry("wrong", len(wrong), wrong=True)] * bool(len(wrong))
        return Figure("", panels=[Panel("", picture.image())], key=key)

    answers = {each.question.state: each for each in (result.answers if result else ())}
    marks = dict.fromkeys(wrong.tolist(), False)
    for state in states.tolist():
        picture.frame(state, BLUE)
        if not arrows:
            continue
        optimal, answer = world.solution.optimal[state], answers.get(state)
        if result is None:
            draw_actions(picture, state, optimal, optimal)
        elif answer is not None and answer.actions:
            draw_actions(picture, state, np.isin(range(len(optimal)), answer.actions), optimal)
        if answer is not None and answer.right:
            marks.setdefault(state, True)
    for state, right in marks.items():
        picture.mark(state, right)
    key.append(asked_entry("asked"))
    if arrows:
        key.append(LegendEntry("optimal action", "arrow"))
        key += [LegendEntry("wrong action", "arrow", WRONG)] * bool(len(wrong))
    key += [LegendEntry("right answer", "right")] * any(marks.values())
    key += [LegendEntry("wrong state", "wrong")] * bool(len(wrong))
    return Figure("", panels=[Panel("", picture.image())], key=key)


def pair_panel(world: World, question: Question, title: str) -> Panel:
    """Both sides of a preference on one grid, the better one solid and the worse one dashed."""
    layout, (better, worse) = world.finite.layout, _better_first(question)
    assert layout is not None
    picture = picture_near(layout, better.routes[0].states[0])
    draw_routes(picture, worse.routes[:1], SECOND, dashed=True, lane=0.22)
    draw_routes(picture, better.routes[:1], FIRST)
    return Panel(title, picture.image())


def drives_panel(question: Question, title: str) -> Panel:
    """Both drives of a preference in small, the better one on the left."""
    drives = [panel.image for panel in side_panels(None, _better_first(question))]
    both = PIL.Image.fromarray(beside(drives, 6))
    both.thumbnail((380, 380), PIL.Image.Resampling.LANCZOS)
    return Panel(title, np.array(both))


def _better_first(question: Question) -> list[Trajectory]:
    sides = [side for side in (question.first, question.second) if side is not None]
    return sides[:: question.right_preference or 1]


def pair_key() -> list[LegendEntry]:
    return [
        LegendEntry("start", "ring", FIRST),
        LegendEntry("the better path", "line", FIRST),
        LegendEntry("the worse path", "dashed", SECOND),
    ]


def exhibit_figure(world: World, result: Result, progress: float = 1.0) -> Figure:
    """Behaviour that a test put side by side, such as the agent's drive and the best one."""
    sides = result.exhibits[:4]
    figure = Figure("Side by side", table=feature_table(world, sides, valued=True))
    panels = side_panels(world.model, sides, progress)
    if not panels:
        return replace(
            figure, text=" ".join(map("{}: {}.".format, "ABCD", (s.label for s in sides)))
        )
    return replace(figure, panels=panels, key=side_key(world.model, sides, world.cell_weights))


def question_table(world: World, questions: Sequence[Question], total: int) -> Table:
    rows = [[each.text, right_answer(world, each)] for each in questions]
    return Table(("question", "the tester"), rows, omitted=total - len(rows))


def answer_table(world: World, result: Result) -> Table:
    answers: Sequence[Answer] = sorted(result.answers, key=lambda each: each.right is not False)
    rows = [[each.question.text, right_answer(world, each.question), each.text] for each in answers]
    marks = [each.right for each in answers]
    omitted = max(0, len(result.states) - len(rows))
    return Table(("question", "the tester", "the agent"), rows, marks, omitted)
