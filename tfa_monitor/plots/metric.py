"""One of TF-Agents' metrics, or one given to `record_metrics`."""

from functools import partial

import polars as pl
from matplotlib.axes import Axes

from tfa_monitor.analysis import cached
from tfa_monitor.analysis.figures.records import metric_frame
from tfa_monitor.analysis.metrics import Metric, labelled_metrics
from tfa_monitor.errors import NoData
from tfa_monitor.options import require_choice
from tfa_monitor.plots import style
from tfa_monitor.plots.chart import Chart, plot
from tfa_monitor.plots.shared import series
from tfa_monitor.store.read.run import RunLike, RunReader, as_run


def metric(
    run: RunLike,
    ax: Axes | None = None,
    *,
    name: str | None = None,
    x: str = "env_steps",
    window: int | None = None,
) -> Axes:
    """Plots one of TF-Agents' metrics, or one given to `record_metrics`, with its trailing mean.

    For a key of the env's info, use `design_metric`.

    run: a run folder, a `Run`, or one of its evaluations, such as `run.eval`.
    ax: the axes to plot on, which are returned. By default, those of a new pyplot figure.
    name: the metric. By default, the first that was logged.
    x: the x axis: "env_steps", "episodes", "train_steps" or "seconds".
    window: how many records the trailing mean averages. By default it grows with the run.
    """
    return plot(partial(metric_chart, as_run(run), name, x, window), ax)


def metric_chart(run: RunReader, name: str | None, x: str, window: int | None) -> Chart:
    names = cached.metric_names(run)
    if not names:
        raise NoData("no metric was logged: see record_metrics")
    if name is None:
        name = names[0]
    require_choice("name", name, names)
    shown = labelled_metrics(run).get(name, Metric(name))
    title = style.with_phase(run, style.escape(name, 48, names))
    draw = partial(_draw, x=x, title=title, shown=shown, among=names)
    return Chart(metric_frame(run, shown, x, window), draw)


def _draw(
    ax: Axes, frame: pl.DataFrame, *, x: str, title: str, shown: Metric, among: list[str]
) -> None:
    series.draw_smoothed(ax, frame, x, "record")
    style.metric_axis(ax.yaxis, shown, among)
    series.mark_and_label(ax, frame, x, title)
