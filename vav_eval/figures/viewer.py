"""A window that steps through slides by keyboard."""

import time
from bisect import bisect_right

from vav_envs.drawing.window import Window, require_display
from vav_eval.figures.slides import Slide, slides_of_test
from vav_eval.figures.window_frame import FPS, QUIT_KEYS, staged
from vav_eval.results import Questions, Result

_KEYS = "← → step     ↑ ↓ test     W next wrong answer     R replay     Home, End     Q quit"
_REPLAY_KEYS = "← → step     P pause     , . one moment     T turning point     R replay     Q quit"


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
