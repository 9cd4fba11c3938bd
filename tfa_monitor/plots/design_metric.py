"""One key of the env's info over training."""

from functools import partial

import polars as pl
from matplotlib.axes import Axes

from tfa_monitor.analysis.env_info.keys import info_metrics, labelled_statistics
from tfa_monitor.analysis.env_info.per_episode import metric_history
from tfa_monitor.analysis.figures.design_metric import RATE_SERIES, metric_frame
from tfa_monitor.analysis.metrics import Metric
from tfa_monitor.analysis.units import with_unit
from tfa_monitor.plots import style
from tfa_monitor.plots.chart import Chart, plot
from tfa_monitor.plots.shared import series
from tfa_monitor.store.quantities import is_success
from tfa_monitor.store.read.run import RunLike, RunReader, as_run

_TITLE_ENDINGS = {"max": ": higher is better", "min": ": lower is better", None: ""}


def design_metric(
    run: RunLike, ax: Axes | None = None, *, name: str | None = None, x: str = "env_steps"
) -> Axes:
    """Plots a key of the env's info for each episode, with its best so far and its target.

    A true-or-false key, such as `is_success`, is plotted as a rate. A key that has no direction has
    no best, so its mean and range over all steps are shown instead. For a key with no target of its
    own, the best is among the episodes that meet the other keys' targets.

    run: a run folder, a `Run`, or one of its evaluations, such as `run.eval`.
    ax: the axes to plot on, which are returned. By default, those of a new pyplot figure.
    name: a key of the env's info, for its value at the episode's end; or "sum(KEY)", "mean(KEY)",
        "min(KEY)" or "max(KEY)". By default, the first key.
    x: the x axis: "env_steps", "episodes", "train_steps" or "seconds".
    """
    return plot(partial(design_metric_chart, as_run(run), name, x), ax)


def design_metric_chart(run: RunReader, name: str | None, x: str) -> Chart:
    history = metric_history(run, name, x)
    metric = history.metric
    frame = metric_frame(run, history, x)
    others = [each.name for each in (*info_metrics(run), *labelled_statistics(run))]
    title = style.escape(metric.name, 30, others) + _TITLE_ENDINGS[metric.direction]
    title = style.with_phase(run, title)
    if history.is_flag:
        is_sparse = bool(history.episodes_without)
        return Chart(frame, partial(_draw_rate, x=x, title=title, is_sparse=is_sparse))
    is_last = history.statistic == "last"
    draw = partial(_draw_values, x=x, title=title, metric=metric, others=others, is_last=is_last)
    return Chart(frame, draw)


def _draw_rate(ax: Axes, frame: pl.DataFrame, *, x: str, title: str, is_sparse: bool) -> None:
    label = frame["series"][0]
    rates = series.of(frame, label)
    if is_sparse:
        label += f", of the {rates['count'].sum():,} episodes that report it"
    ax.plot(*series.points(rates, x), "o-", color=style.BLUE, ms=3, label=label)
    ever = series.of(frame, RATE_SERIES["max"])
    if ever.height and rates["series"][0] == RATE_SERIES["last"]:
        label = RATE_SERIES["max"]
        ax.plot(*series.points(ever, x), "o-", color=style.ORANGE, lw=1, ms=2, label=label)
    style.share_axis(ax)
    ax.set_ylabel("Success rate" if is_success(frame["quantity"][0]) else "Share of episodes")
    series.mark_and_label(ax, frame, x, title, legend_columns=3)


def _draw_values(
    ax: Axes,
    frame: pl.DataFrame,
    *,
    x: str,
    title: str,
    metric: Metric,
    others: list[str],
    is_last: bool,
) -> None:
    _draw_episodes(ax, series.of(frame, "episode"), x, is_last=is_last)
    label = "mean at the end" if is_last else "mean of the episodes"
    ax.plot(*series.points(series.of(frame, "mean"), x), color=style.INK, label=label)
    for name, colour in (("best so far", style.ORANGE), ("best feasible", style.GREEN)):
        best = series.of(frame, name)
        if best.height:
            label = style.escape(f"{name}: {with_unit(best['value'][-1], metric.unit)}")
            ax.step(*series.points(best, x), where="post", color=colour, label=label)
    _draw_targets(ax, frame, metric.unit)
    _draw_over_steps(ax, frame, x, metric.unit)
    style.metric_axis(ax.yaxis, metric, others)
    series.mark_and_label(ax, frame, x, title, legend_columns=3)


def _draw_episodes(ax: Axes, episodes: pl.DataFrame, x: str, *, is_last: bool) -> None:
    groups = [(episodes, style.SKY, "episode's end" if is_last else "each episode")]
    if "target_met" in episodes.columns:
        is_met = episodes["target_met"]
        groups = [
            (episodes.filter(is_met), style.SKY, "target met"),
            (episodes.filter(~is_met), style.PINK, "missed"),
        ]
    size = style.dot_size(episodes.height)
    for rows, colour, label in groups:
        dots = series.points(rows, x)
        ax.scatter(*dots, size, colour, alpha=0.6, linewidths=0, label=label, rasterized=True)


def _draw_targets(ax: Axes, frame: pl.DataFrame, unit: str) -> None:
    for target in series.of(frame, "target")["value"]:
        label = style.escape(f"target: {with_unit(target, unit)}")
        ax.axhline(target, color=style.VERMILION, linestyle="--", lw=1.2, label=label)
    for row in series.of(frame, "target range").rows(named=True):
        low = row["low"]
        high = row["high"]
        label = style.escape(f"targets: {with_unit(low, unit, 3)} to {with_unit(high, unit, 3)}")
        ax.axhspan(low, high, color=style.GREY, alpha=0.14, lw=0, zorder=0, label=label)


def _draw_over_steps(ax: Axes, frame: pl.DataFrame, x: str, unit: str) -> None:
    for row in series.of(frame, "overall mean").rows(named=True):
        label = style.escape(f"mean over {row['over']}: {with_unit(row['value'], unit, 3)}")
        means = series.of(frame, "mean over steps")
        ax.plot(*series.points(means, x), color=style.ORANGE, label=label)
    ranges = series.of(frame, "range over steps")
    if ranges.height:
        ax.vlines(
            *series.points(ranges, x, "low"),
            series.plottable(ranges["high"]),
            color=style.GREY,
            lw=1,
            alpha=0.3,
            zorder=0.9,
            label="least to greatest step",
        )
