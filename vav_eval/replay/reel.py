"""Frames as small WebP files, within a budget whatever they show."""

import io

import numpy as np
import PIL.Image

from vav_envs.arrays import Image
from vav_envs.drawing.export import webp_bytes
from vav_envs.errors import InputError

_ROOM = 600, 600
_QUALITIES = [(1.0, None), (1.0, 70), (0.75, 60), *((0.7**n, 45) for n in range(2, 16))]
"""A scale and a quality, best first. None loses nothing."""
_LOSSLESS_BYTES = 16_000
"""A frame that needs more is like a photograph, and loses nothing by less."""


class Reel:
    def __init__(self, budget: int) -> None:
        self.images: dict[bytes, int] = {}
        self.size = 0, 0
        self.coarse = False
        self._bytes_left, self._quality = budget, 0

    def add(self, frame: Image, *, left: int) -> int:
        """The frame's number. Enough of the budget is kept for the ``left`` still to come."""
        picture = PIL.Image.fromarray(frame)
        if not self.images:
            zoom = min(room / side for room, side in zip(_ROOM, picture.size, strict=True))
            self.coarse = zoom >= 2
            self.size = _scaled(picture.size, zoom if self.coarse else min(zoom, 1))
        # One frame may take up to twice its share, so that a busy one does not spoil the rest.
        allowed = 2 * self._bytes_left // (left + 2)
        while True:
            scale, quality = _QUALITIES[self._quality]
            size = _scaled(min(self.size, picture.size), scale)
            if size != frame.shape[1::-1]:
                frame = np.asarray(picture.resize(size, PIL.Image.Resampling.HAMMING))
            packed = webp_bytes(frame, quality)
            limit = allowed if quality else min(allowed, _LOSSLESS_BYTES)
            if len(packed) <= limit or self._quality == len(_QUALITIES) - 1:
                break
            self._quality += 1
        self._bytes_left -= len(packed) * (packed not in self.images)
        return self.images.setdefault(packed, len(self.images))


def unpacked(image: bytes, size: tuple[int, int]) -> Image:
    try:
        with PIL.Image.open(io.BytesIO(image), formats=["WEBP"]) as picture:
            if picture.width > _ROOM[0] or picture.height > _ROOM[1]:
                raise OSError
            coarse = 2 * picture.width <= size[0]
            method = PIL.Image.Resampling.NEAREST if coarse else PIL.Image.Resampling.BOX
            return np.asarray(picture.convert("RGB").resize(size, method))
    except (OSError, PIL.Image.DecompressionBombError):
        raise InputError("A frame of the replay is damaged. Save the report again.") from None


def _scaled(size: tuple[int, int], scale: float) -> tuple[int, int]:
    return max(1, round(scale * size[0])), max(1, round(scale * size[1]))
