"""How often the targets are met, over training."""

from functools import partial
from itertools import cycle

import polars as pl
from matplotlib.axes import Axes

from tfa_monitor.analysis.figures.design_metric import targets_met_frame
from tfa_monitor.plots import style
from tfa_monitor.plots.chart import Chart, plot
from tfa_monitor.plots.shared import series
from tfa_monitor.store.read.run import RunLike, RunReader, as_run

_COLOURS = [colour for colour in style.COLOURS if colour != style.INK]


def targets_met(run: RunLike, ax: Axes | None = None, *, x: str = "env_steps") -> Axes:
    """Plots the share of episodes that end with each target of `Labels` met, and with all of them.

    run: a run folder, a `Run`, or one of its evaluations, such as `run.eval`.
    ax: the axes to plot on, which are returned. By default, those of a new pyplot figure.
    x: the x axis: "env_steps", "episodes", "train_steps" or "seconds".
    """
    return plot(partial(targets_met_chart, as_run(run), x), ax)


def targets_met_chart(run: RunReader, x: str) -> Chart:
    title = style.with_phase(run, "Targets met at an episode's end")
    return Chart(targets_met_frame(run, x), partial(_draw, x=x, title=title))


def _draw(ax: Axes, frame: pl.DataFrame, *, x: str, title: str) -> None:
    by_metric = series.of(frame, "one target").partition_by("name")
    labels = style.labels([rows["name"][0] for rows in by_metric], 20)
    for rows, name, colour in zip(by_metric, labels, cycle(_COLOURS)):
        label = name if len(by_metric) <= len(_COLOURS) else None
        ax.plot(*series.points(rows, x), color=colour, lw=1, label=label)
    all_met = series.points(series.of(frame, "every target"), x)
    ax.plot(*all_met, "o-", color=style.INK, ms=2.5, lw=2, label="every target")
    style.share_axis(ax)
    ax.set_ylabel("Share of episodes")
    series.mark_and_label(ax, frame, x, title, legend_columns=3)
