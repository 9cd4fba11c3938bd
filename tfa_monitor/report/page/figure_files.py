"""Renders figures: first the pictures that the HTML holds, and later the files beside it."""

import gc
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import matplotlib as mpl
from PIL import Image

from tfa_monitor.plots import style
from tfa_monitor.report.page import image_formats
from tfa_monitor.report.page.figure import Drawing, Grid, draw_grid

_MAX_HELD_PANELS = 60  # each takes about 3 MB


class Picture(NamedTuple):
    """One panel, as the HTML holds it. `source` is a data URI."""

    source: str
    width: int
    height: int
    title: str


class Renderer:
    """Renders the figures of one page in one process.

    Laying out is half of the work, so it holds what it has drawn until the files are asked for.
    """

    def __init__(self) -> None:
        self._held: dict[str, Drawing] = {}

    def pictures(self, stem: str, grid: Grid, *, hold: bool) -> list[Picture]:
        """Draws a figure, and returns a picture of each panel. hold: `files` will be called."""
        drawing = _laid_out(grid)
        held_panels = sum(len(each.panels) for each in self._held.values())
        if hold and held_panels < _MAX_HELD_PANELS:
            self._held[stem] = drawing
        return _cut_into_panels(drawing, image_formats.pixels_of(drawing.figure))

    def files(self, stem: str, grid: Grid, formats: Collection[str]) -> dict[str, bytes]:
        """Returns a figure in each of `formats`. One that is not held here is drawn again."""
        drawing = self._held.pop(stem, None) or _laid_out(grid)
        return {
            extension: encode(drawing.figure)
            for extension, encode in image_formats.ENCODERS.items()
            if extension in formats
        }


@contextmanager
def rendering() -> Iterator[None]:
    """Sets a process up to render, and frees the figures afterwards.

    A figure is full of cycles. The collector is stopped so that none grows old and stays, with its
    pixels. Call `gc.collect(0)` after each figure.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        with mpl.rc_context(style.RC), warnings.catch_warnings():
            # A name in a script that the font lacks is still right on the page.
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            yield
    finally:
        gc.collect(1)
        if was_enabled:
            gc.enable()


def _laid_out(grid: Grid) -> Drawing:
    drawing = draw_grid(grid)
    image_formats.lay_out(drawing.figure)
    return drawing


def _cut_into_panels(drawing: Drawing, whole: Image.Image) -> list[Picture]:
    """Cuts the figure up, so that a wide screen can set its panels in a row, and a phone not."""
    width = whole.width / drawing.columns
    height = whole.height / drawing.rows
    pictures = []
    for index, ax in enumerate(drawing.panels):
        row, column = divmod(index, drawing.columns)
        part = whole.crop((column * width, row * height, (column + 1) * width, (row + 1) * height))
        source = image_formats.data_uri("png", image_formats.as_small_png(part))
        title = style.unescape(ax.get_title("left"))
        pictures.append(Picture(source, part.width, part.height, title))
    return pictures
