"""Where the loop's time went."""

from functools import partial

import polars as pl
from matplotlib.axes import Axes

from tfa_monitor.analysis.figures.health import NOT_MEASURED, time_frame
from tfa_monitor.plots import style
from tfa_monitor.plots.chart import Chart, plot
from tfa_monitor.store.read.run import RunLike, RunReader, as_run


def time_spent(run: RunLike, ax: Axes | None = None) -> Axes:
    """Plots the seconds spent collecting, training and so on, which add up to the running time.

    run: a run folder or a `Run`.
    ax: the axes to plot on, which are returned. By default, those of a new pyplot figure.
    """
    return plot(partial(time_spent_chart, as_run(run)), ax)


def time_spent_chart(run: RunReader) -> Chart:
    return Chart(time_frame(run), _draw)


def _draw(ax: Axes, frame: pl.DataFrame) -> None:
    seconds = frame["value"].to_numpy()
    total = seconds.sum()
    names = frame["name"].replace("monitor", "in the monitor").to_list()
    colours = [style.GREY if name == NOT_MEASURED else style.BLUE for name in names]
    bars = ax.barh(names, seconds, color=colours)
    ax.bar_label(bars, [f"{part / (total or 1):.0%}" for part in seconds], padding=3)
    ax.invert_yaxis()
    ax.grid(visible=False, axis="y")
    ax.margins(x=0.12)
    ax.set_title("Where the time went")
    ax.set_xlabel(f"Seconds, of {total:,.{0 if total >= 10 else 2}f} in all, tracing included")
