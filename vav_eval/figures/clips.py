"""The sides of a question as something to watch, in any world. No weights are given away."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import PIL.Image

from vav_envs.arrays import Floats, Image, Ints
from vav_envs.control.actions import Actions
from vav_envs.control.borrowing import borrowed
from vav_envs.control.camera import Shoot, film
from vav_envs.drawing import Canvas, LegendEntry, palette
from vav_envs.errors import NoFrames
from vav_envs.layers import Env
from vav_envs.trajectory import Trajectory
from vav_eval.elicitation.recordings import steps_of
from vav_eval.figures.sides import sides_figure
from vav_eval.replay.charts import number
from vav_eval.replay.tracing import Departure
from vav_eval.text import counted
from vav_eval.world import World

FRAMES = 100
_SCENE_FRAMES, _SCENE_FPS = 30, 12.0
_SIZE = 400
_SECONDS = 2.0, 15.0
"""The least and the most for which an episode plays."""
_ROWS, _ROW_HEIGHT = 6, 76


@dataclass(frozen=True, eq=False)
class Clips:
    frames: tuple[list[Image], ...]
    """As many for each side, and all of one size. A side that ends sooner holds its last."""
    fps: float
    captions: tuple[str, ...]
    """For each side. It may be empty."""
    key: tuple[LegendEntry, ...] = ()
    """What the marks mean."""
    note: str = ""
    """Why they are plots, or how much faster than life they play."""


def film_sides(world: World, sides: Sequence[Trajectory], frames: int = FRAMES) -> Clips:
    """At most so many frames of each: the world's drawing, the env's own, or else a plot."""
    if all(map(world.scene.can_draw, sides)):
        return _drawn(world, sides, min(frames, _SCENE_FRAMES))
    if world.env is None or not all(side.recording for side in sides):
        return _totals(world, sides, "There is no picture of these")
    env, lengths = world.env, [len(_actions(side)) for side in sides]
    stride = math.ceil(max(lengths) / max(frames - 1, 1))
    moments = np.unique(np.arange(0, max(lengths) + stride, stride).clip(max=max(lengths)))
    rate = env.metadata.get("render_fps")
    life = max(lengths) / (rate if isinstance(rate, int | float) and rate > 0 else 20)
    seconds = float(np.clip(life, *_SECONDS))
    notes = [f"They play {life / seconds:.2g} times as fast as life."] * (life > 1.1 * seconds)
    films = _filmed(world, env, sides, moments)
    if films is None:
        try:
            with borrowed(env, disturb=True):
                counts = [np.array(list(_replayed(world, env, side))) for side in sides]
        except Departure:
            return _totals(world, sides, "The env does not repeat an episode from its seed")
        films = _plotted(world, counts, moments)
        plots = "The env gives no pictures, so the plots show each feature adding up."
        notes.insert(0, plots + _left_out(world, _ROWS))
    captions = tuple(counted(length, "step") for length in lengths)
    return Clips(films, len(moments) / seconds, captions, note=" ".join(notes))


def _drawn(world: World, sides: Sequence[Trajectory], count: int) -> Clips:
    progress, end = np.linspace(1, 0, count)[::-1].tolist(), sides_figure(world, sides, 1, None)
    # Each is drawn as the first is, so that a liking for a colour cannot pass for a preference.
    orders = [(*sides[index:], *sides[:index]) for index in range(len(sides))]
    draw = world.scene.draw_trajectory
    key = [*world.scene.legend(None), *draw(sides, 0, 1).key]
    return Clips(
        tuple([draw(order, 0, at).image for at in progress] for order in orders),
        _SCENE_FPS * count / _SCENE_FRAMES,
        tuple(" ".join(remark.text for remark in panel.remarks) for panel in end.panels),
        tuple({entry.label: entry for entry in key}.values()),
    )


def _actions(side: Trajectory) -> Actions:
    assert side.recording is not None
    return Actions(side.recording.actions)


def _replayed(world: World, env: Env, side: Trajectory) -> Iterator[Floats]:
    """The (k,) counts at each moment. Raises ``Departure`` unless they come to the side's."""
    assert side.recording is not None
    counts, sizes = np.zeros((2, len(side.features)))
    for moment, features in enumerate(steps_of(world, env, side.recording)):
        gained = world.gamma ** max(moment - 1, 0) * features
        counts, sizes = counts + gained, sizes + abs(gained)
        yield counts
    if not (abs(counts - side.features) <= 1e-6 * sizes).all():
        raise Departure


