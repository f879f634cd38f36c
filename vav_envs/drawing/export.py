"""Pictures as files, written whole or not at all, with no display."""

import base64
import io
from collections.abc import Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import PIL.Image

from vav_envs.advice import option
from vav_envs.arrays import Image
from vav_envs.drawing.drawn import Pixels, drawing_of
from vav_envs.drawing.palette import PAPER
from vav_envs.errors import InputError
from vav_envs.files import PathLike, check_writable, replacing, write_atomically

if TYPE_CHECKING:
    from matplotlib.figure import Figure

VECTORS = (".svg", ".pdf")
STILLS = (".png", *VECTORS)
_CHART_DPI = 130
_LONGEST_SIDE = 65_000

_SCALES = 0.5, 10
_MOST_PIXELS = 80_000_000
_GIF_PIXELS = 800_000_000
_EXACT_COLOURS = 64
_VECTOR_SETTINGS: Any = {"pdf.fonttype": 42, "svg.hashsalt": "vav"}
"""Publishers refuse matplotlib's usual Type 3 fonts. With a salt, an SVG's ids repeat."""
_UNDATED = {".svg": {"Date": None}, ".pdf": {"CreationDate": None}}


def check_scale(scale: float) -> None:
    low, high = _SCALES
    if isinstance(scale, bool) or not isinstance(scale, Real) or not low <= float(scale) <= high:
        raise InputError(f"{option('scale')} takes a number from {low} to {high}, not {scale!r}.")


def scaled(image: Image, scale: float) -> Image:
    """Drawn again with ``scale`` times the pixels each way, as a plain array."""
    check_scale(scale)
    if scale == 1:
        return np.array(image)
    _check_size(image.shape[1] * scale, len(image) * scale)

    from vav_envs.drawing.redraw import redrawn

    return redrawn(drawing_of(image), scale)


def save_still(image: Image, path: PathLike, scale: float = 1) -> str:
    """Write one of the ``STILLS``. Returns what the user should know about the file."""
    target = check_writable(path, *STILLS)
    if target.suffix.lower() not in VECTORS:
        write_atomically(target, png_bytes(scaled(image, scale)))
        return ""

    import matplotlib.style

    from vav_envs.drawing.redraw import as_figure

    drawing = drawing_of(image)
    with matplotlib.style.context("default"):
        save_chart(as_figure(drawing), target, scale)
    return any(isinstance(mark, Pixels) for mark, *_ in drawing.placed()) * (
        f"Part of {target.name} cannot be vectors: an env's own pictures, and the ground of a "
        "large grid, exist only as pixels. They are embedded as they are, and the rest is vectors."
    )


def save_chart(figure: "Figure", path: PathLike, scale: float = 1) -> None:
    """Write a figure of matplotlib's as one of the ``STILLS``."""
    import matplotlib

    check_scale(scale)
    suffix = check_writable(path, *STILLS).suffix.lower()
    if suffix not in VECTORS:
        _check_size(*figure.get_size_inches() * _CHART_DPI * scale)
    with replacing(path) as scratch, matplotlib.rc_context(_VECTOR_SETTINGS):
        figure.savefig(scratch, dpi=_CHART_DPI * scale, metadata=_UNDATED.get(suffix))


def _check_size(width: float, height: float) -> None:
    if width * height > _MOST_PIXELS or max(width, height) > _LONGEST_SIDE:
        raise InputError(
            f"The picture would have {width:,.0f} × {height:,.0f} pixels, which is too many. "
            f"Lower {option('scale')}, or write it as .svg or .pdf."
        )


def png_bytes(image: Image, *, small: bool = False) -> bytes:
    """``small`` rounds the rare colours, which lie on smoothed edges, for a third of the size."""
    buffer = io.BytesIO()
    picture = PIL.Image.fromarray(image)
    (_with_palette(picture) if small else picture).save(buffer, "PNG")
    return buffer.getvalue()


def webp_bytes(image: Image, quality: int | None) -> bytes:
    """With no ``quality`` nothing is lost. More effort would triple the time, to save 5%."""
    buffer, picture = io.BytesIO(), PIL.Image.fromarray(image)
    picture.save(buffer, "WEBP", lossless=quality is None, quality=quality or 0, method=1)
    return buffer.getvalue()


def data_uri(file: bytes, kind: str) -> str:
    """An image's file, for a page to hold."""
    return f"data:image/{kind};base64,{base64.b64encode(file).decode()}"


def save_gif(
    frames: Sequence[Image],
    path: PathLike,
    seconds: float | Sequence[float] = 0.1,
    scale: float = 1,
) -> None:
    """A loop. ``seconds`` is for every frame, or for each. Smaller frames are padded."""
    check_scale(scale)
    width, height = (round(scale * max(frame.shape[side] for frame in frames)) for side in (1, 0))
    if scale > 1 and len(frames) * width * height > _GIF_PIXELS:
        raise InputError(
            f"{len(frames):,} frames of {width:,} × {height:,} pixels are too many for a GIF. "
            f"Lower {option('scale')}."
        )
    times = seconds if isinstance(seconds, Sequence) else [seconds] * len(frames)

    def page(frame: Image) -> PIL.Image.Image:
        sheet = PIL.Image.new("RGB", (width, height), PAPER)
        sheet.paste(PIL.Image.fromarray(scaled(frame, scale)))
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
