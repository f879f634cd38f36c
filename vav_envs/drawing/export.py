"""PNG and GIF files, written whole or not at all, with no display."""

import io
from collections.abc import Sequence

import numpy as np
import PIL.Image

from vav_envs.arrays import Image
from vav_envs.drawing.palette import PAPER
from vav_envs.files import PathLike, replacing, write_atomically

_EXACT_COLOURS = 64


def png_bytes(image: Image, *, small: bool = False) -> bytes:
    """``small`` rounds the rare colours, which lie on smoothed edges, for a third of the size."""
    buffer = io.BytesIO()
    picture = PIL.Image.fromarray(image)
    (_with_palette(picture) if small else picture).save(buffer, "PNG")
    return buffer.getvalue()


def save_png(image: Image, path: PathLike) -> None:
    write_atomically(path, png_bytes(image))


def save_gif(
    frames: Sequence[Image], path: PathLike, seconds: float | Sequence[float] = 0.1
) -> None:
    """A loop. ``seconds`` is for every frame, or for each. Smaller frames are padded."""
    size = (max(frame.shape[1] for frame in frames), max(len(frame) for frame in frames))
    times = seconds if isinstance(seconds, Sequence) else [seconds] * len(frames)

    def page(frame: Image) -> PIL.Image.Image:
        sheet = PIL.Image.new("RGB", size, PAPER)
        sheet.paste(PIL.Image.fromarray(frame))
        return _with_palette(sheet)

    with replacing(path) as scratch:
        page(frames[0]).save(
            scratch,
            "GIF",
            save_all=True,
            append_images=map(page, frames[1:]),
            duration=[round(1000 * time) for time in times],
            loop=0,
            optimize=True,
        )


def _with_palette(picture: PIL.Image.Image) -> PIL.Image.Image:
    """255 colours, the commonest exact. Pillow's own methods are slow, or tint the white.

    A GIF needs the last one for pixels that have not changed.
    """
    pixels = np.frombuffer(picture.tobytes("raw", "RGBX"), dtype="<u4")
    firsts = np.append(0, np.flatnonzero(pixels[1:] != pixels[:-1]) + 1)
    lengths = np.diff(firsts, append=len(pixels))
    packed, runs = np.unique(pixels[firsts], return_inverse=True)
    colours = packed.view(np.uint8).reshape(-1, 4)[:, :3]
    exact = np.argsort(-np.bincount(runs, lengths), kind="stable")[:_EXACT_COLOURS]
    rounded = PIL.Image.fromarray(colours[None]).quantize(
        255 - _EXACT_COLOURS, PIL.Image.Quantize.FASTOCTREE
    )
    indices = np.asarray(rounded)[0] + np.uint8(len(exact))
    indices[exact] = np.arange(len(exact))
    result = PIL.Image.frombytes("P", picture.size, indices[runs].repeat(lengths).tobytes())
    result.putpalette([*colours[exact].ravel().tolist(), *(rounded.getpalette() or ())][:765])
    return result
