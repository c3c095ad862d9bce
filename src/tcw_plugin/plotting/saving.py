"""Figures to a PNG or an animated GIF."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path

import matplotlib.style
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

_FRAME_MILLISECONDS = 400


def plain_style() -> AbstractContextManager[None]:
    """Matplotlib's defaults, whatever the user's own; and a `$` in a file's text is not mathematics."""
    return matplotlib.style.context(["default", {"text.parse_math": False}])


def save_png(figure: Figure, path: Path) -> None:
    figure.savefig(path, format="png", dpi=130)


def save_gif(figures: Iterable[Figure], path: Path) -> None:
    images = map(_image, figures)
    next(images).save(path, "GIF", save_all=True, append_images=images, duration=_FRAME_MILLISECONDS, loop=0)


def _image(figure: Figure) -> Image.Image:
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    image = Image.frombytes("RGBA", canvas.get_width_height(), bytes(canvas.buffer_rgba()))
    return image.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
