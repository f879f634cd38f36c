"""A replay as a user holds it."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from vav_envs.drawing.export import STILLS, check_scale, save_gif, save_still
from vav_envs.files import PathLike, check_writable
from vav_eval.replay.data import Film, ReplayData
from vav_eval.replay.drawing import Screen

FILM_BYTES = 1_500_000
"""The most for the frames of one replay."""

Camera = Callable[[ReplayData, int], Film]
"""Films a replay in at most this many bytes."""


@dataclass(frozen=True, eq=False, repr=False)
class Replay(ReplayData):
    """What was recorded of an episode. Drawing is slow, so frames are taken when first wanted."""

    def save(self, path: PathLike, *, scale: float = 1, frames: bool = True) -> None:
        """Write it as an animated ``.gif``, or its end as ``.png``, ``.svg`` or ``.pdf``.

        Without ``frames``, plots take the place of the env's frames.
        """
        if note := self.write(path, scale, frames=frames):
            warnings.warn(note, stacklevel=2)

    def write(self, path: PathLike, scale: float, *, frames: bool) -> str:
        """Returns what the user should know about the file, if anything."""
        check_scale(scale)
        still = check_writable(path, ".gif", *STILLS).suffix.lower() in STILLS
        shown = self.filmed() if frames else replace(self, film=None)
        screen = Screen(shown, sharp=still or scale > 1)
        if still:
            return save_still(screen.image(len(self.moments) - 1, cursor=False), path, scale)
        images = [screen.image(index) for index in range(len(self.moments))]
        save_gif(images, path, self.seconds.tolist(), scale)
        return ""

    def with_camera(self, camera: Camera) -> Self:
        """The camera holds the live env, so it is no field, and no file keeps it."""
        replay = replace(self)
        vars(replay)["_camera"] = camera
        return replay

    def filmed(self, budget: int = FILM_BYTES) -> Self:
        """With the env's frames, or the reason why there are none."""
        if self.film is not None:
            return self
        camera = vars(self).get("_camera")
        missing = Film(missing="the report was written without the env's frames")
        return replace(self, film=camera(self, min(budget, FILM_BYTES)) if camera else missing)
