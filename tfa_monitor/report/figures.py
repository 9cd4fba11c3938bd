"""One figure of the report: what it is called, and which panels it has."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tfa_monitor.plots import style

Panel = Callable[[Axes], object]


@dataclass(frozen=True)
class ReportFigure:
    """A panel is a plot with all but its axes bound: `partial(plots.entropy, run)`.

    A panel with no data raises `NoData`, and is dropped; the page gives the reason. A figure that
    has no panels to offer gives the reason in `left_out_because`. `name`, `title` and `caption`
    may hold users' text: the report escapes them.
    """

    name: str
    title: str
    caption: str = ""
    panels: Sequence[Panel] = ()
    columns: int = 1
    panel_inches: tuple[float, float] = (4.9, 3.2)
    left_out_because: str = ""
    in_pairs: bool = False  # the page keeps each two panels side by side
    film: bytes | None = None  # an animated WebP, which stands in place of panels


class Drawing(NamedTuple):
    """Each panel has an equal cell of the figure to itself, so that the page can show it alone."""

    figure: Figure
    panels: list[Axes]
    columns: int
    rows: int


def draw(figure: ReportFigure) -> tuple[Drawing | None, list[str]]:
    """The drawing, if any panel has data, and the reasons of those that have none."""
    if not figure.panels:
        return None, [figure.left_out_because]
    drawing = _draw_panels(figure, figure.panels)
    absences = list(map(style.absence, drawing.panels))
    reasons = list(dict.fromkeys(filter(None, absences)))
    if reasons:
        filled = [p for p, absent in zip(figure.panels, absences, strict=True) if not absent]
        return (_draw_panels(figure, filled) if filled else None), reasons
    return drawing, []


def _draw_panels(figure: ReportFigure, panels: Sequence[Panel]) -> Drawing:
    columns = min(figure.columns, len(panels))
    rows = math.ceil(len(panels) / columns)
    width, height = figure.panel_inches
    with mpl.rc_context(style.RC):
        whole = Figure(figsize=(width * columns, height * rows), layout="constrained")
        cells = whole.subfigures(rows, columns, squeeze=False, wspace=0, hspace=0).flat
        drawing = Drawing(whole, [], columns, rows)
        for draw_panel, cell in zip(panels, cells, strict=False):
            with style.panel(cell.add_subplot()) as ax:
                draw_panel(ax)
            drawing.panels.append(ax)
    return drawing
