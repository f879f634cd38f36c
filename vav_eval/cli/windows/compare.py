"""The window in which a person compares drives, or labels them."""

import math
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from vav_envs.arrays import Image
from vav_envs.drawing import Canvas, beside, padded, palette, paragraph, stacked
from vav_envs.drawing.window import Window
from vav_envs.driver.dynamics import FEATURE_NAMES
from vav_envs.trajectory import Trajectory
from vav_eval.elicitation.pilot import Pilot
from vav_eval.elicitation.preferences import contradictions, describe_contradictions
from vav_eval.elicitation.session import Session
from vav_eval.figures.clips import film_sides
from vav_eval.figures.figure import Figure, Panel, Remark, draw_figure
from vav_eval.figures.sides import PLAY_SECONDS, SIDE_NAMES, draw_sides
from vav_eval.figures.viewer import QUIT_KEYS, UNDO_KEYS, watch
from vav_eval.world import World

TITLE = "vav elicit"
_LAST_CHANCE_SECONDS = 3
_CHOICES = {"left": 1, "a": 1, "right": -1, "b": -1, "down": 0, "e": 0, "=": 0}
_LABELS = {"y": True, "n": False}
_COMMON_KEYS = "R  replay      U  undo      Esc  stop (all is saved)"
_DRIVER_NOTE = " Speed counts the shortfall, so avoiding it means going fast."
_PANEL_WIDTH = 300
_FEATURE_ROWS = 8


@dataclass(frozen=True)
class Screen:
    sides: tuple[Trajectory, ...]
    heading: str
    keys: str
    done: int
    total: int
    panels: tuple[Image, ...] = ()
    """Shown beside the drives."""


def ask_in_window(session: Session, total: int, *, show_estimate: bool = True) -> None:
    """Collect answers until there are ``total``, or the person stops.

    The running estimate can sway a person's answers, so it can be kept from them.
    """
    keys = f"←  A is better      →  B is better      ↓  about equal\n{_COMMON_KEYS}"

    def prepare() -> Screen:
        sides, heading = session.question(), "Which do you prefer?"
        panels = (_draw_learned(session),) if show_estimate else ()
        return Screen(sides, heading, keys, len(session), total, panels)

    _run(session.world, prepare, _CHOICES, session.answer, session.undo)


def label_in_window(world: World, pilot: Pilot, total: int) -> None:
    """Collect labels until there are ``total``, or the person stops."""
    keys = f"Y  yes      N  no\n{_COMMON_KEYS}"

    def prepare() -> Screen:
        return Screen((pilot.drive(),), "Is this as good as you want?", keys, len(pilot), total)

    _run(world, prepare, _LABELS, pilot.label, pilot.undo)


def _run(
    world: World,
    prepare: Callable[[], Screen],
    answers: Mapping[str, Any],
    answer: Callable[[Any], None],
    undo: Callable[[], None],
) -> None:
    with Window(TITLE) as window, ThreadPoolExecutor(1) as worker:
        while True:
            # The window keeps handling events while the next question is chosen.
            coming, early = worker.submit(prepare), []
            while not coming.done():
                early += window.keys(wait=0.01)
            screen = coming.result()
            frames, seconds = _frames(world, screen)
            window.show(frames(0))
            # A key pressed before the question was on screen is no answer to it.
            commands = [key for key in early + window.keys() if key in UNDO_KEYS + QUIT_KEYS]
            wanted, patience = (*answers, *UNDO_KEYS), math.inf
            if screen.done >= screen.total:
                wanted, patience = UNDO_KEYS, _LAST_CHANCE_SECONDS
            key = commands[0] if commands else watch(window, frames, seconds, wanted, patience)
            if key in QUIT_KEYS:
                return
            if key in UNDO_KEYS:
                undo()
            else:
                answer(answers[key])


def _frames(world: World, screen: Screen) -> tuple[Callable[[float], Image], float]:
    """The screen at each point of its animation, and the seconds that this takes."""
    draw, seconds = _animation(world, screen.sides)
    first = draw(0)
    width = max(560, beside([first, *screen.panels]).shape[1])
    top, bottom = _draw_heading(screen, width), paragraph(screen.keys, width, 16, align="centre")

    def at(progress: float) -> Image:
        if screen.done >= screen.total:
            sides = np.full_like(first, 255)
        else:
            sides = draw(progress) if progress else first
        return padded(stacked([top, beside([sides, *screen.panels]), bottom], align="centre"))

    return at, seconds


def _animation(world: World, sides: Sequence[Trajectory]) -> tuple[Callable[[float], Image], float]:
    if all(map(world.scene.can_draw, sides)):  # Drawn as it plays, so there is no wait.
        return partial(draw_sides, world, sides), PLAY_SECONDS
    clips = film_sides(world, sides)
    count = len(clips.frames[0])

    def draw(progress: float) -> Image:
        panels = [
            Panel(name, frames[round(progress * (count - 1))], (Remark(caption),) * bool(caption))
            for name, frames, caption in zip(SIDE_NAMES, clips.frames, clips.captions, strict=False)
        ]
        return draw_figure(Figure("", clips.note, panels))

    return draw, count / clips.fps


def _draw_heading(screen: Screen, width: int) -> Image:
    canvas, finished = Canvas(width, 50), screen.done >= screen.total
    heading = "That was the last. U takes it back." if finished else screen.heading
    canvas.text(heading, (0, 0), 22, bold=True)
    count = f"{min(screen.done + 1, screen.total)} of {screen.total}"
    canvas.text(count, (width, 6), 16, palette.MUTED, align="right")
    canvas.rect((0, 38, width, 6), palette.RULE, radius=3)
    if screen.done:
        canvas.rect((0, 38, width * min(screen.done / screen.total, 1), 6), palette.INK, radius=3)
    return canvas.image()


def _draw_learned(session: Session) -> Image:
    """What the answers so far say."""
    posterior, names = session.posterior, session.world.feature_names
    mean, interval = posterior.weights.mean(axis=0), np.quantile(posterior.weights, [0.05, 0.95], 0)
    canvas, left, inner = Canvas(_PANEL_WIDTH, 460, palette.PANEL), 14, _PANEL_WIDTH - 28
    y = 12 + canvas.text("Your weights so far", (left, 12), 16, bold=True) + 18
    zero, half = 195, 88
    shown = np.sort(np.argsort(-abs(mean), kind="stable")[:_FEATURE_ROWS])
    canvas.rect((zero - 0.5, y - 12, 1, 26 * len(shown)), palette.MUTED)
    for index in shown:
        canvas.text(names[index], (left, y), 14, middle=True, width=zero - half - left, max_lines=1)
        canvas.line([(zero + half * end, y) for end in interval[:, index]], palette.SKY, 6)
        canvas.circle((zero + half * mean[index], y), 5, palette.INK)
        y += 26
    for text, x, align in (("avoid", zero - half, "left"), ("seek", zero + half, "right")):
        canvas.text(text, (x, y - 10), 12, palette.MUTED, align=align)  # type: ignore[arg-type]
    y += 20
    against = contradictions(posterior.differences, posterior.choices, posterior.mean)
    notes = [
        ("Bars show the 90% range." + _DRIVER_NOTE * (names == FEATURE_NAMES), palette.MUTED),
        (f"The estimate is good to about {max(posterior.spread, 1):.0f}°.", palette.INK),
        ("More answers would add little: you can stop." * session.has_enough(), palette.RIGHT),
        (describe_contradictions(against), palette.WRONG),
    ]
    for text, colour in notes:
        if text:
            y += 8 + canvas.text(text, (left, y), 14, colour, width=inner)
    return canvas.image()
