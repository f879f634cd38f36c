"""Borrowing an env to draw it, with no display and no window."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import numpy as np

from vav_envs.arrays import Image
from vav_envs.control.borrowing import borrowed
from vav_envs.errors import NoFrames
from vav_envs.layers import Env

Shoot = Callable[[], Image]
"""Gives the env's picture as it is now."""

_Result = TypeVar("_Result")


def film(env: Env, play: Callable[[Shoot], _Result], *, disturb: bool = True) -> _Result:
    """Borrow the env, and call ``play``, which steps it and shoots the frames that it wants.

    Some envs add to their steps when they have a ``render_mode``, as a lander does its exhaust. If
    ``play`` raises, it is tried again with a mode that is set only while the env draws.

    Whatever goes wrong is raised as ``NoFrames``, from the error that caused it.
    """
    if "rgb_array" not in (*env.metadata.get("render_modes", ()), env.unwrapped.render_mode):
        raise NoFrames("the env has no rgb_array mode")
    for throughout in (True, False):
        try:
            with _camera(env, throughout, disturb) as shoot:
                return play(shoot)
        except NoFrames:
            raise
        except (Exception, SystemExit) as error:  # The user's code may raise anything.
            cause = error
    raise NoFrames(f"drawing the env failed ({type(cause).__name__}: {cause!s:.200})") from cause


@contextmanager
def _camera(env: Env, throughout: bool, disturb: bool) -> Iterator[Shoot]:
    from vav_envs.control.opengl import own_mujoco_viewer
    from vav_envs.drawing.window import off_screen

    base, shades = env.unwrapped, set[int]()

    def shoot() -> Image:
        base.render_mode = "rgb_array"
        frame = _as_image(env.render())
        base.render_mode = between
        if len(shades) < 2:
            shades.update((int(frame.min()), int(frame.max())))
        return frame

    with (
        warnings.catch_warnings(action="ignore"),
        borrowed(env, disturb=disturb),
        off_screen(),
        own_mujoco_viewer(base),
    ):
        between = base.render_mode = "rgb_array" if throughout else base.render_mode
        yield shoot
    if len(shades) == 1:
        raise NoFrames("the env's frames are blank")


def _as_image(frame: object) -> Image:
    image = np.asarray(frame)
    if image.ndim == 2:
        image = image[:, :, None]
    if image.ndim != 3 or image.shape[2] not in (1, 3, 4) or not image.size:
        raise NoFrames("its render() gives no RGB picture")
    if image.dtype.kind in "fb" and image.max() <= 1:
        image = 255 * image
    if image.dtype != np.uint8:
        image = image.clip(0, 255)
    return np.broadcast_to(image[:, :, :3], (*image.shape[:2], 3)).astype(np.uint8, order="C")
