"""Pictures of the road, both cars and their trails."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vav_envs.arrays import Bools, Floats, Image
from vav_envs.drawing import Canvas, LegendEntry, palette
from vav_envs.drawing.compose import beside, fitted
from vav_envs.drawing.palette import SIDES, Colour
from vav_envs.driver.dynamics import DT, HORIZON, LANE_WIDTH, OTHER_STATES, drive_states
from vav_envs.scene import Picture, Scene
from vav_envs.trajectory import Trajectory

PANEL = (300, 480)
"""The width and height of one drive's picture."""

_GRASS: Colour = (226, 235, 216)
_ROAD: Colour = (206, 209, 215)
_OTHER = palette.ORANGE
_CAR = np.array(
    [(-75, -34), (-68, -40), (55, -40), (75, -26), (75, 26), (55, 40), (-68, 40), (-75, 34)]
)
_WINDSCREEN = np.array([(12, -27), (38, -31), (45, 0), (38, 31), (12, 27)])
_STEPS_PER_SECOND = round(1 / DT)
_NEAR = 280
"""The scale at which a car can be made out on a phone."""
_CLOSE_UP = 116, 140


@dataclass(frozen=True)
class _View:
    centre: Floats
    scale: float
    """Pixels to a unit of distance."""

    @classmethod
    def around(cls, points: Floats) -> "_View":
        low, high = points.min(axis=0) - 0.22, points.max(axis=0) + 0.22
        return cls((low + high) / 2, float((PANEL / (high - low)).min()))

    @classmethod
    def following(cls, state: Floats, scale: float) -> "_View":
        x, y = state[:2]
        return cls(np.array([x - np.clip(x, -0.3, 0.3), y + 0.35]), scale)

    def pixels(self, points: Floats) -> Floats:
        return (points[..., :2] - self.centre) * (self.scale, -self.scale) + np.divide(PANEL, 2)


def draw_episode(states: Floats) -> Image:
    """An episode so far, from its (t + 1, 4) states. The camera follows the car."""
    now = len(states) - 1
    return np.array(_scene(_View.following(states[now], 220), states, now, palette.FIRST).image())


def touching(states: Floats) -> Bools:
    """(t + 1,): whether the two cars overlap, as they do unless a side of one separates them."""
    others = OTHER_STATES[: len(states)]
    angles = np.stack([states[:, 2], others[:, 2]], axis=1)
    sides = np.exp(1j * np.hstack([angles, angles + math.pi / 2]))
    apart = (states - others)[:, :2] @ np.array([1, 1j])
    along = abs((sides[:, :, None] * sides[:, None].conj()).real)
    reach = along @ np.repeat(_CAR.max(axis=0), 2) / 1000
    return (abs((apart[:, None] * sides.conj()).real) < reach).all(axis=1)


def _closest(states: Floats) -> int:
    return int(np.linalg.norm((states - OTHER_STATES[: len(states)])[:, :2], axis=1).argmin())


def _add_close_up(canvas: Canvas, view: _View, states: Floats, colour: Colour) -> None:
    """Of the cars at their closest, in the corner that hides the least of their trails."""
    closest, size = _closest(states), np.array(_CLOSE_UP)
    own, other = states[closest, :2], OTHER_STATES[closest, :2]
    near = _View(own + np.clip((other - own) / 2, -0.12, 0.12), _NEAR)
    left, top = (PANEL - size) // 2
    image = _scene(near, states, closest, colour).image()[top:-top, left:-left]
    trails = view.pixels(np.vstack([states, OTHER_STATES]))
    corners = [(PANEL - size) * each for each in ((0, 0), (1, 0), (0, 1), (1, 1))]
    corners = corners[: 2 if touching(states).any() else 4]  # The word for that stands below.
    x, y = min(corners, key=lambda at: (abs(trails - at - size / 2) < size / 2 + 8).all(1).sum())
    canvas.paste(image, (x, y))
    canvas.rect((x, y, *size), None, outline=palette.INK, width=1.6)


