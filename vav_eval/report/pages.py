"""What every page shares. Each is one file, which needs no other and no network."""

from functools import cache
from typing import Any

import jinja2

from vav_envs.arrays import Floats, Image
from vav_envs.drawing.compose import symbol_image
from vav_envs.drawing.export import data_uri, png_bytes
from vav_envs.printing import shown
from vav_eval.text import printable


def render_page(template: str, *, notebook: bool = False, **context: Any) -> str:
    """For a ``notebook`` it is only the content, whose styles reach nothing else."""
    return _templates().get_template(template).render(context, notebook=notebook)


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("vav_eval.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_plain,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        shown=shown,
        png=_png,
        symbol=lambda entry: _png(symbol_image(entry, 24)),
        colour=lambda colour: f"#{bytes(colour).hex()}",
        percent=lambda share: f"{100 * share:.4g}%",
        points=_points,
        by_size=lambda values: sorted(values.items(), key=lambda item: -abs(item[1])),
    )
    return templates


def _plain(value: object) -> object:
    if type(value) is not str:
        return value
    # A file's name can hold bytes that are not text, which UTF-8 cannot write.
    return printable(value).encode(errors="backslashreplace").decode()


def _png(image: Image) -> str:
    return data_uri(png_bytes(image, small=True), "png")


def _points(places: Floats) -> str:
    """For an SVG of 1000 by 1000."""
    return " ".join(f"{x:.0f},{y:.0f}" for x, y in (1000 * places).tolist())
