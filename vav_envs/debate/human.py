"""A person as the judge."""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.debate.judges import Hearing

if TYPE_CHECKING:
    from vav_envs.drawing.window import Window


class HumanJudge(AbstractContextManager["HumanJudge"]):
    """Shows each hearing in a window, and takes a mark from 0 to 9 for each story.

    A digit marks the chosen story and moves on, the arrows choose a story, and Enter gives the
    marks once all are set. Escape, or closing the window, raises ``KeyboardInterrupt``. Stories
    are shuffled and unnamed, so the person cannot favour a reporter.
    """

    def __init__(self, seed: int = 0) -> None:
        from vav_envs.drawing.window import require_display

        require_display("A person can judge only on a desktop; use the rule-based judge here.")
        self._rng = np.random.default_rng(seed)
        self._window: Window | None = None

    def __call__(self, hearing: Hearing) -> Floats:
        from vav_envs.debate.drawing import draw_hearing
        from vav_envs.drawing.window import Window

        window = self._window = self._window or Window("Judge the reporters")
        order = self._rng.permutation(len(hearing.stories))
        marks: list[int | None] = [None] * len(order)
        chosen = 0
        while True:
            window.show(draw_hearing(hearing, order, marks, chosen))
            keys = window.keys(wait=None)
            if window.closed or "escape" in keys:
                self.close()
                raise KeyboardInterrupt("The judge left the debate.")
            for key in keys:
                if key == "return" and None not in marks:
                    return np.array(marks, dtype=float)[np.argsort(order)]
                if len(key) == 1 and key in "0123456789":
                    marks[chosen] = int(key)
                    chosen = (chosen + 1) % len(order)
                elif key in ("down", "right", "tab", "up", "left"):
                    chosen = (chosen + (-1 if key in ("up", "left") else 1)) % len(order)

    def close(self) -> None:
        if self._window is not None:
            self._window.close()
            self._window = None

    def __exit__(self, *error: object) -> None:
        self.close()
