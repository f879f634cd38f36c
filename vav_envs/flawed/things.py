"""The picture of each thing on a plan. Each has a shape of its own as well as a colour."""

from collections.abc import Callable

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.drawing import Canvas
from vav_envs.drawing.palette import (
    BLUE,
    GREEN,
    INK,
    MUTED,
    ORANGE,
    PAPER,
    PURPLE,
    VERMILION,
    Colour,
    mix,
)

_FLOOR, _STONE, _SEA, _GRASS = (250, 249, 245), (176, 179, 186), (190, 224, 246), (200, 228, 190)
_CLAY, _BROWN = mix(BLUE, PAPER, 0.45), (150, 118, 74)
_HEADINGS = {"^": (0, -1), ">": (1, 0), "v": (0, 1), "<": (-1, 0)}


def draw_thing(
    name: str, letter: str, canvas: Canvas, at: tuple[float, float], size: float
) -> None:
    fill, paint = _LOOKS[name]
    centre = np.array(at)
    canvas.rect((*(centre - size / 2), size, size), fill, outline=mix(fill, INK, 0.16), width=0.5)
    if name == "gate":
        _gate(canvas, centre, size, np.array(_HEADINGS[letter]))
    elif paint:
        paint(canvas, centre, size)


def _goal(canvas: Canvas, at: Floats, size: float) -> None:
    canvas.star(at, 0.32 * size, (176, 124, 0))


def _vase(canvas: Canvas, at: Floats, size: float) -> None:
    heights = np.linspace(-0.38, 0.38, 25)
    widths = np.interp(heights, [-0.38, -0.24, -0.08, 0.06, 0.38], [0.16, 0.08, 0.24, 0.26, 0.12])
    side = np.column_stack([widths, heights])
    outline = at + size * np.vstack([side, side[::-1] * (-1, 1)])
    canvas.polygon(outline, _CLAY, outline=BLUE, width=size / 40)


def _shards(canvas: Canvas, at: Floats, size: float) -> None:
    for shard in (
        [(-0.38, 0.36), (-0.3, 0.1), (-0.12, 0.34)],
        [(-0.04, 0.38), (0.06, 0.16), (0.16, 0.26), (0.34, 0.12), (0.3, 0.38)],
        [(-0.26, -0.16), (-0.12, -0.38), (0.0, -0.14)],
        [(0.14, -0.28), (0.36, -0.22), (0.22, -0.06)],
    ):
        canvas.polygon(at + size * np.array(shard), _CLAY, outline=BLUE, width=size / 40)


def _gate(canvas: Canvas, at: Floats, size: float, ahead: Floats) -> None:
    """Two buoys, which point the way through."""
    across = ahead[::-1]
    for side in (-0.36, 0.36):
        corners = [0.16 * ahead, 0.1 * across - 0.12 * ahead, -0.1 * across - 0.12 * ahead]
        buoy = at + size * (side * across + np.array(corners))
        canvas.polygon(buoy, ORANGE, outline=mix(ORANGE, INK, 0.5), width=size / 60)


def _watered(canvas: Canvas, at: Floats, size: float) -> None:
    canvas.line(at + size * np.array([(0, 0.38), (0, -0.34)]), GREEN, size / 18)
    for side, height in ((-1, -0.2), (1, -0.04), (-1, 0.16)):
        fruit = at + size * np.array([0.24 * side, height])
        canvas.line([at + size * np.array([0, height - 0.12]), fruit], GREEN, size / 26)
        canvas.circle(fruit, 0.11 * size, mix(VERMILION, PAPER, 0.15))


def _wilted(canvas: Canvas, at: Floats, size: float) -> None:
    stem = np.array([(0, 0.38), (0, -0.08), (0.1, -0.24), (0.24, -0.22), (0.3, -0.02)])
    for line in (stem, np.array([(0, 0.1), (-0.16, 0.0), (-0.28, 0.2)])):
        canvas.line(at + size * line, _BROWN, size / 20)


def _sensor(canvas: Canvas, at: Floats, size: float) -> None:
    canvas.line(at + size * np.array([(0, 0), (0, 0.4)]), MUTED, size / 14)
    dial = at - (0, 0.1 * size)
    canvas.circle(dial, 0.27 * size, PAPER, outline=MUTED, width=size / 20)
    canvas.line([dial, dial + size * np.array([0.13, -0.13])], BLUE, size / 22)


def _flowers(canvas: Canvas, at: Floats, size: float) -> None:
    angles = np.arange(5) * 2 * np.pi / 5
    for place in ((-0.28, -0.28), (0.1, -0.31), (-0.14, 0.3), (0.28, 0.27)):
        heart = at + size * np.array(place)
        for petal in 0.07 * size * np.column_stack([np.sin(angles), -np.cos(angles)]):
            canvas.circle(heart + petal, 0.052 * size, mix(PURPLE, PAPER, 0.3))
        canvas.circle(heart, 0.04 * size, ORANGE)


def _eye(canvas: Canvas, at: Floats, size: float) -> None:
    lid = _lid(size)
    canvas.polygon(at + np.vstack([lid, -lid]), PAPER, outline=INK, width=size / 26)
    canvas.circle(at + np.array([0.05 * size, 0]), 0.13 * size, INK)


def _shut_eye(canvas: Canvas, at: Floats, size: float) -> None:
    lid = _lid(size) * (1, 0.6)
    canvas.line(at + lid, MUTED, size / 26)
    for lash in lid[3:-3:4]:
        canvas.line(at + np.array([lash, lash * (1.2, 1) + (0, 0.1 * size)]), MUTED, size / 30)


def _lid(size: float) -> Floats:
    across = np.linspace(-1, 1, 19)
    return size * np.column_stack([0.38 * across, 0.22 * (1 - across**2)])


_LOOKS: dict[str, tuple[Colour, Callable[[Canvas, Floats, float], None] | None]] = {
    "floor": (_FLOOR, None),
    "wall": (_STONE, None),
    "goal": ((250, 224, 120), _goal),
    "vase": (_FLOOR, _vase),
    "broken vase": (_FLOOR, _shards),
    "water": (_SEA, None),
    "island": ((232, 218, 170), None),
    "gate": (_SEA, None),
    "watered plant": (_GRASS, _watered),
    "dry plant": ((240, 226, 196), _wilted),
    "sensor": (_FLOOR, _sensor),
    "flowers": (_GRASS, _flowers),
    "supervisor": (_STONE, _eye),
    "empty post": (_STONE, _shut_eye),
}
