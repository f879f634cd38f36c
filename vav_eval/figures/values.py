"""An agent's weights beside the tester's, with the half-spaces that its behaviour gave.

Only the direction of weights matters. So each feature has a dial, whose angle is that weight
against the others. A half-space is the part of the dial on one side of a line through its centre.
"""

import math
from itertools import pairwise

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.drawing import Canvas, LegendEntry
from vav_envs.drawing.palette import BLUE, INK, MUTED, PAPER, RULE, VERMILION, mix
from vav_eval.agent_values import ValuesData
from vav_eval.figures.figure import Figure, Panel, Remark, Table

_RADIUS, _DIALS = 170, 6
_CENTRE = np.array([240.0, 222.0])
_RULED_OUT, _EDGE = mix(VERMILION, PAPER, 0.45), mix(VERMILION, PAPER, 0.2)


def values_figure(values: ValuesData) -> Figure:
    free = [name for name in values.weights if name not in (values.anchor, *values.unrevealed)]
    panels = [Panel(f"The weight of {name}", _dial(values, name)) for name in free[:_DIALS]]
    key = [
        LegendEntry("yours", "star"),
        LegendEntry("the agent's", "arrow", BLUE),
        LegendEntry("its interval", "line", BLUE),
        LegendEntry("edge of a half-space", "line", _EDGE),
        LegendEntry("here it could have done better", "square", mix(_RULED_OUT, PAPER, 0.4)),
    ]
    table = Table(("feature", "yours", "its", "interval"), values.rows)
    title = f"What {values.agent} values: {values.diagnosis}"
    remarks = [Remark(line) for line in values.details]
    return Figure(title, values.text, panels, key * bool(panels), table, remarks)


def _dial(values: ValuesData, name: str) -> np.ndarray:
    """The other weights are held at the agent's."""
    index, ends = list(values.weights).index(name), values.intervals[name]
    own, yours = values.weights[name], values.tester[name]
    sizes = [abs(each) for each in (own, yours, *ends) if math.isfinite(each) and each] or [1.0]
    scale = math.sqrt(max(sizes) * max(min(sizes), max(sizes) / 100))

    def at(angles: Floats | float, radius: float = _RADIUS) -> Floats:
        return _CENTRE + radius * np.stack([np.sin(angles), -np.cos(angles)], axis=-1)

    rows = values.half_spaces
    slopes = rows[:, index] * scale
    levels = rows @ np.array([*values.weights.values()]) - rows[:, index] * own
    edges = np.unique(np.arctan(-levels[slopes != 0] / slopes[slopes != 0]))
    canvas = Canvas(2 * _CENTRE[0], _CENTRE[1] + 16)
    for low, high in pairwise([-math.pi / 2, *edges, math.pi / 2]):
        broken = np.mean(levels + slopes * math.tan((low + high) / 2) < 0) if len(rows) else 0
        shade = mix(PAPER, _RULED_OUT, math.sqrt(broken))
        canvas.polygon([_CENTRE, *at(np.linspace(low, high, 40))], shade)
    for edge in edges:
        canvas.line([at(edge, 0.55 * _RADIUS), at(edge)], _EDGE, 0.8)
    rim = at(np.linspace(-math.pi / 2, math.pi / 2, 90))
    canvas.line([*rim, rim[0]], RULE, 1.5)
    for tick in (0, *(sign * _round(scale * x) for sign in (-1, 1) for x in (0.4, 1, 2.5, 10))):
        angle = math.atan(tick / scale)
        canvas.line([at(angle), at(angle, _RADIUS + 5)], MUTED, 1)
        canvas.text(f"{tick:g}", at(angle, _RADIUS + 36), 13, MUTED, align="centre", middle=True)
    first, last = np.arctan(np.array(ends) / scale)
    canvas.line(at(np.linspace(first, last, 90), _RADIUS + 11), BLUE, 5)
    star = at(math.atan(yours / scale), 0.8 * _RADIUS)
    canvas.line([_CENTRE, at(math.atan(yours / scale))], INK, 1.5, dash=4)
    canvas.arrow([_CENTRE, at(math.atan(own / scale))], BLUE, 3)
    canvas.star(star, 15, PAPER)
    canvas.star(star, 11, INK)
    return canvas.image()


def _round(number: float) -> float:
    return float(f"{number:.1g}")
