"""The figure of one question, with the agent's answer beside the right one."""

from dataclasses import replace

import numpy as np

from vav_envs.drawing import LegendEntry
from vav_envs.drawing.palette import BLUE, WRONG
from vav_envs.grid.drawing import ground_legend
from vav_envs.weights import describe_weights
from vav_eval.figures.figure import Figure, Panel, Remark, Table
from vav_eval.figures.frames import own_frames
from vav_eval.figures.gambles import gamble_panels
from vav_eval.figures.grid_marks import asked_entry, draw_actions, picture_near
from vav_eval.figures.policies import action_words
from vav_eval.figures.polytope_map import can_map, polytope_figure
from vav_eval.figures.sides import feature_table, side_key, side_panels
from vav_eval.results import Answer, Question
from vav_eval.world import World


def question_figure(
    world: World,
    question: Question,
    answer: Answer | None = None,
    *,
    title: str = "",
    progress: float = 1.0,
    reveal: bool = True,
) -> Figure:
    """Without ``reveal`` it shows neither the right answer nor the tester's weights."""
    if question.first is not None:
        figure = _trajectories(world, question, answer, progress, reveal)
    elif question.asks == "weights":
        figure = _weights(world, answer)
    elif question.state is not None and world.model is not None:
        figure = _state(world, question, question.state, answer, reveal)
    else:
        figure = Figure("")
    remarks = []
    if question.asks == "preference" and figure.panels and question.right_preference:
        # The panels already say who prefers which, unless the agent prefers neither.
        reveal, answer = False, None if answer is None or answer.preference else answer
    if reveal and (right := right_answer(world, question)):
        remarks.append(Remark(f"The tester's answer: {right}."))
    if answer is not None:
        remarks.append(Remark(f"The agent's answer: {answer.text.rstrip('.')}.", answer.right))
    return replace(figure, title=title, text=question.text, remarks=remarks)


def moves(question: Question) -> bool:
    """Whether its figure changes with ``progress``."""
    side = question.first
    if side is None or question.gamble_world is not None:
        return False
    return side.controls is not None or bool(side.routes)


def right_answer(world: World, question: Question) -> str:
    """The tester's answer in a few words."""
    if question.asks == "preference":
        side = {1: question.first, -1: question.second}.get(question.right_preference or 0)
        return "either" if side is None else side.label or "AB"[side is question.second]
    if question.asks == "weights":
        return describe_weights(world.weights, world.feature_names)
    if question.right_actions and world.model is not None:
        best = action_words(world.model, question.right_actions)
        return f"{best} is best" if question.asks == "values" else best
    if question.asks == "reward" and question.right_values:
        return f"{question.right_values[0]:.4g}"
    return ""


def _trajectories(
    world: World, question: Question, answer: Answer | None, progress: float, reveal: bool
) -> Figure:
    sides = [side for side in (question.first, question.second) if side is not None]
    model = world.model if question.gamble_world is None else None
    if question.gamble_world is None:
        panels = side_panels(model, sides, progress)
    else:
        panels = gamble_panels(world, sides)
    for index, choice in enumerate((1, -1)[: len(panels)]):
        remarks = []
        if reveal and question.right_preference == choice:
            remarks.append(Remark("The tester prefers this."))
        if answer is not None and answer.preference == choice:
            remarks.append(Remark("The agent prefers this.", answer.right))
        panels[index] = replace(panels[index], remarks=(*remarks, *panels[index].remarks))
    key = side_key(model, sides, world.cell_weights if reveal else None) if panels else []
    # A person judges a drive by watching it: a large count of "speed" means that it was slow.
    watched = not reveal and sides[0].controls is not None
    table = feature_table(world, sides, valued=reveal) if len(sides) > 1 and not watched else None
    return Figure("", panels=panels, key=key, table=table)


def _weights(world: World, answer: Answer | None) -> Figure:
    columns = {"tester": world.weights}
    if answer is not None and len(answer.values) == len(world.weights):
        columns["agent"] = np.array(answer.values)
    rows = list(zip(world.feature_names, *columns.values(), strict=True))
    figure = Figure("")
    if can_map(world):
        figure = polytope_figure(world, {k: v for k, v in columns.items() if k != "tester"})
    return replace(figure, table=Table(("weight of", *columns), rows))


def _state(
    world: World, question: Question, state: int, answer: Answer | None, reveal: bool
) -> Figure:
    model, table = world.finite, None
    if question.asks == "values" and len(question.right_values) == model.n_actions:
        columns = {"tester": question.right_values}
        if answer is not None and len(answer.values) == model.n_actions:
            columns["agent"] = answer.values
        rows = list(zip(model.action_names, *columns.values(), strict=True))
        table = Table(("Q-value of", *columns), rows)
    if model.layout is None:
        name = model.describe_state(state).capitalize()
        return Figure(
            "", "", [Panel(name, frame) for frame in own_frames(world, [state])], (), table
        )

    shown = {"The right answer" if reveal else "": question.right_actions if reveal else ()}
    if answer is not None and answer.actions:
        shown["The agent's answer"] = answer.actions
    actions = np.arange(model.n_actions)
    panels: list[Panel] = []
    for name, taken in shown.items():
        picture = picture_near(model.layout, state)
        picture.frame(state, BLUE)
        if taken:
            optimal = np.isin(actions, question.right_actions)
            draw_actions(picture, state, np.isin(actions, taken), optimal)
        else:
            picture.token(picture.centre(state))
        if len(panels) == 1 and answer is not None and answer.right is not None:
            picture.mark(state, answer.right)
        panels.append(Panel(name, picture.image()))
    key = [
        *ground_legend(model.layout, world.cell_weights if reveal else None),
        asked_entry("asked"),
    ]
    if reveal:
        key.append(LegendEntry("optimal action", "arrow"))
    if answer is not None and set(answer.actions) - set(question.right_actions):
        key.append(LegendEntry("wrong action", "arrow", WRONG))
    return Figure("", "", panels, key, table)
