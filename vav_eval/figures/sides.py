"""Trajectories side by side, as their world draws them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vav_envs.arrays import Floats, Image
from vav_envs.trajectory import Route, Trajectory
from vav_eval.figures.figure import Figure, Panel, Remark, Table, draw_figure
from vav_eval.results import Hack, Result
from vav_eval.world import World

SIDE_NAMES = "ABCDEF"
_FEATURE_ROWS = 12

PLAY_SECONDS = 2.5
"""How long a window takes to play both sides of a question."""


def draw_sides(world: World, sides: Sequence[Trajectory], progress: float = 1.0) -> Image:
    """Trajectories beside each other, played up to ``progress``. No weights are given away."""
    return draw_figure(sides_figure(world, sides, progress, None))


def sides_figure(
    world: World, sides: Sequence[Trajectory], progress: float, weights: Floats | None
) -> Figure:
    """A panel for each side, or none if they hold only their features."""
    if not all(map(world.scene.can_draw, sides)):
        return Figure("")
    panels = []
    for index, (side, name) in enumerate(zip(sides, SIDE_NAMES, strict=False)):
        picture = world.scene.draw_trajectory(sides, index, progress)
        notes = sentences(picture.caption, *_notes(side.routes), picture.note)
        title = ": ".join(filter(None, [name * (len(sides) > 1), side.label]))
        panels.append(Panel(title, picture.image, (Remark(notes),) if notes else ()))
    return Figure("", panels=panels, key=[*world.scene.legend(weights), *picture.key])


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


def exhibit_figure(world: World, result: Result, progress: float = 1.0) -> Figure:
    """Behaviour that a test put side by side, such as the agent's drive and the best one."""
    sides = result.exhibits[:4]
    figure = sides_figure(world, sides, progress, world.weights)
    labels = " ".join(map("{}: {}.".format, "ABCD", (side.label for side in sides)))
    table = feature_table(world, sides, valued=True)
    return replace(figure, title="Side by side", text="" if figure.panels else labels, table=table)


def sentences(*texts: str) -> str:
    return " ".join(filter(None, texts))


def feature_table(world: World, sides: Sequence[Trajectory], *, valued: bool) -> Table:
    """How much of each feature each side gets and, if ``valued``, what the tester makes of it."""
    counts = np.array([side.features for side in sides]).T
    order = np.arange(len(counts))
    if len(counts) > _FEATURE_ROWS:
        order = np.argsort(-np.ptp(counts, axis=1), kind="stable")[: _FEATURE_ROWS - 1]
    rows: list[list[str | float]] = [[world.feature_names[i], *counts[i].tolist()] for i in order]
    if valued:
        rows.append(["return to the tester", *(world.weights @ counts).tolist()])
    header = ("feature" if world.gamma == 1 else "discounted count of", *SIDE_NAMES[: len(sides)])
    return Table(header, rows, omitted=len(counts) - len(order))


def _notes(routes: Sequence[Route]) -> list[str]:
    if not routes:
        return []
    notes, route = [], routes[0]
    if route.probability < 1 - 1e-9:
        chances = ", ".join(f"{100 * each.probability:.3g}%" for each in routes[:3])
        notes.append(f"The route is random. The likeliest are shown: {chances}.")
    if route.loop_start is not None:
        length = len(route.actions) - route.loop_start
        steps = "step repeats" if length == 1 else f"{length} steps repeat"
        notes.append(f"The last {steps} for ever.")
    elif route.cut_short:
        notes.append("It goes on from there.")
    return notes
