"""PNG and GIF files, written whole or not at all, with no display."""

import io
from collections.abc import Sequence

import PIL.Image

from vav_envs.arrays import Image
from vav_envs.drawing.palette import PAPER
from vav_envs.files import PathLike, replacing, write_atomically


def png_bytes(image: Image) -> bytes:
    buffer = io.BytesIO()
    PIL.Image.fromarray(image).save(buffer, "PNG")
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
        return sheet.quantize(255, PIL.Image.Quantize.MAXCOVERAGE, dither=PIL.Image.Dither.NONE)

    with replacing(path) as scratch:
        page(frames[0]).save(
            scratch,
            "GIF",
            save_all=True,
            append_images=map(page, frames[1:]),
            duration=[round(1000 * time) for time in times],
            loop=0,
        )
