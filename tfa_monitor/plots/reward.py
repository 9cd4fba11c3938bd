"""The immediate reward."""

from functools import partial

import polars as pl
from matplotlib.axes import Axes

from tfa_monitor.analysis.figures.rewards import reward_frame
from tfa_monitor.plots import style
from tfa_monitor.plots.chart import Chart, plot
from tfa_monitor.plots.shared import series
from tfa_monitor.store.read.run import RunLike, RunReader, as_run


def reward(run: RunLike, ax: Axes | None = None, *, x: str = "env_steps") -> Axes:
    """Plots the reward of a step over training: the mean, and the range of all recorded steps.

    run: a run folder, a `Run`, or one of its evaluations, such as `run.eval`.
    ax: the axes to plot on, which are returned. By default, those of a new pyplot figure.
    x: the x axis: "env_steps", "episodes", "train_steps" or "seconds".
    """
    return plot(partial(reward_chart, as_run(run), x), ax)


def reward_chart(run: RunReader, x: str) -> Chart:
    title = style.steps_title(run, "Immediate reward")
    return Chart(reward_frame(run, x), partial(_draw, x=x, title=title))


def _draw(ax: Axes, frame: pl.DataFrame, *, x: str, title: str) -> None:
    series.draw_step_bins(ax, frame, x)
    ax.set_ylabel("Reward per step")
    series.mark_and_label(ax, frame, x, title)
