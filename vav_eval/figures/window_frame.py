"""One frame of a window: a picture of any size over a line of keys, always at the same size."""

from functools import lru_cache

import numpy as np
import PIL.Image

from vav_envs.arrays import Image
from vav_envs.drawing import Canvas
from vav_envs.drawing.palette import MUTED, PANEL, PAPER

QUIT_KEYS = ("escape", "q")
FPS = 25
_SIZE = (1240, 760)
_FOOTER = 40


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