def _filmed(
    world: World, env: Env, sides: Sequence[Trajectory], moments: Ints
) -> tuple[list[Image], ...] | None:
    def play(side: Trajectory, shoot: Shoot) -> list[Image]:
        wanted = moments.clip(max=len(_actions(side))).tolist()
        played = enumerate(_replayed(world, env, side))
        shots = {moment: _sized(shoot()) for moment, _ in played if moment in wanted}
        return [shots[moment] for moment in wanted]

    try:
        return film(env, lambda shoot: tuple(play(side, shoot) for side in sides))
    except NoFrames:
        return None


def _sized(frame: Image) -> Image:
    zoom, ways = _SIZE / max(frame.shape[:2]), PIL.Image.Resampling
    size = max(1, round(zoom * frame.shape[1])), max(1, round(zoom * frame.shape[0]))
    picture = PIL.Image.fromarray(frame).resize(size, ways.NEAREST if zoom >= 2 else ways.HAMMING)
    return np.asarray(picture)


def _totals(world: World, sides: Sequence[Trajectory], cause: str) -> Clips:
    """One still for each side, with a bar for each feature."""
    counts = np.array([side.features for side in sides])
    shown, stills = _telling(counts, 3 * _ROWS), []
    for own in counts:
        canvas = Canvas(_SIZE, 44 * len(shown))
        for row, feature in enumerate(shown):
            values = [0, *counts[:, feature]]
            zero, end = (np.array([0, own[feature]]) - min(values)) / (np.ptp(values) or 1) * _SIZE
            _heading(canvas, 44 * row, world.feature_names[feature], own[feature])
            canvas.rect((0, 44 * row + 22, _SIZE, 14), palette.PANEL)
            canvas.rect((min(zero, end), 44 * row + 22, max(abs(end - zero), 1), 14), palette.BLUE)
        stills.append([canvas.image()])
    note = f"{cause}, so the bars show how much of each feature they get."
    return Clips(tuple(stills), 1.0, ("",) * len(sides), note=note + _left_out(world, 3 * _ROWS))


def _plotted(world: World, counts: list[Floats], moments: Ints) -> tuple[list[Image], ...]:
    """Each side's (steps + 1, k) counts as lines that grow, on scales that the sides share."""
    shown, every = _telling(np.array([own[-1] for own in counts]), _ROWS), np.vstack(counts)
    low, span = every.min(axis=0), np.ptp(every, axis=0)
    films = []
    for own in counts:
        steps, stills = moments.clip(max=len(own) - 1), []
        across = 2 + steps / moments[-1] * (_SIZE - 4)
        down = 66 - 40 * (own[steps] - low) / np.where(span > 0, span, 1)
        lines = Canvas(_SIZE, _ROW_HEIGHT * len(shown))
        for row in range(len(shown)):
            lines.rect((0, _ROW_HEIGHT * row + 22, _SIZE, 48), palette.PANEL)
        for index, step in enumerate(steps):
            last = slice(max(index - 1, 0), index + 1)
            for row, feature in enumerate(shown):
                points = np.column_stack([across[last], down[last, feature] + _ROW_HEIGHT * row])
                lines.line(points, palette.BLUE)
            canvas = lines.copy()
            for row, feature in enumerate(shown):
                _heading(
                    canvas, _ROW_HEIGHT * row, world.feature_names[feature], own[step, feature]
                )
            stills.append(canvas.image())
        films.append(stills)
    return tuple(films)


def _telling(counts: Floats, most: int) -> list[int]:
    """The features in which (sides, k) counts differ most, in the env's order."""
    return sorted(np.argsort(-np.ptp(counts, axis=0), kind="stable")[:most].tolist())


def _left_out(world: World, most: int) -> str:
    return f" Only the {most} that differ most are shown." * (len(world.feature_names) > most)


def _heading(canvas: Canvas, top: float, name: str, count: float) -> None:
    canvas.text(name, (0, top + 2), 14, width=_SIZE - 90, max_lines=1)
    canvas.text(number(count), (_SIZE, top + 2), 14, bold=True, align="right")
