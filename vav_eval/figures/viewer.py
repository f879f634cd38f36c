"""A window that steps through slides by keyboard."""

import time

from vav_envs.drawing import Window, require_display
from vav_eval.figures.slides import Slide, slides_of_test
from vav_eval.figures.stage import FPS, QUIT_KEYS, staged
from vav_eval.results import Questions, Result

_KEYS = "← → step     ↑ ↓ test     W next wrong answer     R replay     Home, End     Q quit"


def show_test(test: Questions, result: Result | None) -> None:
    require_display("Draw the test with test.render(), which needs none.")
    show_slides(slides_of_test(test, result), f"{test.name} on {test.world.name}")


def show_slides(slides: list[Slide], title: str, index: int = 0) -> None:
    with Window(f"VAV: {title}") as window:
        step_through(window, slides, index)


def step_through(window: Window, slides: list[Slide], index: int = 0) -> None:
    """Return when the person quits, or closes the window."""
    began = time.monotonic()
    while not window.closed:
        slide = slides[index]
        progress = min(1.0, (time.monotonic() - began) / slide.seconds) if slide.seconds else 1
        window.show(staged(slide.image(progress), _KEYS, f"{index + 1:,} / {len(slides):,}"), FPS)
        for key in window.keys(wait=0 if progress < 1 else None):
            if key in QUIT_KEYS:
                return
            before, index = index, after_key(slides, index, key)
            if index != before or key == "r":
                began = time.monotonic()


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
