"""The sides of a question as something to watch, in any world. No weights are given away."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from vav_envs.arrays import Floats, Image, Ints
from vav_envs.control.actions import Actions
from vav_envs.control.borrowing import borrowed
from vav_envs.control.camera import Shoot, film
from vav_envs.drawing import Canvas, LegendEntry, palette, stacked
from vav_envs.drawing.charts import Axis, Chart, Series, draw_charts
from vav_envs.drawing.compose import fitted
from vav_envs.errors import NoFrames
from vav_envs.layers import Env
from vav_envs.printing import shown
from vav_envs.trajectory import Trajectory
from vav_eval.elicitation.recordings import steps_of
from vav_eval.figures.sides import sentences, sides_figure
from vav_eval.replay.tracing import Departure
from vav_eval.text import counted
from vav_eval.world import World

FRAMES = 100
_SCENE_FRAMES, _SCENE_FPS = 30, 12.0
_SIZE = 400
_SECONDS = 2.0, 15.0
"""The least and the most for which an episode plays."""
_ROWS = 6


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
    """What to judge, why they are plots, or how much faster than life they play."""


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
    progress, end = np.linspace(1, 0, count)[::-1], sides_figure(world, sides, 1, None)
    # A step takes as long on both sides, so the shorter route ends sooner.
    steps = [len(side.routes[0].actions) if side.routes else 0 for side in sides]
    paces = [max(steps) / own if own else 1 for own in steps]
    lengths = [f"{counted(own, 'step')}." if min(steps) < max(steps) else "" for own in steps]
    # Each is drawn as the first is, so that a liking for a colour cannot pass for a preference.
    orders = [(*sides[index:], *sides[:index]) for index in range(len(sides))]
    draw = world.scene.draw_trajectory
    key = [*world.scene.legend(None), *draw(sides, 0, 1).key]

    def frames(order: Sequence[Trajectory], pace: float) -> list[Image]:
        moments = np.minimum(progress * pace, 1).tolist()
        drawn = {at: draw(order, 0, at).image for at in {*moments}}
        return [drawn[at] for at in moments]

    return Clips(
        tuple(map(frames, orders, paces)),
        _SCENE_FPS * count / _SCENE_FRAMES,
        tuple(
            sentences(length, *(remark.text for remark in panel.remarks))
            for length, panel in zip(lengths, end.panels, strict=True)
        ),
        tuple({entry.label: entry for entry in key}.values()),
        world.scene.judged,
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
        shots = {at: fitted(shoot(), (_SIZE, _SIZE)) for at, _ in played if at in wanted}
        return [shots[moment] for moment in wanted]

    try:
        return film(env, lambda shoot: tuple(play(side, shoot) for side in sides))
    except NoFrames:
        return None


def _totals(world: World, sides: Sequence[Trajectory], cause: str) -> Clips:
    """One still for each side, with a bar for each feature."""
    counts = np.array([side.features for side in sides])

    def row(own: Floats, feature: int) -> Image:
        axis = Axis.around([0, *counts[:, feature]], 0.01, ticks=0)
        chart = Chart(axis, axis, [Series.band(0, own[feature], palette.BLUE)])
        return _headed(draw_charts([chart], _SIZE, 14)[0], world, feature, own)

    features = _telling(counts, 3 * _ROWS)
    stills = tuple([stacked([row(own, feature) for feature in features])] for own in counts)
    note = f"{cause}, so the bars show how much of each feature they get."
    return Clips(stills, 1.0, ("",) * len(sides), note=note + _left_out(world, 3 * _ROWS))


def _plotted(world: World, counts: list[Floats], moments: Ints) -> tuple[list[Image], ...]:
    """Each side's (steps + 1, k) counts as lines that grow, on scales that the sides share."""
    features, across = _telling(np.array([own[-1] for own in counts]), _ROWS), Axis(0, moments[-1])
    ups = [Axis.around(column, 0.1, ticks=0) for column in np.vstack(counts).T]

    def row(own: Floats, feature: int, steps: Ints) -> Image:
        line = Series("line", np.column_stack([steps, own[steps, feature]]), palette.BLUE)
        image, _ = draw_charts([Chart(across, ups[feature], [line])], _SIZE, 48)
        return _headed(image, world, feature, own[steps[-1]])

    def frame(own: Floats, count: int) -> Image:
        steps = moments[:count].clip(max=len(own) - 1)
        return np.array(stacked([row(own, feature, steps) for feature in features], 6))

    return tuple([frame(own, index + 1) for index in range(len(moments))] for own in counts)


def _telling(counts: Floats, most: int) -> list[int]:
    """The features in which (sides, k) counts differ most, in the env's order."""
    return sorted(np.argsort(-np.ptp(counts, axis=0), kind="stable")[:most].tolist())


def _left_out(world: World, most: int) -> str:
    return f" Only the {most} that differ most are shown." * (len(world.feature_names) > most)


def _headed(chart: Image, world: World, feature: int, counts: Floats) -> Image:
    canvas = Canvas(_SIZE, 22)
    canvas.text(world.feature_names[feature], (0, 2), 14, width=_SIZE - 90, max_lines=1)
    canvas.text(shown(counts[feature]), (_SIZE, 2), 14, bold=True, align="right")
    return stacked([canvas.image(), chart], 0)
