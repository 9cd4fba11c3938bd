"""Value estimates and realised returns over training."""

from functools import partial

import polars as pl
from matplotlib.axes import Axes

from tfa_monitor.analysis.figures.values import trend_frame
from tfa_monitor.plots import style
from tfa_monitor.plots.chart import Chart, plot
from tfa_monitor.plots.shared import series
from tfa_monitor.store.read.run import RunLike, RunReader, as_run


def value_trend(run: RunLike, ax: Axes | None = None, *, x: str = "env_steps") -> Axes:
    """Plots the critic's mean estimate beside the mean discounted return of the same steps.

    A band around each holds the middle 80% of the steps.

    run: a run folder, a `Run`, or one of its evaluations, such as `run.eval`.
    ax: the axes to plot on, which are returned. By default, those of a new pyplot figure.
    x: the x axis: "env_steps", "episodes", "train_steps" or "seconds".
    """
    return plot(partial(value_trend_chart, as_run(run), x), ax)


def value_trend_chart(run: RunReader, x: str) -> Chart:
    title = style.steps_title(run, "Value estimates: mean and middle 80%")
    kind = style.escape(run.info.value_kind or "value")
    return Chart(trend_frame(run, x), partial(_draw, x=x, title=title, kind=kind))


def _draw(ax: Axes, frame: pl.DataFrame, *, x: str, title: str, kind: str) -> None:
    for name, colour, label in (
        ("realised return", style.ORANGE, "realised return"),
        ("estimate", style.BLUE, f"estimate ({kind})"),
    ):
        rows = series.of(frame, name)
        positions, means = series.points(rows, x)
        band = series.points(rows, "low", "high")
        ax.fill_between(positions, *band, color=colour, alpha=0.18, lw=0)
        ax.plot(positions, means, color=colour, marker=series.marker(len(means)), ms=3, label=label)
    ax.set_ylabel("Discounted return (reward)")
    series.mark_and_label(ax, frame, x, title)
