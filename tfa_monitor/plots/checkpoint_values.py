"""How the critic's values moved from checkpoint to checkpoint."""

from functools import partial

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from tfa_monitor.analysis.figures.checkpoints import values_frame
from tfa_monitor.plots import style
from tfa_monitor.plots.chart import Chart, plot
from tfa_monitor.plots.shared import series
from tfa_monitor.store.read.run import RunLike, RunReader, as_run


def checkpoint_values(run: RunLike, ax: Axes | None = None, *, x: str = "env_steps") -> Axes:
    """Plots each checkpoint's value, in reward units, of each fixed observation of `evaluate`.

    run: a run folder or a `Run`, whose checkpoints `evaluate` has scored.
    ax: the axes to plot on, which are returned. By default, those of a new pyplot figure.
    x: the x axis: "env_steps", "episodes", "train_steps" or "seconds".
    """
    return plot(partial(checkpoint_values_chart, as_run(run), x), ax)


def checkpoint_values_chart(run: RunReader, x: str) -> Chart:
    title = style.with_phase(run, "Values, by checkpoint")
    return Chart(values_frame(run, x), partial(_draw, x=x, title=title))


def _draw(ax: Axes, frame: pl.DataFrame, *, x: str, title: str) -> None:
    values = series.of(frame, "observation")
    means = series.of(frame, "mean")
    label = "each observation"
    if means.height == 1:
        ax.plot(*series.points(values, x), "o", color=style.SKY, ms=2, alpha=0.6, label=label)
    else:
        by_observation = values.partition_by("observation")
        lines = [np.column_stack(series.points(rows, x)) for rows in by_observation]
        ax.add_collection(LineCollection(lines, color=style.SKY, lw=0.6, alpha=0.6, label=label))
    ax.plot(*series.points(means, x), "o-", color=style.BLUE, ms=4, label="mean")
    ax.set_ylabel("Value (reward)")
    series.mark_and_label(ax, frame, x, title)
