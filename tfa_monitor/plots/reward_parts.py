"""The parts of a vector or nested reward."""

from functools import partial

import polars as pl
from matplotlib.axes import Axes

from tfa_monitor.analysis.figures.rewards import part_columns, reward_parts_frame
from tfa_monitor.plots import style
from tfa_monitor.plots.chart import Chart, plot
from tfa_monitor.plots.shared import series
from tfa_monitor.store.read.run import RunLike, RunReader, as_run


def reward_parts(
    run: RunLike, ax: Axes | None = None, *, x: str = "env_steps", window: int | None = None
) -> Axes:
    """Plots what each part of a vector or nested reward adds to the return, as a trailing mean.

    Only the first eight parts are shown.

    run: a run folder, a `Run`, or one of its evaluations, such as `run.eval`.
    ax: the axes to plot on, which are returned. By default, those of a new pyplot figure.
    x: the x axis: "env_steps", "episodes", "train_steps" or "seconds".
    window: how many episodes the trailing mean averages. By default it grows with the run.
    """
    return plot(partial(reward_parts_chart, as_run(run), x, window), ax)


def reward_parts_chart(run: RunReader, x: str, window: int | None) -> Chart:
    frame = reward_parts_frame(run, x, window, max_parts=len(style.COLOURS))
    title = "Parts of the return"
    count = len(part_columns(run))
    if count > len(style.COLOURS):
        title += f", {len(style.COLOURS)} of {count}"
    title += f": mean of the last {frame['window'][0]:,}"
    return Chart(frame, partial(_draw, x=x, title=style.with_phase(run, title)))


def _draw(ax: Axes, frame: pl.DataFrame, *, x: str, title: str) -> None:
    parts = series.by_name(series.of(frame, "trailing mean"))
    labels = style.labels(parts, 24)
    for rows, label, colour in zip(parts.values(), labels, style.COLOURS, strict=False):
        marker = series.marker(rows.height)
        ax.plot(*series.points(rows, x), color=colour, marker=marker, ms=3, label=label)
    ax.set_ylabel("Return (reward)")
    series.mark_and_label(ax, frame, x, title)
