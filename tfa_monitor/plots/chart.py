"""A chart: a tidy frame, and the function that draws it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl
from matplotlib.axes import Axes

from tfa_monitor.plots import style
from tfa_monitor.store import text


@dataclass(frozen=True)
class Chart:
    """One panel, ready to draw. It can be pickled, and holds no run.

    frame: every number that is plotted, under its real name and unit. This is the panel's CSV.
    draw: a module-level function, or a partial of one that binds only labels and options.
    """

    frame: pl.DataFrame
    draw: Callable[[Axes, pl.DataFrame], None]


# Reads a run, and raises NoData if there is nothing to draw: `partial(entropy_chart, run)`.
Panel = Callable[[], Chart]


def plot(panel: Panel, ax: Axes | None) -> Axes:
    """Draws a panel on `ax`, or on a new figure, and returns the axes. Empty ones say why."""
    with style.panel(ax) as ax:
        chart = panel()
        chart.draw(ax, chart.frame)
    return ax


def as_csv(charts: Sequence[Chart]) -> bytes:
    """Stacks the frames of a figure's panels into one table, safe to open in a spreadsheet."""
    table = pl.concat([chart.frame for chart in charts], how="diagonal_relaxed")
    return table.with_columns(text.escape(pl.col(pl.String))).write_csv().encode()
