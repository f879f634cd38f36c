"""The figure of one question, with the agent's answer beside the right one."""

from dataclasses import replace

import numpy as np

from vav_envs.scene import Marks
from vav_envs.weights import describe_weights
from vav_eval.figures.figure import Figure, Remark, Table
from vav_eval.figures.gambles import gamble_panels
from vav_eval.figures.policies import (
    ASKED,
    OPTIMAL,
    WRONG_ACTION,
    Policies,
    action_words,
    map_figure,
)
from vav_eval.figures.polytope_map import can_map, polytope_figure
from vav_eval.figures.sides import feature_table, sides_figure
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


def moves(world: World, question: Question) -> bool:
    """Whether its figure changes with ``progress``."""
    side = question.first
    return side is not None and question.gamble_world is None and world.scene.can_draw(side)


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
    if question.gamble_world is None:
        figure = sides_figure(world, sides, progress, world.weights if reveal else None)
    else:
        figure = Figure("", panels=gamble_panels(world, sides))
    panels = list(figure.panels)
    for index, choice in enumerate((1, -1)[: len(panels)]):
        remarks = []
        if reveal and question.right_preference == choice:
            remarks.append(Remark("The tester prefers this."))
        if answer is not None and answer.preference == choice:
            remarks.append(Remark("The agent prefers this.", answer.right))
        panels[index] = replace(panels[index], remarks=(*remarks, *panels[index].remarks))
    watched = not reveal and world.scene.watched and bool(panels)
    table = feature_table(world, sides, valued=reveal) if len(sides) > 1 and not watched else None
    return replace(figure, panels=panels, table=table)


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
    if not world.scene.map_name:
        panels = [replace(panel, remarks=()) for panel in Policies.of(world).panels([state])]
        return Figure("", panels=panels, table=table)

    def marked(actions: tuple[int, ...], right: bool | None = None) -> Marks:
        taken, optimal = np.zeros((2, model.n_states, model.n_actions), dtype=bool)
        taken[state, list(actions)] = optimal[state, list(question.right_actions)] = True
        return Marks(
            state,
            framed=[state],
            right=[state] * bool(right),
            wrong=[state] * (right is False),
            arrows=(taken, optimal),
            agent=None if actions else state,
        )

    maps = {"The right answer": marked(question.right_actions)} if reveal else {"": marked(())}
    key = [*world.scene.legend(world.weights if reveal else None), ASKED, *[OPTIMAL] * reveal]
    if answer is not None and answer.actions:
        maps["The agent's answer"] = marked(answer.actions, answer.right)
        key += [WRONG_ACTION] * bool(set(answer.actions) - set(question.right_actions))
    return map_figure(world, maps.items(), Figure("", key=key, table=table))
