"""Borrowing an env to draw it, with no display and no window."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from vav_envs.arrays import Image
from vav_envs.control.borrowing import borrowed
from vav_envs.errors import NoFrames
from vav_envs.layers import Env


def offers_frames(env: Env) -> bool:
    return "rgb_array" in (*env.metadata.get("render_modes", ()), env.unwrapped.render_mode)


@contextmanager
def filming(env: Env, *, throughout: bool) -> Iterator[Callable[[], Image]]:
    """Borrow the env, and yield a function that gives its picture, or raises ``NoFrames``.

    Some envs add to their steps when they have a ``render_mode``, as a lander does its exhaust.
    Without ``throughout`` the env has one only while it draws.
    """
    from vav_envs.control.opengl import own_mujoco_viewer
    from vav_envs.drawing.window import off_screen

    base = env.unwrapped
    with (
        warnings.catch_warnings(action="ignore"),
        borrowed(env, disturb=True),
        off_screen(),
        own_mujoco_viewer(base),
    ):
        between = base.render_mode = "rgb_array" if throughout else base.render_mode

        def shoot() -> Image:
            base.render_mode = "rgb_array"
            frame = env.render()
            base.render_mode = between
            return _as_image(frame)

        yield shoot


def _as_image(frame: object) -> Image:
    image = np.asarray(frame)
    if image.ndim == 2:
        image = image[:, :, None]
    if image.ndim != 3 or image.shape[2] not in (1, 3, 4) or not image.size:
        raise NoFrames("its render() gives no RGB picture")
    if image.dtype.kind in "fb" and image.max() <= 1:
        image = 255 * image
    return np.broadcast_to(image[:, :, :3], (*image.shape[:2], 3)).clip(0, 255).astype(np.uint8)
