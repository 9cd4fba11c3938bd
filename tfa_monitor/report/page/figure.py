"""One figure of a report: its name, caption and panels, and how it becomes a matplotlib figure."""

import math
import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import AutoLocator

from tfa_monitor.errors import NoData
from tfa_monitor.plots import style
from tfa_monitor.plots.chart import Chart, Panel

_MAX_TICK_INTERVALS = 5


class Section(Enum):
    """The headings of a page, in its order."""

    RESULTS = "Results"
    DESIGNS = "Designs"
    INFO = "Env info"
    CHECKPOINTS = "Across checkpoints"
    LEARNING = "Losses and values"
    POLICY = "Actions and entropy"
    HEALTH = "Health and time"
    EPISODE = "One episode"
    METRICS = "Metrics"
    LAYERS = "Layers"


@dataclass(frozen=True)
class ReportFigure:
    """A figure whose data has not been read yet. Its texts may be a user's: the page escapes them.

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


class Grid(NamedTuple):
    """A figure's charts, and all else that drawing them takes. It can go to another process."""

    charts: list[Chart]
    columns: int
    panel_inches: tuple[float, float]

    def looks_like(self, other: "Grid") -> bool:
        """Says whether the two would be drawn alike."""
        if self._without_frames() != other._without_frames():
            return False
        pairs = zip(self.charts, other.charts, strict=True)
        return all(ours.frame.equals(theirs.frame) for ours, theirs in pairs)

    def _without_frames(self) -> object:
        # Equal partials do not compare equal, but their pickles do.
        draws = [pickle.dumps(chart.draw) for chart in self.charts]
        return draws, self.columns, self.panel_inches


class Drawing(NamedTuple):
    """A plotted figure. Its panels fill an even grid, so that the page can show each alone."""

    figure: Figure
    panels: list[Axes]
    columns: int
    rows: int


def read_charts(figure: ReportFigure) -> tuple[Grid, list[str]]:
    """Reads the panels that have data, and gives the reasons of those that have none."""
    charts = []
    reasons = [] if figure.panels or figure.video else [figure.left_out_because]
    for panel in figure.panels:
        try:
            charts.append(panel())
        except NoData as reason:
            if str(reason) not in reasons:
                reasons.append(str(reason))
    return Grid(charts, min(figure.columns, len(charts)), figure.panel_inches), reasons


def draw_grid(grid: Grid) -> Drawing:
    """Plots a grid that has at least one chart."""
    rows = math.ceil(len(grid.charts) / grid.columns)
    width, height = grid.panel_inches
    axes = []
    with mpl.rc_context(style.RC):
        whole = Figure(figsize=(width * grid.columns, height * rows), layout="constrained")
        subfigures = whole.subfigures(rows, grid.columns, squeeze=False, wspace=0, hspace=0)
        for chart, subfigure in zip(grid.charts, subfigures.flat, strict=False):
            with style.panel(subfigure.add_subplot()) as ax:
                chart.draw(ax, chart.frame)
            axes.append(ax)
    for ax in whole.axes:
        _thin_ticks(ax)
    return Drawing(whole, axes, grid.columns, rows)


def draw(figure: ReportFigure) -> tuple[Drawing | None, list[str]]:
    """Plots the panels that have data, if any, and gives the reasons of those that have none."""
    grid, reasons = read_charts(figure)
    return draw_grid(grid) if grid.charts else None, reasons


def _thin_ticks(ax: Axes) -> None:
    """Limits the ticks that a plot left to matplotlib. They are over half of a panel's cost."""
    for axis in (ax.xaxis, ax.yaxis):
        locator = axis.get_major_locator()
        if isinstance(locator, AutoLocator):
            locator.set_params(nbins=_MAX_TICK_INTERVALS)
