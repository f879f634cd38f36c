"""Windows that play pictures over a line of keys, and step through slides."""

import math
import time
from bisect import bisect_right
from collections.abc import Callable, Container
from functools import lru_cache

import numpy as np
import PIL.Image

from vav_envs.arrays import Image
from vav_envs.drawing import Canvas
from vav_envs.drawing.palette import MUTED, PANEL, PAPER
from vav_envs.drawing.window import Window, require_display
from vav_eval.figures.slides import Slide, slides_of_test
from vav_eval.results import Questions, Result

_KEYS = "← → step     ↑ ↓ test     W next wrong answer     R replay     Home, End     Q quit"
_REPLAY_KEYS = "← → step     P pause     , . one moment     T turning point     R replay     Q quit"
QUIT_KEYS = ("escape", "q")
UNDO_KEYS = ("u", "backspace")
FPS = 25
_SIZE = (1240, 760)
_FOOTER = 40


def show_test(test: Questions, result: Result | None) -> None:
    require_display("Draw the test with test.render(), which needs none.")
    show_slides(slides_of_test(test, result), f"{test.name} on {test.world.name}")


def show_slides(slides: list[Slide], title: str, index: int = 0) -> None:
    with Window(f"VAV: {title}") as window:
        step_through(window, slides, index)


def step_through(window: Window, slides: list[Slide], index: int = 0) -> None:
    """Return when the person quits, or closes the window."""
    progress, playing, clock = 0.0, True, None
    while not window.closed:
        slide = slides[index]
        if not slide.seconds:
            progress = 1.0
        image, keys = slide.image(progress), _REPLAY_KEYS if slide.stops else _KEYS
        window.show(staged(image, keys, f"{index + 1:,} / {len(slides):,}"), FPS)
        moving, now = playing and progress < 1, time.monotonic()
        if moving:
            progress = min(1.0, progress + (now - (clock or now)) / slide.seconds)
        clock = now if moving else None
        for key in window.keys(wait=0 if moving else None):
            if key in QUIT_KEYS:
                return
            before, index = index, after_key(slides, index, key)
            if index != before or key == "r" or (key == "p" and progress == 1):
                progress, playing, clock = 0.0, True, None
            elif key == "p":
                playing = not playing
            elif key in (",", ".", "t") and slides[index].stops:
                progress, playing = _scrubbed(slides[index], progress, key), False


def watch(
    window: Window,
    draw: Callable[[float], Image],
    seconds: float,
    wanted: Container[str],
    patience: float = math.inf,
) -> str:
    """Play from 0 to 1 until one of the ``wanted`` keys is pressed, and return it.

    R and Space play it again. Quitting, closing the window and running out of ``patience`` all
    give ``"escape"``.
    """
    began, over = time.monotonic(), False
    while not window.closed and (elapsed := time.monotonic() - began) < patience:
        if not over:
            over = elapsed >= seconds
            window.show(draw(1.0 if over else elapsed / seconds), FPS)
        key = window.key(wait=0.1 * over)
        if key in wanted:
            return key
        if key in QUIT_KEYS:
            break
        if key in ("r", "space"):
            began, over = time.monotonic(), False
    return "escape"


def _scrubbed(slide: Slide, progress: float, key: str) -> float:
    now = bisect_right(slide.stops, progress) - 1
    wanted = {",": now - 1, ".": now + 1, "t": now if slide.turn is None else slide.turn}[key]
    return slide.stops[min(max(wanted, 0), len(slide.stops) - 1)]


def after_key(slides: list[Slide], index: int, key: str) -> int:
    """The slide that a key leads to."""
    everywhere = range(len(slides))
    sections = [i for i in everywhere if not i or slides[i].test != slides[i - 1].test]
    match key:
        case "right" | "space" | "return":
            return min(index + 1, len(slides) - 1)
        case "left" | "backspace":
            return max(index - 1, 0)
        case "down" | "page down":
            return next((i for i in sections if i > index), index)
        case "up" | "page up":
            return next((i for i in reversed(sections) if i < index), index)
        case "w":
            onwards = [*everywhere[index + 1 :], *everywhere[:index]]
            return next((i for i in onwards if slides[i].wrong), index)
    return {"home": 0, "end": len(slides) - 1}.get(key, index)


def staged(picture: Image, keys: str, status: str = "") -> Image:
    fitted = PIL.Image.fromarray(picture)
    fitted.thumbnail(_SIZE, PIL.Image.Resampling.BICUBIC)
    stage = PIL.Image.new("RGB", _SIZE, PAPER)
    stage.paste(fitted, ((_SIZE[0] - fitted.width) // 2, (_SIZE[1] - fitted.height) // 3))
    return np.concatenate([np.asarray(stage), _footer(keys, status)])


@lru_cache(maxsize=1)
def _footer(keys: str, status: str) -> Image:
    canvas = Canvas(_SIZE[0], _FOOTER, PANEL)
    canvas.text(keys, (20, _FOOTER / 2), 15, MUTED, middle=True)
    canvas.text(status, (_SIZE[0] - 20, _FOOTER / 2), 15, bold=True, align="right", middle=True)
    return canvas.image()
