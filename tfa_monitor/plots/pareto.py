"""The trade-off between two metrics."""

from functools import partial

import polars as pl
from matplotlib.axes import Axes

from tfa_monitor.analysis.env_info.keys import objectives
from tfa_monitor.analysis.figures.trade_offs import choose_metrics, trade_off_frame
from tfa_monitor.analysis.metrics import Metric
from tfa_monitor.plots import style
from tfa_monitor.plots.chart import Chart, plot
from tfa_monitor.plots.shared import series
from tfa_monitor.store.read.run import RunLike, RunReader, as_run

_DOT_COLOURS = {"misses a target": "#BBBBBB", "feasible": style.BLUE, "designs": style.BLUE}
_FRONT_COLOURS = {"front of all": style.GREY, "feasible front": style.ORANGE, "front": style.ORANGE}


def pareto(
    run: RunLike, ax: Axes | None = None, *, x: str | None = None, y: str | None = None
) -> Axes:
    """Plots every step's design on two metrics, and marks the feasible ones and the Pareto front.

    A design is feasible if it meets every target, shown or not. The dots are a sample, and the
    fronts are exact.

    run: a run folder, a `Run`, or one of its evaluations, such as `run.eval`.
    ax: the axes to plot on, which are returned. By default, those of a new pyplot figure.
    x, y: keys of the env's info that have a direction in `Labels`. By default, the first two.
    """
    return plot(partial(pareto_chart, as_run(run), x, y), ax)


def pareto_chart(run: RunReader, x: str | None, y: str | None) -> Chart:
    x_metric, y_metric = choose_metrics(run, x, y)
    vertical = "top" if y_metric.sign > 0 else "bottom"
    horizontal = "right" if x_metric.sign > 0 else "left"
    title = style.with_phase(run, f"Best at {vertical} {horizontal}")
    others = [objective.name for objective in objectives(run)]
    draw = partial(_draw, x=x_metric, y=y_metric, others=others, title=title)
    return Chart(trade_off_frame(run, x_metric, y_metric), draw)


def _draw(
    ax: Axes, frame: pl.DataFrame, *, x: Metric, y: Metric, others: list[str], title: str
) -> None:
    for name, count in series.of(frame, "count").select("name", "count").rows():
        rows = series.of(frame, name)
        ax.scatter(
            *series.points(rows, "x_value"),
            s=style.dot_size(rows.height),
            c=_DOT_COLOURS[name],
            alpha=0.6,
            linewidths=0,
            label=f"{name} ({count:,})",
            rasterized=True,
        )
    for name, colour in _FRONT_COLOURS.items():
        rows = series.of(frame, name)
        if rows.height:
            front = series.points(rows, "x_value")
            ax.step(*front, "o-", where="post", color=colour, lw=1.1, ms=3, label=name)
    targets = series.of(frame, "target")
    for target in targets["x_value"].drop_nulls():
        ax.axvline(target, color=style.VERMILION, linestyle="--", lw=1.2)
    for target in targets["value"].drop_nulls():
        ax.axhline(target, color=style.VERMILION, linestyle="--", lw=1.2)
    ax.set_title(title)
    style.metric_axis(ax.xaxis, x, others)
    style.metric_axis(ax.yaxis, y, others)
    style.legend(ax, columns=2)
