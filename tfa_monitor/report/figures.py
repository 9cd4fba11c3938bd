"""One figure of the report: what it is called, and which panels it has."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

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
    panel_inches: tuple[float, float] = style.PANEL_INCHES
    left_out_because: str = ""
    film: bytes | None = None  # an animated WebP, which stands in place of panels


def draw(figure: ReportFigure) -> tuple[Figure | None, list[str]]:
    """The drawing, if any panel has data, and the reasons of those that have none."""
    if not figure.panels:
        return None, [figure.left_out_because]
    drawing, absences = _draw_panels(figure, figure.panels)
    reasons = list(dict.fromkeys(filter(None, absences)))
    if reasons:
        filled = [p for p, absent in zip(figure.panels, absences, strict=True) if not absent]
        return (_draw_panels(figure, filled)[0] if filled else None), reasons
    return drawing, []


def _draw_panels(figure: ReportFigure, panels: Sequence[Panel]) -> tuple[Figure, list[str | None]]:
    columns = min(figure.columns, len(panels))
    rows = math.ceil(len(panels) / columns)
    width, height = figure.panel_inches
    absences = []
    with mpl.rc_context(style.RC):
        drawing = Figure(figsize=(width * columns, height * rows), layout="constrained")
        for place, draw_panel in enumerate(panels, start=1):
            with style.panel(drawing.add_subplot(rows, columns, place)) as ax:
                draw_panel(ax)
            absences.append(style.absence(ax))
    return drawing, absences
