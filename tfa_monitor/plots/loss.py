"""One of the agent's losses."""

from functools import partial

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from tfa_monitor.analysis import cached
from tfa_monitor.analysis.curves import Floats
from tfa_monitor.analysis.figures.records import loss_frame
from tfa_monitor.plots import style
from tfa_monitor.plots.chart import Chart, plot
from tfa_monitor.plots.shared import series
from tfa_monitor.store.read.run import RunLike, RunReader, as_run

_TITLES = {"loss": "Total loss", "actor_loss": "Actor loss", "critic_loss": "Critic loss"}
_OUTLIER_FACTOR = 100


def loss(
    run: RunLike,
    ax: Axes | None = None,
    *,
    name: str = "loss",
    x: str = "env_steps",
    window: int | None = None,
) -> Axes:
    """Plots one of the agent's losses, with its trailing mean.

    run: a run folder or a `Run`.
    ax: the axes to plot on, which are returned. By default, those of a new pyplot figure.
    name: a column of losses.csv, such as "actor_loss" or "critic_loss".
    x: the x axis: "env_steps", "episodes", "train_steps" or "seconds".
    window: how many records the trailing mean averages. By default it grows with the run.
    """
    return plot(partial(loss_chart, as_run(run), name, x, window), ax)


def loss_chart(run: RunReader, name: str, x: str, window: int | None) -> Chart:
    frame = loss_frame(run, name, x, window)
    title = _TITLES.get(name) or style.escape(name, 48, cached.loss_names(run))
    return Chart(frame, partial(_draw, x=x, title=style.with_phase(run, title)))


def _draw(ax: Axes, frame: pl.DataFrame, *, x: str, title: str) -> None:
    series.draw_smoothed(ax, frame, x, "record")
    _scale_y_axis(ax, series.of(frame, "record")["value"].to_numpy())
    is_share = "share" in frame["unit"]
    ax.set_ylabel("Share of samples" if is_share else "Loss (the agent's units)")
    series.mark_and_label(ax, frame, x, title)


def _scale_y_axis(ax: Axes, values: Floats) -> None:
    """Makes the axis logarithmic where a linear one would flatten nearly all of the curve."""
    finite = series.plottable(values[np.isfinite(values)])
    sizes = np.abs(finite[finite != 0])
    if len(sizes) < 2 or sizes.max() <= _OUTLIER_FACTOR * np.median(sizes):
        return
    if finite.min() > 0:
        style.log_axis(ax)
    else:
        ax.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(np.median(sizes))))
        ax.locator_params("y", numticks=7)
