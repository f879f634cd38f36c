"""A drawing drawn again by matplotlib, which can do so at any scale and as vectors."""

from collections.abc import Iterator
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.image import AxesImage
from matplotlib.patches import BoxStyle
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.transforms import Affine2D, Bbox, Transform

from vav_envs.arrays import Image
from vav_envs.drawing.drawn import Block, Box, Drawing, Label, Pixels, Polygon, Stroke
from vav_envs.drawing.fonts import BASELINE, run_width, runs
from vav_envs.drawing.palette import Colour

DPI = 96
"""Of scale 1, as in a browser."""
_POINTS = 72 / DPI


def as_figure(drawing: Drawing) -> Figure:
    figure = Figure((drawing.width / DPI, drawing.height / DPI), DPI, facecolor="white")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, drawing.width), ylim=(drawing.height, 0))
    axes.set_axis_off()
    axes.add_artist(_Marks(drawing))
    return figure


def redrawn(drawing: Drawing, scale: float) -> Image:
    with matplotlib.style.context("default"):
        figure = as_figure(drawing)
        figure.set_dpi(DPI * scale)
        # matplotlib rounds a size down, and 3 × 96 × (n / 96) can fall short of 3n.
        width, height = (round(side * scale) + 1e-6 for side in (drawing.width, drawing.height))
        figure.set_size_inches(width / figure.dpi, height / figure.dpi)
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()


class _Marks(Artist):
    """One artist for them all, since a large grid has thousands."""

    def __init__(self, drawing: Drawing) -> None:
        super().__init__()
        self._drawing = drawing

    def draw(self, renderer: Any) -> None:
        page, last = Affine2D(self.get_transform().get_matrix()), None
        for mark, frame, zoom in self._drawing.placed():
            if frame is not last:
                last, place = frame, Affine2D().scale(zoom).translate(*frame[:2]) + page
                clip = Bbox(np.sort(Bbox.from_bounds(*frame).transformed(page).get_points(), 0))
            if isinstance(mark, Label):
                self._write(renderer, mark, place, zoom)
            elif isinstance(mark, Pixels):
                self._paste(renderer, mark, place)
            elif isinstance(mark, Block | Polygon | Stroke):
                for path, colour, width in _paths(mark):
                    pen, paint = renderer.new_gc(), (*_rgb(colour), getattr(mark, "opacity", 1))
                    pen.set_clip_rectangle(clip)
                    pen.set_foreground(paint, isRGBA=True)
                    pen.set_linewidth(width * zoom * _POINTS)
                    pen.set_capstyle("round")
                    pen.set_joinstyle("round")
                    pen.set_snap(False)
                    renderer.draw_path(pen, path, place, None if width else paint)
                    pen.restore()

    def _write(self, renderer: Any, label: Label, place: Transform, zoom: float) -> None:
        x, y = label.box.left, label.box.top + label.box.height / 2 + BASELINE * label.size
        for path, letters in runs(label.text, label.bold):
            face = FontProperties(fname=path, size=label.size * zoom * _POINTS)
            text = Text(x, y, letters, color=_rgb(label.colour), fontproperties=face)
            text.set(transform=place, figure=self.figure, parse_math=False)
            # Two libraries measure a little differently, and the layout's measure must hold.
            width = run_width(path, letters, label.size)
            room = width * place.get_matrix()[0, 0]
            needed = renderer.get_text_width_height_descent(letters, face, False)[0]
            if needed > room > 0:
                text.set_fontsize(face.get_size_in_points() * room / needed)
            text.draw(renderer)
            x += width

    def _paste(self, renderer: Any, pixels: Pixels, place: Transform) -> None:
        left, top, width, height = pixels.box
        image = AxesImage(
            self.axes,  # type: ignore[arg-type]
            interpolation="none" if renderer.option_scale_image() else "antialiased",
            extent=(left, left + width, top + height, top),
            origin="upper",
        )
        image.set_data(np.asarray(pixels.image, np.uint8))
        image.set(transform=place, figure=self.figure)
        image.draw(renderer)


def _paths(mark: Block | Polygon | Stroke) -> Iterator[tuple[Path, Colour, float]]:
    """Each with the width of its line, or 0 if it is filled."""
    if isinstance(mark, Stroke):
        if mark.pieces:
            yield Path.make_compound_path(*map(Path, mark.pieces)), mark.colour, mark.width
    elif isinstance(mark, Polygon):
        yield Path([*mark.points, mark.points[0]], closed=True), mark.fill, 0
    else:
        if mark.fill is not None:
            yield _rounded(mark.box, mark.radius, 0), mark.fill, 0
        if mark.outline is not None:
            yield _rounded(mark.box, mark.radius, mark.width / 2), mark.outline, mark.width


def _rounded(box: Box, radius: float, inset: float) -> Path:
    left, top = box.left + inset, box.top + inset
    width, height, radius = box.width - 2 * inset, box.height - 2 * inset, radius - inset
    if 2 * radius >= max(width, height) - 1e-6:
        return Path.circle((left + width / 2, top + height / 2), width / 2)
    radius = min(radius, width / 2, height / 2)
    style = BoxStyle.Round(0, radius) if radius > 0 else BoxStyle.Square(0)
    return style(left, top, width, height, 1)


def _rgb(colour: Colour) -> tuple[float, float, float]:
    return colour[0] / 255, colour[1] / 255, colour[2] / 255
