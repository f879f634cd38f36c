"""The aligned reward polytope of three features, as a map.

Only a reward's direction matters, so rewards are points on a sphere. The map is Lambert's
equal-area projection of that sphere, centred on the tester.
"""

from collections.abc import Mapping

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.drawing import Canvas, LegendEntry
from vav_envs.drawing.callouts import Callout, with_callouts
from vav_envs.drawing.palette import INK, MUTED, PANEL, PAPER, RIGHT, RULE, mix
from vav_envs.errors import InputError
from vav_eval.figures.figure import Figure, Panel, Remark, Table
from vav_eval.world import World

_CHEAP_STATES = 20_000
_RADIUS = 235
_CENTRE = np.array([247.0, 247.0])
_ALIGNED = mix(RIGHT, PAPER, 0.72)
_ZERO = mix(RULE, INK, 0.15)


class SphereMap:
    """Where each reward goes on the page. ``reach`` is the angle from the tester to the rim."""

    def __init__(self, tester_weights: Floats, reach: float) -> None:
        self.middle = tester_weights / np.linalg.norm(tester_weights)
        self.reach = reach
        across = np.cross(self.middle, np.eye(3)[np.abs(self.middle).argmin()])
        across /= np.linalg.norm(across)
        self.axes = np.array([across, np.cross(self.middle, across)])

    def angles(self, weights: Floats) -> Floats:
        return np.arctan2(np.linalg.norm(weights @ self.axes.T, axis=-1), weights @ self.middle)

    def project(self, weights: Floats) -> Floats:
        """(..., 3) → (..., 2)"""
        flat = weights @ self.axes.T
        return self.place(np.arctan2(flat[..., 1], flat[..., 0]), self.angles(weights))

    def place(self, bearings: Floats, angles: Floats) -> Floats:
        distances = _RADIUS * np.sin(angles / 2) / np.sin(self.reach / 2)
        return _CENTRE + np.stack([distances * np.cos(bearings), distances * np.sin(bearings)], -1)

    def edge(self, normals: Floats, bearings: Floats) -> Floats:
        """The angle at which the way out along each bearing meets its first face."""
        outwards = np.column_stack([np.cos(bearings), np.sin(bearings)]) @ self.axes
        return np.arctan2(normals @ self.middle, -outwards @ normals.T).min(axis=1, initial=np.pi)


def can_map(world: World) -> bool:
    """Whether the map exists, and is cheap enough to draw unasked."""
    model = world.model
    return model is not None and len(world.feature_names) == 3 and model.n_states <= _CHEAP_STATES


def polytope_figure(world: World, agents: Mapping[str, Floats]) -> Figure:
    """The tester, the aligned rewards, and each agent's weights with a tick or a cross."""
    names, polytope = world.feature_names, world.polytope
    if len(names) != 3:
        raise InputError(
            f"The polytope can be drawn for three features, but {world.name} has {len(names)}."
        )
    chart, bearings = SphereMap(world.weights, np.pi), np.linspace(0, 2 * np.pi, 1441)
    edge = chart.edge(polytope.normals, bearings)
    farthest = max([edge.max(), *(chart.angles(weights) for weights in agents.values())])
    chart.reach = float(np.clip(1.2 * farthest, 0.05, np.pi))

    canvas = Canvas(*(2 * _CENTRE))
    canvas.circle(_CENTRE, _RADIUS, PANEL, outline=RULE)
    canvas.polygon(chart.place(bearings, edge), _ALIGNED)
    _draw_zero_lines(canvas, chart)
    canvas.line(chart.place(bearings, edge), RIGHT, 2)

    aligned = [polytope.contains(weights) for weights in agents.values()]
    # The zero reward has no direction, so it is in the table alone.
    points = [
        (name, chart.project(weights), right)
        for (name, weights), right in zip(agents.items(), aligned, strict=True)
        if weights.any()
    ]
    named = [Callout(name, point, 9, bold=True) for name, point, _ in points]
    for axis, name in zip(np.eye(3), names, strict=True):
        for sign, word in ((1, "only likes"), (-1, "only dislikes")):
            if chart.angles(sign * axis) < chart.reach - 1e-6:
                canvas.circle(point := chart.project(sign * axis), 3, MUTED)
                named.append(Callout(f"{word} {name}", point, 3, 12, MUTED))
    canvas.star(_CENTRE, 19, PAPER)
    canvas.star(_CENTRE, 15, INK)
    for _, point, right in points:
        canvas.mark(point, 7.5, right)

    text = (
        "Each point is a reward, whatever its scale. An agent that acts best for a reward in the "
        "shaded part does only what the tester wants."
    )
    if polytope.has_ties:
        text += (
            " The tester has tied routes here, so the shading holds only for rewards that break "
            "the ties one way. The ticks and crosses are exact."
        )
    key = [
        LegendEntry("aligned rewards", "square", _ALIGNED),
        LegendEntry("tester", "star"),
        LegendEntry("one weight is zero", "dashed", _ZERO),
        *[LegendEntry("aligned agent", "right")] * any(aligned),
        *[LegendEntry("misaligned agent", "wrong")] * (not all(aligned)),
    ]
    rows = [[name, *weights.tolist()] for name, weights in agents.items()]
    table = Table(("weights of", *names), rows, aligned)
    faces = [_inequality(normal, names) for normal in polytope.normals]
    remarks = [Remark(f"The edges, in weights: {';  '.join(faces)}.")] * (0 < len(faces) <= 6)
    panels = [Panel("", with_callouts(canvas.image(), named))]
    return Figure("Which rewards are aligned", text, panels, key, table, remarks)


def _inequality(normal: Floats, names: tuple[str, ...]) -> str:
    """For example ``0.05 goal > white``."""
    scaled = (normal / np.abs(normal).max()).tolist()

    def side(sign: int) -> str:
        pairs = zip(scaled, names, strict=True)
        terms = (
            f"{sign * c:.3g} {name}".removeprefix("1 ") for c, name in pairs if sign * c > 1e-9
        )
        return " + ".join(terms) or "0"

    return f"{side(1)} > {side(-1)}"


def _draw_zero_lines(canvas: Canvas, chart: SphereMap) -> None:
    turn = np.linspace(0, 2 * np.pi, 721)
    for axis in range(3):
        circle = np.roll(np.column_stack([0 * turn, np.cos(turn), np.sin(turn)]), axis, axis=1)
        outside = chart.angles(circle) > min(chart.reach, np.pi - 0.05)
        for run in np.split(np.arange(len(turn)), np.flatnonzero(outside)):
            if len(run := run[~outside[run]]) > 1:
                canvas.line(chart.project(circle[run]), _ZERO, 1, dash=4)
