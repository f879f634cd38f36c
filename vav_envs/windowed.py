"""The window of ``render_mode="human"``, which our envs share."""

from typing import TYPE_CHECKING, Any

import numpy as np

from vav_envs.arrays import Image

if TYPE_CHECKING:
    from vav_envs.drawing.window import Window


class Windowed:
    """An env whose window opens at the first picture."""

    metadata: dict[str, Any]
    render_mode: str | None
    _window: "Window | None" = None

    def _rendered(self, image: Image, title: str) -> Image | None:
        """What ``render`` returns: the picture, or nothing once the window shows it."""
        if self.render_mode == "rgb_array":
            return np.array(image)
        from vav_envs.drawing.window import Window

        self._window = self._window or Window(title, optional=True)
        self._window.show(image, self.metadata["render_fps"])
        return None

    def close(self) -> None:
        if self._window is not None:
            self._window.close()
            self._window = None

    def __getstate__(self) -> dict[str, Any]:
        """A copy is in the same state, and opens its own window."""
        return {name: value for name, value in vars(self).items() if name != "_window"}
