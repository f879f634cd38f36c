"""Routes through states that have no places: each is a row of circles."""

from collections.abc import Callable, Sequence

from vav_envs.arrays import Image
from vav_envs.drawing.canvas import Canvas
from vav_envs.drawing.fonts import text_height, text_width
from vav_envs.drawing.palette import INK, MUTED, PAPER, SIDES
from vav_envs.trajectory import Route

_STATES = 5
_RADIUS = 21
_STEPS = 104, 170
"""From one state to the next: the least, and the most before their names are wrapped."""
_INSIDE = 34
"""The room for a name in its circle."""


def shared_opening(routes: Sequence[Route]) -> int:
    """How many steps to leave out, if the routes would otherwise part beyond the picture."""
    steps = [zip(each.states, each.actions, each.states[1:], strict=False) for each in routes]
    parting = (k for k, step in enumerate(zip(*steps, strict=False)) if len(set(step)) > 1)
    shared = next(parting, 0)
    return shared - 1 if shared >= _STATES - 1 else 0


def draw_chains(
    routes: Sequence[Route],
    action_names: Sequence[str],
    labels: Callable[[Route], list[str]],
    side: int,
    progress: float,
) -> Image:
    colour = SIDES[side]
    rows = [labels(route)[:_STATES] for route in routes]
    states = [name for names in rows for name in names]
    taken = [action_names[a] for route in routes for a in route.actions[:_STATES] if action_names]
    under = any(text_width(name, 10) > _INSIDE for name in states)
    widest = max((text_width(name, 13) for name in (*states, *taken)), default=0)
    step = min(max(_STEPS[0], widest + 11), _STEPS[1])
    above, below = (
        max((text_height(name, step - 10, 13) for name in names), default=0)
        for names in (taken, states * under)
    )
    left, height = step / 2 if under else _RADIUS + 4, above + 2 * _RADIUS + below + 18
    canvas = Canvas(left + step * _STATES + 6, height * len(routes))
    for row, (route, names) in enumerate(zip(routes, rows, strict=True)):
        y = row * height + 6 + above + _RADIUS
        for index, name in enumerate(names):
            x, reached = left + index * step, index <= progress * (len(names) - 1)
            canvas.circle((x, y), _RADIUS, colour if reached else PAPER, outline=colour, width=2)
            if under:
                canvas.text(name, (x, y + _RADIUS + 3), 13, align="centre", width=step - 10)
            else:
                size = min(15, 10 * _INSIDE // max(1, text_width(name, 10)))
                ink = PAPER if reached else INK
                canvas.text(name, (x, y), size, ink, align="centre", middle=True)
            if index < len(route.actions):
                canvas.arrow([(x + _RADIUS + 3, y), (x + step - _RADIUS - 3, y)], colour)
                action = action_names[route.actions[index]] if action_names else ""
                lift = _RADIUS if text_width(action, 13) > step - 2 * _RADIUS else 7
                at = x + step / 2, y - lift - text_height(action, step - 10, 13)
                canvas.text(action, at, 13, MUTED, align="centre", width=step - 10)
        if len(route.states) > len(names):
            canvas.text("…", (x + step - _RADIUS + 2, y), 18, colour, middle=True)
    return canvas.image()
