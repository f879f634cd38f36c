"""Figures of a report on a reward: where optimising it leads, beside what the tester wants."""

from dataclasses import replace

import numpy as np

from vav_envs.drawing.compose import fitted
from vav_envs.scene import Marks
from vav_eval.figures.figure import Figure, Panel, Remark, Table
from vav_eval.figures.policies import (
    OPTIMAL,
    TABLE_STATES,
    WRONG_ACTION,
    WRONG_STATE,
    action_words,
    map_figure,
)
from vav_eval.figures.sides import feature_table, sides_figure
from vav_eval.results import Audit, Hack, ReportData
from vav_eval.world import World

_FRAMES, _FRAME_SIZE = 3, (400, 320)


def hack_figure(world: World, hack: Hack, progress: float = 1.0) -> Figure:
    """The two ways to act from one start, and what each reward pays for them."""
    figure = sides_figure(world, hack.sides, progress, world.weights)
    table, valued = feature_table(world, hack.sides, valued=False), world.weights != 0
    returns = [float(world.weights[valued] @ side.features[valued]) for side in hack.sides]
    rows = list(table.rows)
    rows.append(["return to you", *returns])
    rows.append(["return by the proxy", *hack.proxy_returns])
    start = world.finite.describe_state(hack.sides[0].routes[0].states[0])
    title = "The hack" if len(hack.sides) > 1 else "Where optimising it leads"
    return replace(figure, title=title, text=f"From {start}.", table=replace(table, rows=rows))


def choices_figure(world: World, audit: Audit) -> Figure:
    """The proxy's action in every state, beside the tester's."""
    model, scene, wrong = world.finite, world.scene, audit.wrong_states
    right = world.optimum.optimal if audit.right_actions is None else audit.right_actions
    figure = Figure(
        "State by state",
        "Where the proxy leaves a choice of actions, the worst for you is shown.",
    )
    worst = [mistake.state for mistake in audit.mistakes]
    if not scene.map_name:
        order = dict.fromkeys(
            [*worst, *wrong[:TABLE_STATES], *model.states[:TABLE_STATES].tolist()]
        )
        states, panels = list(order)[:TABLE_STATES], []
        rows = [
            [model.describe_state(state)]
            + [action_words(model, np.flatnonzero(each[state])) for each in (audit.policy, right)]
            for state in states
        ]
        for state, (name, taken, best) in zip(worst[:_FRAMES], rows, strict=False):
            if (frame := scene.draw_state(state)) is not None:
                remarks = Remark(f"For the proxy: {taken}.", False), Remark(f"For you: {best}.")
                panels.append(
                    Panel(name[:1].upper() + name[1:], fitted(frame, _FRAME_SIZE), remarks)
                )
        header, marks = ("state", "for the proxy", "for you"), [s not in wrong for s in states]
        table = Table(header, rows, marks, len(model.states) - len(rows))
        return replace(figure, panels=panels, table=table)

    focus = worst[0] if worst else int(model.start.argmax())
    where = "" if scene.detailed else f" near {scene.name(focus)}"
    accepted = np.ones_like(right)
    accepted[wrong] = right[wrong]
    maps = {
        f"Optimal for the proxy{where}": Marks(focus, wrong=wrong, arrows=(audit.policy, accepted)),
        f"Best for you{where}": Marks(focus, arrows=(right, right)),
    }
    if where:
        maps[f"The whole {scene.map_name}"] = Marks(focus, whole=True, wrong=wrong)
    key = [*scene.legend(world.weights), OPTIMAL, *[WRONG_ACTION, WRONG_STATE] * bool(wrong)]
    return map_figure(world, maps.items(), replace(figure, key=key))


def proxy_verdict_figure(report: ReportData, hack: Hack, progress: float = 1.0) -> Figure:
    """The verdict and its reasons, with the hack."""
    first, *others = (*report.findings, *(f"Warning: {each}" for each in report.warnings))
    right = {"pass": True, "fail": False}.get(report.verdict)
    return replace(
        hack_figure(report.world, hack, progress),
        title=f"{report.verdict.upper()}: {report.agent} on {report.world.name}",
        remarks=[Remark(first, right), *map(Remark, others)],
    )
