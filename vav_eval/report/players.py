"""A replay as the page plays it."""

import base64
from dataclasses import dataclass
from typing import Any

from vav_envs.arrays import Floats
from vav_eval.figures.watching import Showing
from vav_eval.replay.charts import Chart, across, charts, moment_text, take_text, turn_name
from vav_eval.replay.drawing import plot_room


@dataclass(frozen=True, eq=False)
class Player:
    showing: Showing
    done: list[Chart]
    seen: list[Chart]
    turn_name: str
    images: list[str]
    """As data URIs."""
    script: dict[str, Any]
    """All else that changes from one moment to the next."""


def player(showing: Showing) -> Player:
    replay, film = showing.replay, showing.replay.frames
    script = {
        "turn": replay.turn,
        "seconds": replay.seconds.round(3).tolist(),
        "across": (100 * across(replay)).round(2).tolist(),
        "moments": [moment_text(replay, index) for index in range(len(replay.moments))],
        "texts": [
            [take_text(replay, take, index) for index in range(take.last + 1)]
            for take in replay.takes
        ],
        "shots": film.shots if film else [],
    }
    images = [
        f"data:image/webp;base64,{base64.b64encode(image).decode()}"
        for image in (film.images if film else ())
    ]
    return Player(showing, *charts(replay), turn_name(replay), images, script)


def room(chart: Chart) -> str:
    """The style that leaves room for its labels. A browser's letters are narrower than ours."""
    height, margin = plot_room(chart, 70, 12)
    return f"--height: {height + 8}px; --margin: {margin}px"


def points(line: Floats) -> str:
    """For an SVG of 1000 by 100."""
    return " ".join(f"{1000 * x:.0f},{100 * y:.0f}" for x, y in line.tolist())
