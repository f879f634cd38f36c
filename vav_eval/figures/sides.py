"""Trajectories side by side: paths on a grid, drives on the road, or chains of states."""

from collections.abc import Sequence

import numpy as np

from vav_envs.arrays import Floats, Image
from vav_envs.drawing import Canvas, LegendEntry, palette
from vav_envs.drawing.palette import FIRST, INK, MUTED, PAPER, SECOND, Colour
from vav_envs.driver.drawing import draw_drive, drive_legend
from vav_envs.grid.drawing import ground_legend
from vav_envs.tabular.model import TabularModel
from vav_envs.trajectory import Route, Trajectory
from vav_eval.figures.figure import Figure, Panel, Remark, Table, draw_figure
from vav_eval.figures.grid_marks import draw_routes, leaves, picture_near
from vav_eval.world import World

SIDE_NAMES = "ABCDEF"
_COLOURS = (FIRST, SECOND, palette.ORANGE, INK, palette.SKY, palette.GREEN)
_CHAIN_STATES = 5
_FEATURE_ROWS = 12


def draw_sides(world: World, sides: Sequence[Trajectory], progress: float = 1.0) -> Image:
    """Trajectories beside each other, played up to ``progress``. No weights are given away."""
    panels = side_panels(world.model, sides, progress)
    return draw_figure(Figure("", panels=panels, key=side_key(world.model, sides, None)))


def side_panels(
    model: TabularModel | None, sides: Sequence[Trajectory], progress: float = 1.0
) -> list[Panel]:
    """One for each side, or none if they hold only their features."""
    if not all(side.routes or side.controls is not None for side in sides):
        return []
    panels = []
    for index, (side, name, colour) in enumerate(zip(sides, SIDE_NAMES, _COLOURS, strict=False)):
        notes = _notes(side.routes) if side.routes else []
        if side.controls is not None:
            drives = [each.controls for each in sides if each.controls is not None]
            image = draw_drive(side.controls, progress, colour, drives)
        elif model is not None and model.layout is not None:
            picture = picture_near(model.layout, side.routes[0].states[0])
            draw_routes(picture, side.routes, colour, dashed=index == 1, progress=progress)
            image = picture.image()
            notes += ["It leaves the part that is shown."] * leaves(picture, side.routes[0])
        else:
            image = _draw_chains(model, side.routes[:3], colour, progress)
        title = ": ".join(filter(None, [name * (len(sides) > 1), side.label]))
        panels.append(Panel(title, image, (Remark(" ".join(notes)),) if notes else ()))
    return panels


def side_key(
    model: TabularModel | None, sides: Sequence[Trajectory], weights: Floats | None
) -> list[LegendEntry]:
    if any(side.controls is not None for side in sides):
        return drive_legend()
    if model is None or model.layout is None:
        return []
    return [*ground_legend(model.layout, weights), LegendEntry("start", "ring", FIRST)]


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
    notes, route = [], routes[0]
    if route.probability < 1 - 1e-9:
        chances = ", ".join(f"{100 * each.probability:.3g}%" for each in routes[:3])
        notes.append(f"Chance has a say. The likeliest routes are shown: {chances}.")
    if route.loop_start is not None:
        length = len(route.actions) - route.loop_start
        steps = "step repeats" if length == 1 else f"{length} steps repeat"
        notes.append(f"The last {steps} for ever.")
    elif route.cut_short:
        notes.append("It goes on from there.")
    return notes


def _draw_chains(
    model: TabularModel | None, routes: Sequence[Route], colour: Colour, progress: float
) -> Image:
    """Where states have no places, each route is a row of numbered states."""
    step, radius, row_height = 104, 21, 78
    canvas = Canvas(step * _CHAIN_STATES + 30, row_height * len(routes))
    for row, route in enumerate(routes):
        y, states = (row + 0.6) * row_height, route.states[:_CHAIN_STATES]
        for index, state in enumerate(states):
            x = radius + 4 + index * step
            reached = index <= progress * (len(states) - 1)
            canvas.circle((x, y), radius, colour if reached else PAPER, outline=colour, width=2)
            size, ink = min(15, 56 // len(str(state))), PAPER if reached else INK
            canvas.text(str(state), (x, y), size, ink, align="centre", middle=True)
            if index < len(route.actions):
                canvas.arrow([(x + radius + 3, y), (x + step - radius - 3, y)], colour)
                name = "" if model is None else model.action_names[route.actions[index]]
                above = (x + step / 2, y - radius - 14)
                canvas.text(name, above, 13, MUTED, align="centre", width=step - 4, max_lines=1)
        if len(route.states) > len(states):
            canvas.text("…", (x + step - radius + 2, y), 18, colour, middle=True)
    return canvas.image()
