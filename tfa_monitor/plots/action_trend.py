"""How the choice of actions moved over training."""

from functools import partial

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm

from tfa_monitor.analysis import actions, progress, steps
from tfa_monitor.analysis.curves import Floats
from tfa_monitor.analysis.figures.actions import action_edges, trend_frame
from tfa_monitor.plots import style
from tfa_monitor.plots.chart import Chart, plot
from tfa_monitor.plots.shared import series
from tfa_monitor.store.read.run import RunLike, RunReader, as_run

_MAX_NAMED_CHOICES = 16
_SHARE_LABEL = "Share of steps (%)"


def action_trend(
    run: RunLike, ax: Axes | None = None, *, dimension: int = 0, x: str = "env_steps"
) -> Axes:
    """Plots the share of each action, or of each range of a continuous one, over training.

    run: a run folder, a `Run`, or one of its evaluations, such as `run.eval`.
    ax: the axes to plot on, which are returned. By default, those of a new pyplot figure.
    dimension: which dimension of the action, from 0.
    x: the x axis: "env_steps", "episodes", "train_steps" or "seconds".
    """
    return plot(partial(action_trend_chart, as_run(run), dimension, x), ax)


def action_trend_chart(run: RunReader, dimension: int, x: str) -> Chart:
    progress.require_axis(x)
    steps.require_steps(run)
    action = actions.dimension(run, dimension)
    name = style.escape(action.name, 24, (each.name for each in actions.dimensions(run)))
    title = "Actions over training"
    if action.name != "action":
        title += f": {name}"
    draw = partial(_draw, x=x, title=style.steps_title(run, title), name=name)
    return Chart(trend_frame(run, action, x), draw)


def _draw(ax: Axes, frame: pl.DataFrame, *, x: str, title: str, name: str) -> None:
    bins = series.of(frame, "bin")
    first_bin = bins.head(bins["action"].n_unique())
    percentages = 100 * bins["value"].to_numpy().reshape(-1, first_bin.height)
    x_edges = np.append(bins[x].gather_every(first_bin.height), bins[f"{x}_end"][-1])
    is_named = "action_end" not in frame.columns and first_bin.height <= _MAX_NAMED_CHOICES
    choices = style.labels(first_bin["name"], 20) if is_named else []
    if 0 < len(choices) < len(style.COLOURS):
        _draw_stacked(ax, x_edges, percentages, choices)
    else:
        _draw_heatmap(ax, x_edges, action_edges(first_bin), percentages)
        ax.set_ylabel(name)
        if choices:
            ax.set_yticks(first_bin["action"], choices)
    for bound in series.of(frame, "bound")["action"]:
        ax.axhline(bound, color=style.INK, ls="--", lw=0.9)
    ax.grid(visible=False)
    series.mark_and_label(ax, frame, x, title)


def _draw_stacked(ax: Axes, x_edges: Floats, percentages: Floats, choices: list[str]) -> None:
    at_edges = np.vstack([percentages, percentages[-1]]).T
    ax.stackplot(x_edges, at_edges, labels=choices, colors=style.COLOURS, step="post", lw=0)
    ax.set(ylim=(0, 100), ylabel=_SHARE_LABEL)
    ax.margins(x=0)


def _draw_heatmap(ax: Axes, x_edges: Floats, y_edges: Floats, percentages: Floats) -> None:
    scale = PowerNorm(0.5, vmin=0)  # or a pile at a bound would hide all else
    mesh = ax.pcolormesh(x_edges, y_edges, percentages.T, cmap="Blues", norm=scale, rasterized=True)
    ax.figure.colorbar(mesh, ax=ax, label=_SHARE_LABEL, pad=0.02)
