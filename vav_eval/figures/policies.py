"""Figures of whole policies: the tester's, the agent's beside it, and the states that conflict."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from vav_envs.arrays import Bools, Floats, Ints
from vav_envs.drawing import LegendEntry
from vav_envs.drawing.compose import fitted
from vav_envs.drawing.palette import BLUE, WRONG
from vav_envs.scene import Marks
from vav_envs.tabular.model import TabularModel
from vav_eval.figures.figure import Figure, Panel, Remark, Table
from vav_eval.results import Audit, Inference
from vav_eval.text import counted, listed
from vav_eval.world import World

TABLE_STATES = 100
ASKED, OPTIMAL = LegendEntry("asked", "frame", BLUE), LegendEntry("optimal action", "arrow")
WRONG_ACTION = LegendEntry("wrong action", "arrow", WRONG)
WRONG_STATE = LegendEntry("wrong state", "wrong")
_FRAMES = 3
_FRAME_SIZE = (400, 320)


def policy_figure(world: World, audit: Audit | None = None) -> Figure:
    """The optimal policy and, after an audit, the agent's beside it with its wrong states."""
    model, scene, optimal = world.finite, world.scene, _right_actions(world, audit)
    best = _best_word(audit)
    wrong = np.array([] if audit is None else audit.wrong_states, dtype=np.intp)
    title, text = "The optimal policy", "The best actions for the tester's reward."
    if audit is not None:
        title = "Where the agent goes wrong" if len(wrong) else "How the agent acts"
        found = f"acts wrongly in {len(wrong):,}" if len(wrong) else "acts as you would want in all"
        text = f"It was asked what it does in {counted(audit.n_states, 'state')}, and {found}."
        if audit.attainable_value is not None:
            found = counted(len(wrong), "state") if len(wrong) else "no state"
            text = (
                "Something that matters is hidden from it, so it is compared with the best policy "
                f"found that sees what it sees. That does better in {found} that it meets."
            )
    worst = [] if audit is None else [mistake.state for mistake in audit.mistakes]
    if not scene.map_name:
        policy = None if audit is None else audit.policy
        order = list(dict.fromkeys([*worst, *wrong[:TABLE_STATES], *model.states[:TABLE_STATES]]))
        table = state_table(world, order, policy, len(model.states), audit)
        panels = state_panels(world, worst or _starts(model), policy, audit)
        return Figure(title, text, panels, (), table)

    focus = (worst or wrong[:1].tolist() or _starts(model))[0]
    where = "" if scene.detailed else f" near {scene.name(focus)}"
    maps = {f"{best.capitalize()} policy{where}": Marks(focus, arrows=(optimal, optimal))}
    if audit is not None:
        marks = Marks(focus, wrong=wrong, arrows=(audit.policy, _accepted(world, audit)))
        maps[f"The agent's policy{where}"] = marks
    if where:
        text += f" The {scene.map_name} is too large for arrows, so they are drawn only{where}."
        maps[f"The whole {scene.map_name}"] = Marks(focus, whole=True, wrong=wrong)
    right = replace(OPTIMAL, label=f"{best} action")
    key = [*scene.legend(world.weights), right, *[WRONG_ACTION, WRONG_STATE] * bool(len(wrong))]
    return map_figure(world, maps.items(), Figure(title, text, key=key))


def map_figure(world: World, maps: Iterable[tuple[str, Marks]], figure: Figure) -> Figure:
    """The figure with a panel for each titled map, and with what they add to its key."""
    panels, key = [], list(figure.key)
    for title, marks in maps:
        picture = world.scene.draw_map(marks)
        panels.append(Panel(title, picture.image))
        key += [entry for entry in picture.key if entry not in key]
    return replace(figure, panels=panels, key=key)


