"""The length of each episode."""

from functools import partial

import polars as pl
from matplotlib.axes import Axes

from tfa_monitor.analysis.figures.episodes import length_frame
from tfa_monitor.plots import style
from tfa_monitor.plots.chart import Chart, plot
from tfa_monitor.plots.shared import series
from tfa_monitor.store.read.run import RunLike, RunReader, as_run


def episode_length(
    run: RunLike, ax: Axes | None = None, *, x: str = "env_steps", window: int | None = None
) -> Axes:
    """Plots each episode's number of steps, with a trailing mean or each evaluation's mean.

    run: a run folder, a `Run`, or one of its evaluations, such as `run.eval`.
    ax: the axes to plot on, which are returned. By default, those of a new pyplot figure.
    x: the x axis: "env_steps", "episodes", "train_steps" or "seconds".
    window: how many episodes the trailing mean averages. By default it grows with the run.
    """
    return plot(partial(episode_length_chart, as_run(run), x, window), ax)


def episode_length_chart(run: RunReader, x: str, window: int | None = None) -> Chart:
    title = style.with_phase(run, "Episode length")
    return Chart(length_frame(run, x, window), partial(_draw, x=x, title=title))


def _draw(ax: Axes, frame: pl.DataFrame, *, x: str, title: str) -> None:
    series.draw_episodes(ax, frame, x)
    ax.set_ylabel("Length (steps)")
    style.count_axis(ax.yaxis)
    series.mark_and_label(ax, frame, x, title)
