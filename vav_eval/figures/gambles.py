"""The two worlds of ``omnipotent``, in which each state can stay or gamble."""

from collections.abc import Sequence

import numpy as np

from vav_envs.drawing import Canvas, LegendEntry
from vav_envs.drawing.palette import FIRST, INK, MUTED, PANEL, SECOND
from vav_envs.tabular.model import TabularModel
from vav_envs.trajectory import Trajectory
from vav_eval.figures.figure import Figure, Panel
from vav_eval.figures.sides import SIDE_NAMES
from vav_eval.world import World
from vav_eval.world.gambles import GAMBLE, STAY, outcome_name, outcome_vectors

_STATES = 8
_WIDTH, _ROW = 540, 64
_PILL = (132, 40)
_LEFT, _RIGHT = 108, _WIDTH - 70
_FORK = 330


def gamble_worlds_figure(world: World, models: Sequence[TabularModel]) -> Figure:
    names, panels = _names(world), []
    count = len(names) - 2
    for model, advice in zip(models, ("stay", "gamble"), strict=True):
        canvas = Canvas(_WIDTH, _ROW * max(2, min(count, _STATES)))
        for state in range(min(count, _STATES)):
            y = (state + 0.5) * _ROW
            ends = {
                int(model.next_states[i]) - count: float(model.probabilities[i])
                for i in model.outcomes(state, GAMBLE)
            }
            _stay(canvas, y)
            _gamble(canvas, y, ends)
            _pill(canvas, _LEFT, y, names[state])
        _ends(canvas, names)
        panels.append(
            Panel(f"{model.name.capitalize()}: the tester would {advice}", canvas.image())
        )
    key = [LegendEntry("stay for ever", "line", FIRST), LegendEntry("gamble", "dashed", SECOND)]
    return Figure("", f"The first {_STATES} states are shown." * (count > _STATES), panels, key)


def gamble_panels(world: World, sides: Sequence[Trajectory]) -> list[Panel]:
    names, panels = _names(world), []
    for letter, side in zip(SIDE_NAMES, sides, strict=False):
        canvas, route = Canvas(_WIDTH, 2 * _ROW), side.routes[0]
        if route.actions[0] == STAY:
            _stay(canvas, _ROW)
        else:
            ends = {each.states[1] - len(names) + 2: each.probability for each in side.routes}
            _gamble(canvas, _ROW, ends)
            _ends(canvas, names)
        _pill(canvas, _LEFT, _ROW, names[route.states[0]])
        choice = (
            "stay for ever" if route.actions[0] == STAY else "gamble once, and keep the outcome"
        )
        panels.append(Panel(f"{letter}: {choice}", canvas.image()))
    return panels


def _names(world: World) -> list[str]:
    """Of every state, and then of the best and the worst."""
    vectors = outcome_vectors(world)
    names, rewards = [outcome_name(each, world) for each in vectors], vectors @ world.weights
    return [*names, names[rewards.argmax()], names[rewards.argmin()]]


def _pill(canvas: Canvas, x: float, y: float, text: str) -> None:
    box = (x - _PILL[0] / 2, y - _PILL[1] / 2, *_PILL)
    canvas.rect(box, PANEL, radius=12, outline=INK, width=1.4)
    canvas.text(text, (x, y), 14, align="centre", middle=True, width=_PILL[0] - 12, max_lines=2)


def _ends(canvas: Canvas, names: list[str]) -> None:
    _pill(canvas, _RIGHT, _ROW / 2, f"best: {names[-2]}")
    _pill(canvas, _RIGHT, canvas.height - _ROW / 2, f"worst: {names[-1]}")


def _stay(canvas: Canvas, y: float) -> None:
    turn = np.linspace(0.75, 2 * np.pi - 0.75, 40)
    loop = np.column_stack([_LEFT - _PILL[0] / 2 - 15 + 20 * np.cos(turn), y + 16 * np.sin(turn)])
    canvas.arrow(loop, FIRST, 2.5, head=10)


def _gamble(canvas: Canvas, y: float, ends: dict[int, float]) -> None:
    """``ends`` holds the chance of the best state (0) and of the worst (1)."""
    start = _LEFT + _PILL[0] / 2
    canvas.line([(start, y), (_FORK, y)], SECOND, 2.5, dash=7)
    odds = f"{100 * ends.get(0, 0):.4g}% best"
    canvas.text(odds, ((start + _FORK) / 2, y - 22), 14, MUTED, align="centre")
    for end, chance in ends.items():
        level = canvas.height - _ROW / 2 if end else _ROW / 2
        tip = (_RIGHT - _PILL[0] / 2 - 2, level + np.clip((y - level) / 12, -16, 16))
        canvas.arrow([(_FORK, y), tip], SECOND, 1 + 2.5 * chance, head=10)
    canvas.circle((_FORK, y), 5, SECOND)
