"""Renders a figure in each format from one layout, since laying out costs more than rendering."""

import base64
import io
import math
from typing import Any, cast

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from tfa_monitor.plots import style
from tfa_monitor.report.page.output_folder import CREATOR

_DPI = 176
_WHITE_RGBA = 0xFFFFFFFF


@mpl.rc_context(style.RC)
def lay_out(figure: Figure) -> None:
    """Lays the figure out and renders its pixels. The layout stays fixed for other formats."""
    figure.set_dpi(_DPI)
    for ax in figure.axes:
        _pin_title(ax)
    FigureCanvasAgg(figure).draw()  # type: ignore[no-untyped-call]
    # The engine "none" is still an engine, for which `savefig` would render each format twice.
    with mpl.rc_context({"figure.autolayout": False, "figure.constrained_layout.use": False}):
        figure.set_layout_engine(None)
    for ax in figure.axes:
        _pin_label(ax.xaxis)
        _pin_label(ax.yaxis)


def pixels_of(figure: Figure) -> Image.Image:
    """Returns what `lay_out` rendered."""
    canvas = cast(FigureCanvasAgg, figure.canvas)
    pixels = canvas.buffer_rgba()  # type: ignore[no-untyped-call]
    return Image.frombuffer("RGBA", canvas.get_width_height(), pixels, "raw", "RGBA", 0, 1)


def as_png(figure: Figure) -> bytes:
    pixels = pixels_of(figure).convert("RGB")
    content = io.BytesIO()
    metadata = PngInfo()
    metadata.add_text("Software", CREATOR)
    pixels.save(content, "png", dpi=(_DPI, _DPI), compress_level=3, pnginfo=metadata)
    return content.getvalue()


def as_small_png(pixels: Image.Image) -> bytes:
    """Encodes a PNG in 256 colours, which takes a third of the size."""
    colours = np.asarray(pixels.convert("RGBA")).view(np.uint32).squeeze(-1)
    # Most pixels are white, and choosing colours is expensive for each.
    is_inked = colours != _WHITE_RGBA
    ink = Image.frombytes("RGBA", (int(is_inked.sum()), 1), colours[is_inked].tobytes())
    ink = ink.convert("RGB").quantize(255)  # the quicker octree method would band a colour bar
    palette_indices = np.zeros(colours.shape, np.uint8)
    palette_indices[is_inked] = np.asarray(ink).ravel() + 1
    small = Image.fromarray(palette_indices)
    small.putpalette([255, 255, 255, *(ink.getpalette() or ())])
    content = io.BytesIO()
    small.save(content, "png")
    return content.getvalue()


def as_svg(figure: Figure) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format="svg", dpi=_DPI, metadata={"Date": None, "Creator": CREATOR})
    return content.getvalue()


def as_pdf(figure: Figure) -> bytes:
    content = io.BytesIO()
    figure.add_artist(_ImageCopier())
    metadata = {"CreationDate": None, "Creator": CREATOR}
    figure.savefig(content, format="pdf", dpi=_DPI, metadata=metadata)
    return content.getvalue()


ENCODERS = {"png": as_png, "svg": as_svg, "pdf": as_pdf}


def data_uri(extension: str, content: bytes) -> str:
    """Encodes a PNG or a WebP so that a page can hold it."""
    return f"data:image/{extension};base64,{base64.b64encode(content).decode()}"


def _pin_title(ax: Axes) -> None:
    """Fixes the title's height, unless the y axis shows a power of ten there.

    Otherwise each rendering measures all tick labels, to lift the title over such a power.
    """
    if title := ax.get_title("left"):
        formatter = ax.yaxis.get_major_formatter()
        formatter.set_locs(list(ax.get_yticks()))
        if not formatter.get_offset():
            ax.set_title(title, y=1)


def _pin_label(axis: Axis) -> None:
    """Fixes an axis' label where it stands now, in inches, which every format shares."""
    inches = axis.figure.dpi_scale_trans
    x, y = (axis.label.get_transform() - inches).transform(axis.label.get_position())
    axis.set_label_coords(x, y, inches)


class _ImageCopier(Artist):
    """An invisible artist that makes the PDF renderer copy each image that it is given.

    It would keep each rasterized part as a view of a whole page's pixels: up to 20 MB.
    """

    zorder = -math.inf

    def draw(self, renderer: Any) -> None:
        draw_image = renderer.draw_image

        def draw_copy(
            gc: object, x: float, y: float, pixels: NDArray[np.uint8], *more: object
        ) -> None:
            draw_image(gc, x, y, pixels.copy(), *more)

        # `renderer` only forwards to the PDF renderer, which owns the method.
        draw_image.__self__.draw_image = draw_copy
