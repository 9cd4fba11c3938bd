"""One figure of a report: its name, caption and panels, and how it becomes a matplotlib figure."""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tfa_monitor.plots import style

# A function that returns a `Chart`, or else one that plots on `ax`.
Panel = Callable[..., Any]


class Section(Enum):
    """The headings of a page, in its order."""

    RESULTS = "Results"
    DESIGNS = "Designs"
    CHECKPOINTS = "Checkpoints"
    LEARNING = "Losses and values"
    POLICY = "Actions and entropy"
    HEALTH = "Health and time"
    EPISODE = "One episode"
    METRICS = "Metrics"
    LAYERS = "Layers"


@dataclass(frozen=True)
class ReportFigure:
    """A figure that has not been plotted yet. Its texts may be a user's: the page escapes them.

    name: the stem of its files.
    panels: one that raises `NoData` is dropped, and the page gives the reason.
    left_out_because: the reason to give if there are no panels.
    in_pairs: the page keeps each two panels side by side.
    video: an animated WebP, which stands in place of panels.
    section: the heading that it stands under.
    """

    name: str
    title: str
    caption: str = ""
    panels: Sequence[Panel] = ()
    columns: int = 2
    panel_inches: tuple[float, float] = (4.9, 3.2)
    left_out_because: str = ""
    in_pairs: bool = False
    video: bytes | None = None
    section: Section = Section.RESULTS


class Drawing(NamedTuple):
    """A plotted figure. Its panels fill an even grid, so that the page can show each alone."""

    figure: Figure
    panels: list[Axes]
    columns: int
    rows: int
    frames: list[Any]


def draw(figure: ReportFigure) -> tuple[Drawing | None, list[str]]:
    """Plots the panels that have data, if any, and gives the reasons of those that have none."""
    if not figure.panels:
        return None, [figure.left_out_because]
    drawing = _draw_panels(figure, figure.panels)
    with_data = []
    reasons = []
    for panel, ax in zip(figure.panels, drawing.panels, strict=True):
        reason = style.why_empty(ax)
        if reason is None:
            with_data.append(panel)
        elif reason not in reasons:
            reasons.append(reason)
    if not with_data:
        return None, reasons
    if reasons:  # again, to close the gaps
        drawing = _draw_panels(figure, with_data)
    return drawing, reasons


def _draw_panels(figure: ReportFigure, panels: Sequence[Panel]) -> Drawing:
    columns = min(figure.columns, len(panels))
    rows = math.ceil(len(panels) / columns)
    width, height = figure.panel_inches
    axes = []
    frames = []
    with mpl.rc_context(style.RC):
        whole = Figure(figsize=(width * columns, height * rows), layout="constrained")
        subfigures = whole.subfigures(rows, columns, squeeze=False, wspace=0, hspace=0)
        for panel, subfigure in zip(panels, subfigures.flat, strict=False):
            with style.panel(subfigure.add_subplot()) as ax:
                if "ax" in inspect.signature(panel).parameters:
                    panel(ax)
                else:
                    chart = panel()
                    chart.draw(ax, chart.frame)
                    frames.append(chart.frame)
            axes.append(ax)
    return Drawing(whole, axes, columns, rows, frames)
