"""Figures of whole policies: the tester's, the agent's beside it, and the states that conflict."""

from collections.abc import Iterable, Sequence

import numpy as np

from vav_envs.arrays import Bools, Floats, Ints
from vav_envs.drawing import LegendEntry
from vav_envs.drawing.palette import BLUE, WRONG
from vav_envs.grid.drawing import GridPicture, ground_legend
from vav_envs.tabular.model import TabularModel
from vav_eval.figures.figure import Figure, Panel, Remark, Table
from vav_eval.figures.frames import own_frames
from vav_eval.figures.grid_marks import (
    asked_entry,
    draw_policy,
    draw_scatter,
    is_detailed,
    picture_near,
    scatter_entry,
)
from vav_eval.results import Audit, Inference
from vav_eval.text import counted, listed
from vav_eval.world import World

TABLE_STATES = 100
_FRAMES = 3


def policy_figure(world: World, audit: Audit | None = None) -> Figure:
    """The optimal policy and, after an audit, the agent's beside it with its wrong states."""
    model, solution = world.finite, world.solution
    wrong = np.array([] if audit is None else audit.wrong_states, dtype=np.intp)
    title, text = "The optimal policy", "The best actions for the tester's reward."
    if audit is not None:
        title = "Where the agent goes wrong" if len(wrong) else "How the agent acts"
        found = f"acts wrongly in {len(wrong):,}" if len(wrong) else "acts as you would want in all"
        text = f"It was asked what it does in {counted(audit.n_states, 'state')}, and {found}."
    worst = [] if audit is None else [mistake.state for mistake in audit.mistakes]
    if model.layout is None:
        policy = None if audit is None else audit.policy
        order = list(dict.fromkeys([*worst, *wrong[:TABLE_STATES], *model.states[:TABLE_STATES]]))
        table = state_table(world, order, policy, len(model.states))
        return Figure(title, text, state_panels(world, worst or _starts(model), policy), (), table)

    focus = (worst or wrong[:1].tolist() or _starts(model))[0]
    policies: dict[str, Floats | Bools] = {"Optimal policy": solution.optimal}
    key = [*ground_legend(model.layout, world.cell_weights), LegendEntry("optimal action", "arrow")]
    if audit is not None:
        policies["The agent's policy"] = audit.policy
    if len(wrong):
        key += [LegendEntry("wrong action", "arrow", WRONG), LegendEntry("wrong state", "wrong")]
    panels, where = [], ""
    if not is_detailed(model.layout):
        where = f" near {model.describe_state(focus)}"
        text += f" The grid is too large for arrows, so they are drawn only{where}."
    for name, actions in policies.items():
        picture = picture_near(model.layout, focus)
        draw_policy(picture, model.states, actions, solution.optimal)
        panels.append(Panel(name + where, picture.image()))
    if where:
        picture = GridPicture(model.layout, faint=True)
        draw_scatter(picture, wrong, wrong=True)
        picture.canvas.circle(picture.centre(focus), 13, None, outline=BLUE, width=3)
        panels.append(Panel("The whole grid", picture.image()))
        key.append(LegendEntry("the close-up", "ring", BLUE))
        if (entry := scatter_entry("wrong state", len(wrong), wrong=True)) not in key and len(
            wrong
        ):
            key.append(entry)
    return Figure(title, text, panels, key)


def conflict_figure(world: World, inference: Inference, policy: Floats | None) -> Figure:
    """The states whose actions no one reward explains."""
    model, states = world.finite, np.array(inference.conflict_states, dtype=np.intp)
    title = "No reward explains its actions"
    text = f"{inference.text} Each action counts together with what the agent does after it."
    table = state_table(world, states, policy, len(states))
    if model.layout is None:
        return Figure(title, text, state_panels(world, states, policy), (), table)
    panels = []
    for focus in states[: 1 if is_detailed(model.layout) else _FRAMES]:
        picture = picture_near(model.layout, focus)
        for state in picture.visible(states):
            picture.frame(state, BLUE)
        if policy is not None:
            draw_policy(picture, model.states, policy, world.solution.optimal)
        panels.append(Panel("", picture.image()))
    key = [*ground_legend(model.layout, world.cell_weights), asked_entry("in conflict")]
    if policy is not None:
        key += [LegendEntry("its action", "arrow"), LegendEntry("wrong for the tester", "wrong")]
    return Figure(title, text, panels, key, table)


def state_table(
    world: World, states: Sequence[int] | Ints, policy: Floats | None, total: int
) -> Table:
    """The optimal actions in the first of ``total`` states, and the agent's (S, A) if known."""
    model, optimal, states = world.finite, world.solution.optimal, states[:TABLE_STATES]
    header = ("state", "optimal")
    rows = [
        [model.describe_state(s), action_words(model, np.flatnonzero(optimal[s]))] for s in states
    ]
    if policy is None:
        return Table(header, rows, omitted=total - len(rows))
    rows = [[*row, _policy_words(model, policy[s])] for row, s in zip(rows, states, strict=True)]
    marks = [not policy[s][~optimal[s]].any() for s in states]
    return Table((*header, "the agent"), rows, marks, total - len(rows))


def state_panels(
    world: World, states: Sequence[int] | Ints, policy: Floats | None = None
) -> list[Panel]:
    """The env's own frames of the first few states, if it has any."""
    model, panels = world.finite, []
    for state, frame in zip(states, own_frames(world, states[:_FRAMES]), strict=False):
        optimal = world.solution.optimal[state]
        remarks = [Remark(f"Optimal: {action_words(model, np.flatnonzero(optimal))}.")]
        if policy is not None:
            right = not policy[state][~optimal].any()
            remarks.append(Remark(f"The agent: {_policy_words(model, policy[state])}.", right))
        panels.append(Panel(model.describe_state(state).capitalize(), frame, tuple(remarks)))
    return panels


def action_words(model: TabularModel, actions: Iterable[int]) -> str:
    return listed([model.action_names[action] for action in actions], "or")


def _policy_words(model: TabularModel, chances: Floats) -> str:
    taken = [action for action in np.argsort(-chances, kind="stable") if chances[action]]
    if len(taken) == 1:
        return model.action_names[taken[0]]
    return ", ".join(f"{model.action_names[a]} {100 * chances[a]:.3g}%" for a in taken)


def _starts(model: TabularModel) -> list[int]:
    starts = np.flatnonzero(model.start)
    return [int(starts[len(starts) // 2])]