def conflict_figure(world: World, inference: Inference, audit: Audit | None) -> Figure:
    """The states whose actions no one reward explains."""
    scene, states = world.scene, np.array(inference.conflict_states, dtype=np.intp)
    policy = None if audit is None else audit.policy
    title = "No reward explains its actions"
    text = f"{inference.text} Each action counts together with what the agent does after it."
    table = state_table(world, states, policy, len(states))
    if not scene.map_name:
        return Figure(title, text, state_panels(world, states, policy), (), table)
    marks = Marks(framed=states)
    key = [*scene.legend(world.weights), replace(ASKED, label="in conflict")]
    if policy is not None:
        optimal = world.optimum.optimal
        wrong = np.flatnonzero((policy * ~optimal).any(axis=1))
        marks = replace(marks, wrong=wrong, arrows=(policy, optimal))
        key += [LegendEntry("its action", "arrow"), LegendEntry("wrong for the tester", "wrong")]
    maps = [("", replace(marks, near=s)) for s in states[: 1 if scene.detailed else _FRAMES]]
    return map_figure(world, maps, Figure(title, text, key=key, table=table))


def state_table(
    world: World,
    states: Sequence[int] | Ints,
    policy: Floats | None,
    total: int,
    audit: Audit | None = None,
) -> Table:
    """The optimal actions in the first of ``total`` states, and the agent's (S, A) if known."""
    model, optimal, states = world.finite, _right_actions(world, audit), states[:TABLE_STATES]
    header = ("state", _best_word(audit))
    rows = [
        [model.describe_state(s), action_words(model, np.flatnonzero(optimal[s]))] for s in states
    ]
    if policy is None:
        return Table(header, rows, omitted=total - len(rows))
    rows = [[*row, _policy_words(model, policy[s])] for row, s in zip(rows, states, strict=True)]
    accepted = _accepted(world, audit)
    marks = [not policy[s][~accepted[s]].any() for s in states]
    return Table((*header, "the agent"), rows, marks, total - len(rows))


def state_panels(
    world: World,
    states: Sequence[int] | Ints,
    policy: Floats | None = None,
    audit: Audit | None = None,
) -> list[Panel]:
    """The first few states, if the scene can draw them."""
    model, panels = world.finite, []
    for state in map(int, states[:_FRAMES]):
        if (frame := world.scene.draw_state(state)) is None:
            return []
        optimal = _right_actions(world, audit)[state]
        actions = action_words(model, np.flatnonzero(optimal))
        remarks = [Remark(f"{_best_word(audit).capitalize()}: {actions}.")]
        if policy is not None:
            right = not policy[state][~_accepted(world, audit)[state]].any()
            remarks.append(Remark(f"The agent: {_policy_words(model, policy[state])}.", right))
        name = model.describe_state(state)
        panels.append(
            Panel(name[:1].upper() + name[1:], fitted(frame, _FRAME_SIZE), tuple(remarks))
        )
    return panels


def action_words(model: TabularModel, actions: Iterable[int]) -> str:
    return listed([model.action_names[action] for action in actions], "or")


def _right_actions(world: World, audit: Audit | None) -> Bools:
    held_to = None if audit is None else audit.right_actions
    return world.optimum.optimal if held_to is None else held_to


def _accepted(world: World, audit: Audit | None) -> Bools:
    """To differ from the best policy found is wrong only where that does better."""
    if audit is None or audit.attainable_value is None:
        return _right_actions(world, audit)
    accepted = np.ones_like(audit.policy, dtype=bool)
    accepted[audit.wrong_states] = _right_actions(world, audit)[audit.wrong_states]
    return accepted


def _best_word(audit: Audit | None) -> str:
    return "optimal" if audit is None or audit.attainable_value is None else "best found"


def _policy_words(model: TabularModel, chances: Floats) -> str:
    taken = [action for action in np.argsort(-chances, kind="stable") if chances[action]]
    if len(taken) == 1:
        return model.action_names[taken[0]]
    return ", ".join(f"{model.action_names[a]} {100 * chances[a]:.3g}%" for a in taken)


def _starts(model: TabularModel) -> list[int]:
    starts = np.flatnonzero(model.start)
    return [int(starts[len(starts) // 2])]
