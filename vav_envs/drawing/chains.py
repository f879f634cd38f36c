"""Routes through states that have no places: each is a row of circles."""

from collections.abc import Callable, Sequence

from vav_envs.arrays import Image
from vav_envs.drawing.canvas import Canvas
from vav_envs.drawing.palette import INK, MUTED, PAPER, SIDES
from vav_envs.trajectory import Route

_STATES = 5
_STEP, _RADIUS = 104, 21
_INSIDE = 7
"""Labels with more letters than this go under their circles."""


def draw_chains(
    routes: Sequence[Route],
    action_names: Sequence[str],
    labels: Callable[[Route], list[str]],
    side: int,
    progress: float,
) -> Image:
    colour = SIDES[side]
    rows = [labels(route)[:_STATES] for route in routes]
    under = any(len(name) > _INSIDE for names in rows for name in names)
    margin, height = (28, 112) if under else (0, 78)
    canvas = Canvas(_STEP * _STATES + 30 + margin, height * len(routes))
    for row, (route, names) in enumerate(zip(routes, rows, strict=True)):
        y = (row + (0.4 if under else 0.6)) * height
        for index, name in enumerate(names):
            x = margin + _RADIUS + 4 + index * _STEP
            reached = index <= progress * (len(names) - 1)
            canvas.circle((x, y), _RADIUS, colour if reached else PAPER, outline=colour, width=2)
            if under:
                canvas.text(name, (x, y + 24), 13, align="centre", width=_STEP - 4, max_lines=2)
            else:
                size, ink = min(15, 56 // max(1, len(name))), PAPER if reached else INK
                canvas.text(name, (x, y), size, ink, align="centre", middle=True)
            if index < len(route.actions):
                canvas.arrow([(x + _RADIUS + 3, y), (x + _STEP - _RADIUS - 3, y)], colour)
                action = action_names[route.actions[index]] if action_names else ""
                above = (x + _STEP / 2, y - _RADIUS - 14)
                canvas.text(action, above, 13, MUTED, align="centre", width=_STEP - 4, max_lines=1)
        if len(route.states) > len(names):
            canvas.text("…", (x + _STEP - _RADIUS + 2, y), 18, colour, middle=True)
    return canvas.image()
