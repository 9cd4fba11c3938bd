"""How far the policy moved from each checkpoint to the next."""

from functools import partial

import polars as pl
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from tfa_monitor.analysis.figures.checkpoints import change_frame
from tfa_monitor.plots import style
from tfa_monitor.plots.chart import Chart, plot
from tfa_monitor.plots.shared import series
from tfa_monitor.store.read.run import RunLike, RunReader, as_run


def checkpoint_change(run: RunLike, ax: Axes | None = None, *, x: str = "env_steps") -> Axes:
    """Plots how far the policy moved since the checkpoint before, on fixed observations.

    For a discrete action that is the share of probability that moved. For a continuous one it is
    the mean distance between the two actions.

    run: a run folder or a `Run`, whose checkpoints `evaluate` has scored.
    ax: the axes to plot on, which are returned. By default, those of a new pyplot figure.
    x: the x axis: "env_steps", "episodes", "train_steps" or "seconds".
    """
    return plot(partial(checkpoint_change_chart, as_run(run), x), ax)


def checkpoint_change_chart(run: RunReader, x: str) -> Chart:
    title = style.with_phase(run, "Change since the checkpoint before")
    return Chart(change_frame(run, x), partial(_draw, x=x, title=title))


def _draw(ax: Axes, frame: pl.DataFrame, *, x: str, title: str) -> None:
    greatest = series.points(series.of(frame, "greatest"), x)
    ax.plot(*greatest, "o-", color=style.SKY, ms=3, lw=1, label="the most")
    means = series.points(series.of(frame, "mean"), x)
    ax.plot(*means, "o-", color=style.BLUE, ms=4, label="mean over the observations")
    ax.set_ylim(bottom=0)
    if frame["unit"][0] == "share":
        ax.yaxis.set_major_formatter(PercentFormatter(1))
        ax.set_ylabel("Probability that moved")
    else:
        ax.set_ylabel("Distance between the actions")
    series.mark_and_label(ax, frame, x, title)
