"""Renders one figure to its files, its page of the PDF, and the pictures that the HTML holds."""

import io
from typing import NamedTuple

import polars as pl
from matplotlib.backends.backend_pdf import PdfPages
from PIL import Image

from tfa_monitor.plots import style
from tfa_monitor.report.page import image_formats
from tfa_monitor.report.page.figure import Drawing, ReportFigure, draw
from tfa_monitor.report.page.figure_csv import as_csv
from tfa_monitor.report.page.image_formats import data_uri
from tfa_monitor.store import text
from tfa_monitor.threads import side_by_side


class Picture(NamedTuple):
    """One panel, as the HTML holds it. `source` is a data URI."""

    source: str
    width: int
    height: int
    title: str


class FigureFiles(NamedTuple):
    """A rendered figure. One that is left out has no files and no pictures."""

    by_extension: dict[str, bytes]
    pictures: list[Picture]
    why_left_out: list[str]  # the figure, or some of its panels


def possible_extensions(figure: ReportFigure) -> list[str]:
    """Lists the files that `render` may give for a figure."""
    if figure.video:
        return ["webp"]
    return ["png", "svg", "csv"] if figure.panels else []


def render(figure: ReportFigure, pdf: PdfPages) -> FigureFiles:
    """Renders a figure in every format, and adds it to the PDF unless it is a video."""
    if figure.video:
        width, height = Image.open(io.BytesIO(figure.video)).size
        picture = Picture(data_uri("webp", figure.video), width, height, figure.title)
        return FigureFiles({"webp": figure.video}, [picture], [])
    drawing, why_left_out = draw(figure)
    if drawing is None:
        return FigureFiles({}, [], why_left_out)
    pixels = image_formats.render_pixels(drawing.figure)

    def compress_pixels() -> tuple[bytes, list[Picture]]:
        return image_formats.as_png(pixels), _cut_into_panels(drawing, pixels)

    def render_vectors() -> dict[str, bytes]:
        files = {"svg": image_formats.as_svg(drawing.figure), "csv": _csv(drawing)}
        image_formats.add_pdf_page(pdf, drawing.figure)
        return files

    # Compressing pixels needs no GIL, so it runs while matplotlib renders the vector formats.
    compressed, vector_files = side_by_side(compress_pixels, render_vectors)
    png, pictures = compressed
    return FigureFiles({"png": png, **vector_files}, pictures, why_left_out)


def _csv(drawing: Drawing) -> bytes:
    if not drawing.frames:
        return as_csv(drawing.panels)
    table = pl.concat(drawing.frames, how="diagonal_relaxed")
    return table.with_columns(text.escape(pl.col(pl.String))).write_csv().encode()


def _cut_into_panels(drawing: Drawing, whole: Image.Image) -> list[Picture]:
    """Cuts the figure up, so that a wide screen can set its panels in a row, and a phone not."""
    width = whole.width / drawing.columns
    height = whole.height / drawing.rows
    pictures = []
    for index, ax in enumerate(drawing.panels):
        row, column = divmod(index, drawing.columns)
        part = whole.crop((column * width, row * height, (column + 1) * width, (row + 1) * height))
        source = data_uri("png", image_formats.as_small_png(part))
        title = style.unescape(ax.get_title("left"))
        pictures.append(Picture(source, part.width, part.height, title))
    return pictures
