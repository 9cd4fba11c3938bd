"""A figure in each format, laid out once: laying out costs more than drawing."""

import io

import matplotlib as mpl
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from PIL import Image

_DPI = 176


def pixels_of(figure: Figure) -> Image.Image:
    """Also fixes the layout for the formats that follow."""
    figure.set_dpi(_DPI)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()  # type: ignore[no-untyped-call]
    # The engine "none" is still an engine, for which `savefig` would draw each format twice.
    with mpl.rc_context({"figure.autolayout": False, "figure.constrained_layout.use": False}):
        figure.set_layout_engine(None)
    pixels = canvas.buffer_rgba()  # type: ignore[no-untyped-call]
    return Image.frombuffer("RGBA", canvas.get_width_height(), pixels).convert("RGB")


def as_png(pixels: Image.Image) -> bytes:
    pixels.save(content := io.BytesIO(), "png", dpi=(_DPI, _DPI), compress_level=3)
    return content.getvalue()


def as_small_png(pixels: Image.Image) -> bytes:
    """In 256 colours, which take a third of the size."""
    pixels.quantize(method=Image.Quantize.FASTOCTREE).save(content := io.BytesIO(), "png")
    return content.getvalue()


def as_svg(figure: Figure) -> bytes:
    figure.savefig(content := io.BytesIO(), format="svg", dpi=_DPI, metadata={"Date": None})
    return content.getvalue()


def add_page(pdf: PdfPages, figure: Figure) -> None:
    pdf.savefig(figure, dpi=_DPI)  # type: ignore[no-untyped-call]
