"""report.pdf: a first page with the summary and the findings, and then each figure's own PDF."""

import io
import textwrap
from collections.abc import Iterator, Sequence

from matplotlib.figure import Figure

from tfa_monitor.plots import style
from tfa_monitor.report.facts import Fact
from tfa_monitor.report.page.contents import Page
from tfa_monitor.report.page.image_formats import as_pdf
from tfa_monitor.report.page.output_folder import CREATOR
from tfa_monitor.wording import printable

_WIDTH_INCHES = 9.8
_MARGIN_INCHES = 0.6
_LABEL_INCHES = 1.9
_LINE_INCHES = 0.22
_LINE_CHARACTERS = 88


def join(page: Page, figures: Sequence[tuple[str, bytes]]) -> bytes:
    """Joins the cover and the figures, each given as its title and its PDF, with bookmarks."""
    from pypdf import PdfWriter  # only here, so that the page does not wait for it

    writer = PdfWriter()
    for title, content in [("Summary", as_pdf(_draw_cover(page))), *figures]:
        writer.append(io.BytesIO(content), printable(title).encode(errors="replace").decode())
    writer.add_metadata({"/Creator": CREATOR})
    joined = io.BytesIO()
    writer.write(joined)
    return joined.getvalue()


def _draw_cover(page: Page) -> Figure:
    """Lays out the first page, which is as tall as its text needs."""
    facts: list[Fact | str] = [*page.facts, Fact("", ""), *_findings(page)]
    lines = list(_wrapped(facts))
    height = 2 * _MARGIN_INCHES + (len(lines) + 2) * _LINE_INCHES
    cover = Figure(figsize=(_WIDTH_INCHES, height))
    inches = cover.dpi_scale_trans
    left = _MARGIN_INCHES
    top = height - _MARGIN_INCHES
    cover.text(left, top, style.escape(page.title, 70), size=15, weight="bold", transform=inches)
    for index, line in enumerate(lines, start=2):
        y = top - index * _LINE_INCHES
        if isinstance(line, str):
            heading = style.escape(line, _LINE_CHARACTERS)
            cover.text(left, y, heading, weight="bold", transform=inches)
            continue
        text = style.escape(line.text, _LINE_CHARACTERS)
        cover.text(left, y, style.escape(line.label, 24), color=style.GREY, transform=inches)
        cover.text(left + _LABEL_INCHES, y, text, transform=inches)
    return cover


def _findings(page: Page) -> Iterator[Fact]:
    if page.no_findings and not page.findings:
        yield Fact("Findings", page.no_findings)
    for each in page.findings:
        advice = f"Try: {each.advice}" if each.advice else ""
        parts = (f"{each.headline}.", each.evidence, each.where, advice)
        yield Fact(each.certainty.capitalize(), " ".join(filter(None, parts)))


def _wrapped(facts: Sequence[Fact | str]) -> Iterator[Fact | str]:
    """Splits each fact into lines, of which only the first has its label."""
    for fact in facts:
        if isinstance(fact, str):
            yield from textwrap.wrap(fact, _LINE_CHARACTERS)
            continue
        first, *rest = textwrap.wrap(fact.text, _LINE_CHARACTERS) or [""]
        yield Fact(fact.label, first)
        for line in rest:
            yield Fact("", line)
