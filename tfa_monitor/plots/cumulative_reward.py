"""How reward adds up within an episode."""

from functools import partial

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from tfa_monitor.analysis.figures.rewards import cumulative_reward_frame
from tfa_monitor.plots import style
from tfa_monitor.plots.chart import Chart, plot
from tfa_monitor.plots.shared import series
from tfa_monitor.store.read.run import RunLike, RunReader, as_run
from tfa_monitor.wording import counted

_COLOURS = {
    "recorded episode": style.BLUE,
    "late episode": style.BLUE,
    "early episode": style.ORANGE,
}


def cumulative_reward(run: RunLike, ax: Axes | None = None) -> Axes:
    """Plots the running sum of the rewards in early and in late episodes, with a dot at each end.

    run: a run folder, a `Run`, or one of its evaluations, such as `run.eval`.
    ax: the axes to plot on, which are returned. By default, those of a new pyplot figure.
    """
    return plot(partial(cumulative_reward_chart, as_run(run)), ax)


def cumulative_reward_chart(run: RunReader) -> Chart:
    title = style.steps_title(run, "Cumulative reward within an episode")
    return Chart(cumulative_reward_frame(run), partial(_draw, title=title))


def _draw(ax: Axes, frame: pl.DataFrame, *, title: str) -> None:
    for period, colour in _COLOURS.items():
        rows = series.of(frame, period)
        if rows.height:
            _draw_episodes(ax, rows, colour, period)
    ax.set(xlabel="Step in the episode", ylabel="Cumulative reward")
    ax.set_title(title)
    style.count_axis(ax.xaxis)
    style.legend(ax)


def _draw_episodes(ax: Axes, rows: pl.DataFrame, colour: str, period: str) -> None:
    """Draws all the episodes as one line with gaps, which is quicker than a line for each."""
    episode = rows.select(pl.struct(pl.col("^(worker|episode_id)$")).rle_id()).to_numpy().ravel()
    starts = np.flatnonzero(np.diff(episode)) + 1
    steps, sums = np.insert(series.points(rows, "episode_step"), starts, np.nan, axis=1)
    ends = np.append(np.flatnonzero(np.isnan(steps)), len(steps)) - 1
    label = counted(len(ends), period)
    ax.plot(steps, sums, "o-", markevery=ends, ms=3.5, lw=0.8, alpha=0.7, color=colour, label=label)