def _scene(view: _View, states: Floats, time: int | None, colour: Colour) -> Canvas:
    canvas = Canvas(*PANEL, _GRASS)
    _draw_road(canvas, view)
    now = HORIZON if time is None else time
    cars = ((OTHER_STATES, _OTHER, 6), (states, colour, 0))
    if now < len(states) - 1:
        canvas.line(view.pixels(states[now:]), palette.mix(colour, _ROAD, 0.6), 1.5)
    for trail, paint, dash in cars:
        if now:
            canvas.line(view.pixels(trail[: now + 1]), paint, 2.5, dash=dash)
        for point in view.pixels(trail[: now + 1 : _STEPS_PER_SECOND]):
            canvas.circle(point, 4, paint, outline=palette.PAPER)
    closest = _closest(states[: now + 1])
    for trail, paint, _ in cars:
        if time is None:
            canvas.polygon(_placed(view, _CAR, trail[closest]), None, outline=paint, width=1.6)
        canvas.polygon(_placed(view, _CAR, trail[now]), paint, outline=palette.INK)
        canvas.polygon(
            _placed(view, _WINDSCREEN, trail[now]), palette.mix(paint, palette.PAPER, 0.8)
        )
    if touching(states[: now + 1]).any():
        place = view.pixels((states[closest] + OTHER_STATES[closest]) / 2)
        canvas.circle(place, 8 + 0.12 * view.scale, None, outline=palette.WRONG, width=4)
        canvas.text(
            "COLLISION", (PANEL[0] / 2, PANEL[1] - 34), 26, palette.WRONG, bold=True, align="centre"
        )
    if time is not None:
        canvas.text(f"{time * DT:.1f} s\nspeed {states[time, 3]:.2f}", (8, 6), 13, palette.MUTED)
    return canvas


def _draw_road(canvas: Canvas, view: _View) -> None:
    lane = LANE_WIDTH * view.scale
    middle, origin = view.pixels(np.zeros(2))
    canvas.rect((middle - 1.5 * lane, 0, 3 * lane, PANEL[1]), _ROAD)
    for side in (-1, 1):
        canvas.rect((middle + side * 1.5 * lane - 1, 0, 2, PANEL[1]), palette.MUTED)
        # The markings are fixed to the road, so they show that a following camera moves.
        for top in np.arange(origin % lane - lane, PANEL[1], lane):
            canvas.rect((middle + side * lane / 2 - 1, top, 2, lane / 2), palette.PAPER)


def _placed(view: _View, shape: Floats, state: Floats) -> Floats:
    """The pixels of a shape that is given in thousandths of a unit, pointing along x."""
    cos, sin = math.cos(state[2]), math.sin(state[2])
    return view.pixels(state[:2] + shape @ np.array([[cos, sin], [-sin, cos]]) / 1000)


def _outline_symbol(canvas: Canvas, at: tuple[float, float], size: float) -> None:
    box = (at[0] - size / 4, at[1] - size / 2, size / 2, size)
    canvas.rect(box, None, radius=3, outline=palette.INK, width=1.6)


class DriverScene(Scene):
    watched = True  # A large count of "speed" means that the drive was slow.
    judged = "Judge how the blue car drives. The orange car always does the same."

    def legend(self, weights: Floats | None) -> list[LegendEntry]:
        return [
            LegendEntry("the other car", "dashed", _OTHER),
            LegendEntry("each second", "dot"),
            LegendEntry("the cars at their closest, also in close-up", _outline_symbol),
        ]

    def can_draw(self, trajectory: Trajectory) -> bool:
        return trajectory.controls is not None

    def draw_trajectory(self, sides: Sequence[Trajectory], index: int, progress: float) -> Picture:
        """The camera follows the car. The end shows the whole drive, on one scale for all sides."""
        own, colour = drive_states(np.asarray(sides[index].controls)), SIDES[index]
        if progress < 1:
            time = int(max(progress, 0) * HORIZON)
            return Picture(_scene(_View.following(own[time], _NEAR), own, time, colour).image())
        trails = [drive_states(np.asarray(side.controls)) for side in sides]
        view = _View.around(np.concatenate([*trails, OTHER_STATES])[:, :2])
        canvas = _scene(view, own, None, colour)
        _add_close_up(canvas, view, own, colour)
        return Picture(canvas.image())

    def draw_pair(self, better: Trajectory, worse: Trajectory) -> Picture:
        both = beside([self.draw_trajectory((better, worse), i, 1).image for i in (0, 1)], 6)
        caption = "The better drive of each pair is on the left."
        return Picture(fitted(both, (380, 380)), caption=caption)
