"""Draws the lines of a comparison, and names each at the right."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from tfa_monitor.analysis.comparison.lines import (
    MAX_GROUPS_IN_FULL,
    MEAN,
    RANKED_HERE,
    RUN,
    UNCOUNTED,
)
from tfa_monitor.analysis.curves import Floats
from tfa_monitor.analysis.metrics import Metric
from tfa_monitor.plots import style
from tfa_monitor.plots.shared import series
from tfa_monitor.wording import counted

_COLOURS = [colour for colour in style.COLOURS if colour != style.YELLOW]  # too pale for a line
_LEGEND_LABEL_LENGTH = 60
_LEGEND_LINE_LENGTH = 72
_NAME_POINTS = 6.5
_SMALLEST_NAME_POINTS = 4.0
_NAME_SPACING = 1.2
_MAX_AXES_INCHES = 12.0
# About what the axes keep of their height, once the layout has made room for the legend.
_HEIGHT_AFTER_LAYOUT = 0.9


class _LineEnd(NamedTuple):
    y: float
    x: float
    name: str
    colour: str
    prefix: str


def inches_needed(frame: pl.DataFrame) -> tuple[float, float]:
    """Returns the size of a figure that has room for the legend, and for each line's name."""
    groups = frame["group"].drop_nulls().n_unique()
    names = frame["run"].drop_nulls().n_unique() + max(groups - MAX_GROUPS_IN_FULL, 0)
    axes_inches = np.clip(names * _NAME_POINTS * _NAME_SPACING / 72, 2.8, _MAX_AXES_INCHES)
    return 6.4, float(axes_inches) + 1.1 + 0.17 * min(groups, MAX_GROUPS_IN_FULL + 1)


def draw_ranking(
    ax: Axes,
    frame: pl.DataFrame,
    *,
    x: str,
    metric: Metric,
    quantities: Sequence[str],
    title: str,
    verdict: str,
    winner: str | None,
) -> None:
    """Draws the rows of `comparison_lines`. The groups after the seventh are grey.

    quantities: all that are compared, which a shortened axis label must not be mistaken for.
    verdict, winner: the legend's title, and the group that it names as best.
    """
    groups = frame.drop_nulls("group").partition_by("group", maintain_order=True)
    in_full = [rows for rows in groups if rows["run"].is_not_null().any()]
    others = [rows for rows in groups if rows["run"].is_null().all()]
    ends = []
    for rows in others:
        ax.plot(*series.points(rows, x), color=style.GREY, lw=0.6, alpha=0.4)
        ends.append(_end(rows, x, rows["group"][0], style.GREY))
    names = [rows["group"][0] for rows in groups]
    labels = dict(zip(names, style.labels(names, _LEGEND_LABEL_LENGTH), strict=True))
    for rows, colour in zip(in_full, _COLOURS, strict=False):
        ends += _draw_runs(ax, rows, x, colour)
        _draw_mean(ax, rows, x, labels[rows["group"][0]], colour)
    if others:
        ax.plot([], [], color=style.GREY, lw=0.6, label=f"{len(others)} more")
    position = series.of(frame, RANKED_HERE)[x].item()
    if ax.dataLim.xmax > position:
        ax.axvline(position, color=style.INK, ls=":", lw=1, label=RANKED_HERE)
    _name_lines(ax, ends)

    ax.set_title(title)
    series.label_x_axis(ax, x)
    if metric.name == "episode_return":
        ax.set_ylabel("Return (reward)")
    else:
        style.metric_axis(ax.yaxis, metric, quantities)
    has_long_labels = any(len(label) > 30 for label in labels.values())
    if winner is not None:
        verdict += f".\nBest: {labels[winner]}" if has_long_labels else f". Best: {labels[winner]}"
    style.legend(ax, columns=1 if has_long_labels else 2, title=verdict, at_left=has_long_labels)


def _draw_runs(ax: Axes, group: pl.DataFrame, x: str, colour: str) -> list[_LineEnd]:
    ends = []
    for rows in group.drop_nulls("run").partition_by("run", maintain_order=True):
        line = series.points(rows, x)
        if rows["series"][0] == UNCOUNTED:
            ax.plot(*line, "x--", color=colour, lw=0.9, ms=5, markevery=[-1])
        else:
            ax.plot(*line, ".-", color=colour, lw=0.6, alpha=0.7, ms=4, markevery=[-1])
        ends.append(_end(rows, x, rows["run"][0], colour, prefix=f"#{rows['run_number'][0]} "))
    return ends


def _draw_mean(ax: Axes, group: pl.DataFrame, x: str, label: str, colour: str) -> None:
    runs = counted(series.of(group, RUN)["run"].n_unique(), "run")
    if uncounted := series.of(group, UNCOUNTED)["run"].n_unique():
        runs += f"; {uncounted} dashed, not counted"
    mean = series.of(group, MEAN)
    if mean["low"].is_not_null().any():
        low = series.plottable(mean["low"])
        high = series.plottable(mean["high"])
        if mean.height > 1:
            ax.fill_between(mean[x].to_numpy(), low, high, color=colour, alpha=0.12, lw=0)
        else:  # as with one evaluation, whose band would have no width
            ax.vlines(mean[x].to_numpy(), low, high, color=colour, alpha=0.25, lw=8)
    marker = series.marker(mean.height) if mean.height else ""
    joiner = " " if len(label) + len(runs) <= _LEGEND_LINE_LENGTH else "\n"
    entry = f"{label}{joiner}({runs})"
    ax.plot(*series.points(mean, x), color=colour, lw=1.8, marker=marker, label=entry)


def _end(rows: pl.DataFrame, x: str, name: str, colour: str, prefix: str = "") -> _LineEnd:
    positions, values = series.points(rows, x)
    return _LineEnd(values[-1], positions[-1], name, colour, prefix)


def _name_lines(ax: Axes, ends: list[_LineEnd]) -> None:
    """Stacks the names beside the axes, each as near to its line's end as the others allow."""
    height_points = _HEIGHT_AFTER_LAYOUT * 72 * ax.bbox.height / ax.figure.dpi
    size = min(_NAME_POINTS, height_points / len(ends) / _NAME_SPACING)
    if size < _SMALLEST_NAME_POINTS:
        style.add_legend_note(ax, "too many lines to name in a figure of this size")
        return
    ends = sorted(ends)
    bottom, top = ax.get_ylim()
    wanted = np.array([(end.y - bottom) / (top - bottom) for end in ends])
    heights = _spread(wanted, gap=size * _NAME_SPACING / height_points)
    names = style.labels([end.name for end in ends], 24)
    for end, name, height in zip(ends, names, heights, strict=True):
        leader = {"color": end.colour, "arrowstyle": "-", "ls": ":", "lw": 0.5, "relpos": (0, 0.5)}
        ax.annotate(
            end.prefix + name,
            (end.x, end.y),
            (1.02, height),
            textcoords="axes fraction",
            arrowprops=leader | {"shrinkB": 0, "patchA": None},
            color=end.colour,
            size=size,
            va="center",
        )


def _spread(rising: Floats, gap: float) -> Floats:
    """Moves heights between 0 and 1 apart, until each two are `gap` apart."""
    steps = gap * np.arange(len(rising))
    pushed_up = np.maximum.accumulate(rising - steps)
    pushed_down = np.minimum.accumulate((rising - steps)[::-1])[::-1]
    heights: Floats = steps + ((pushed_up + pushed_down) / 2).clip(0, 1 - steps[-1])
    return heights
