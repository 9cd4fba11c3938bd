"""Which actions the policy takes."""

from functools import partial

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from tfa_monitor.analysis import actions, steps
from tfa_monitor.analysis.curves import Floats
from tfa_monitor.analysis.figures.actions import action_edges, distribution_frame
from tfa_monitor.plots import style
from tfa_monitor.plots.chart import Chart, plot
from tfa_monitor.plots.shared import series
from tfa_monitor.store.read.run import RunLike, RunReader, as_run

_MAX_BARS = 16
_SHARE_LABEL = "Share of steps (%)"
_BACKGROUND = "whole run"
_COLOURS = {_BACKGROUND: style.GREY, "first fifth": style.PINK, "last fifth": style.INK}


def action_distribution(run: RunLike, ax: Axes | None = None, *, dimension: int = 0) -> Axes:
    """Plots how often each action was taken: in the whole run, its first fifth and its last fifth.

    run: a run folder, a `Run`, or one of its evaluations, such as `run.eval`.
    ax: the axes to plot on, which are returned. By default, those of a new pyplot figure.
    dimension: which dimension of the action, from 0.
    """
    return plot(partial(action_distribution_chart, as_run(run), dimension), ax)


def action_distribution_chart(run: RunReader, dimension: int) -> Chart:
    steps.require_steps(run)
    action = actions.dimension(run, dimension)
    frame = distribution_frame(run, action)
    title = "Actions taken"
    for share in series.of(frame, "at or beyond a bound")["value"]:
        title += f": {share:.1%} at or beyond a bound"
    name = style.escape(action.name, 40, (each.name for each in actions.dimensions(run)))
    return Chart(frame, partial(_draw, title=style.steps_title(run, title), name=name))


def _draw(ax: Axes, frame: pl.DataFrame, *, title: str, name: str) -> None:
    whole_run = series.of(frame, _BACKGROUND)
    if "action_end" not in frame.columns and whole_run.height <= _MAX_BARS:
        _draw_bars(ax, frame, name)
    else:
        _draw_histograms(ax, frame, action_edges(whole_run))
        ax.set(xlabel=name, ylabel=_SHARE_LABEL)
    for index, bound in enumerate(series.of(frame, "bound")["action"]):
        ax.axvline(bound, color=style.INK, ls="--", lw=0.9, label="" if index else "bounds")
    ax.set_title(title)
    style.legend(ax)


def _draw_bars(ax: Axes, frame: pl.DataFrame, name: str) -> None:
    choices = style.labels(series.of(frame, _BACKGROUND)["name"], 20)
    positions = np.arange(len(choices))
    is_horizontal = max(map(len, choices)) * len(choices) > 50  # or the names would overlap
    draw_bars = ax.barh if is_horizontal else ax.bar
    action_axis = ax.yaxis if is_horizontal else ax.xaxis
    share_axis = ax.xaxis if is_horizontal else ax.yaxis
    for offset, (period, colour) in zip((-0.27, 0, 0.27), _COLOURS.items(), strict=True):
        alpha = 0.4 if period == _BACKGROUND else 1
        percentages = 100 * series.of(frame, period)["value"].to_numpy()
        draw_bars(positions + offset, percentages, 0.25, color=colour, alpha=alpha, label=period)
    action_axis.set_ticks(positions, choices)
    action_axis.grid(visible=False)
    action_axis.set_label_text(name)
    share_axis.set_label_text(_SHARE_LABEL)


def _draw_histograms(ax: Axes, frame: pl.DataFrame, edges: Floats) -> None:
    for period, colour in _COLOURS.items():
        percentages = 100 * series.of(frame, period)["value"].to_numpy()
        if period == _BACKGROUND:
            ax.stairs(percentages, edges, color=colour, label=period, fill=True, alpha=0.3, lw=0)
        else:
            ax.stairs(percentages, edges, color=colour, label=period, lw=1.4)
