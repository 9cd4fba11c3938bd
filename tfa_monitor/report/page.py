"""Writes a folder of figures, the page that holds them, and the same as a PDF."""

import base64
import io
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import matplotlib as mpl
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from PIL import Image

from tfa_monitor.analysis.findings import Finding
from tfa_monitor.plots import style
from tfa_monitor.report import figures as report_figures
from tfa_monitor.report.cover import cover
from tfa_monitor.report.figures import ReportFigure
from tfa_monitor.report.summary import NO_FINDINGS, Facts, printable
from tfa_monitor.store import layout
from tfa_monitor.store.files import replace_file

PAGE, PDF = "index.html", "report.pdf"
_DPI = 160
_CSS_PIXELS_PER_INCH = 104
_MAX_STEM = 120


@dataclass(frozen=True)
class Table:
    """Cells are plain text, which the page escapes."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""

    def __str__(self) -> str:
        rows = [list(map(printable, row)) for row in (self.header, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
        return "\n".join([self.title, *lines, self.caption]).rstrip()


def write_page(
    out_dir: Path,
    title: str,
    facts: Facts,
    findings: Sequence[Finding] | None,
    figures: Iterable[ReportFigure],
    tables: Sequence[Table],
) -> Path:
    """With `findings=None`, the page has no such section."""
    shown, left_out, pdf_bytes = [], [], io.BytesIO()
    stems: set[str] = set()
    with mpl.rc_context(style.RC), warnings.catch_warnings():
        # A name in a script that the font lacks is still right on the page.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        with PdfPages(pdf_bytes, metadata={"CreationDate": None}) as pdf:
            _add_page(pdf, cover(title, facts, findings))
            for figure in figures:
                saved, reasons = _save(figure, _stem(figure.name, stems), out_dir, pdf)
                if saved:
                    shown.append({"figure": figure, "reasons": reasons, **saved})
                else:
                    left_out.append({"figure": figure, "reasons": reasons})
    replace_file(out_dir / PDF, pdf_bytes.getvalue(), durable=False)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("tfa_monitor.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    html = templates.get_template("page.html").render(
        title=title,
        facts=facts,
        findings=findings,
        no_findings=NO_FINDINGS,
        shown=shown,
        left_out=left_out,
        tables=[table for table in tables if table.rows],
        pdf=PDF,
    )
    replace_file(out_dir / PAGE, html.encode(errors="replace"), durable=False)
    return out_dir / PAGE


def _save(
    figure: ReportFigure, stem: str, out_dir: Path, pdf: PdfPages
) -> tuple[dict[str, Any], list[str]]:
    png, svg = out_dir / f"{stem}.png", out_dir / f"{stem}.svg"
    if figure.film:
        replace_file(out_dir / f"{stem}.webp", figure.film, durable=False)
        width, height = Image.open(io.BytesIO(figure.film)).size
        content = base64.b64encode(figure.film).decode()
        return {
            "stem": stem,
            "kinds": ["webp"],
            "image": content,
            "width": width,
            "height": height,
        }, []
    drawing, reasons = report_figures.draw(figure)
    if drawing is None:
        for stale in (
            png,
            svg,
            out_dir / f"{stem}.webp",
        ):  # an earlier report's would pass for this one's
            stale.unlink(missing_ok=True)
        return {}, reasons
    out_dir.mkdir(parents=True, exist_ok=True)
    drawing.savefig(png, dpi=_DPI)
    drawing.set_layout_engine("none")  # laying out costs more than drawing
    drawing.savefig(svg, dpi=_DPI, metadata={"Date": None})
    _add_page(pdf, drawing)
    return {
        "stem": stem,
        "kinds": ["png", "svg"],
        "image": base64.b64encode(png.read_bytes()).decode(),
        "width": round(drawing.get_figwidth() * _CSS_PIXELS_PER_INCH),
        "height": round(drawing.get_figheight() * _CSS_PIXELS_PER_INCH),
    }, reasons


def _add_page(pdf: PdfPages, drawing: Figure) -> None:
    pdf.savefig(drawing, dpi=_DPI)  # type: ignore[no-untyped-call]


def _stem(name: str, taken: set[str]) -> str:
    """Unique even where the file system ignores case."""
    stem = layout.file_name(name)[:_MAX_STEM]
    while stem.lower() in taken:
        stem += "_"
    taken.add(stem.lower())
    return stem
