"""Draws the series that several frames have, and the marks and x axis of a figure over training."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from tfa_monitor.analysis import progress
from tfa_monitor.analysis.curves import Floats
from tfa_monitor.plots import style

_FEW_POINTS = 30
LARGEST_PLOTTABLE = 1e150  # matplotlib's tick arithmetic overflows near the greatest float


def marker(count: int) -> str:
    """Returns the marker for a line of so many points. Without one, a lone point is invisible."""
    return "o" if count <= _FEW_POINTS else ""


def plottable(values: ArrayLike) -> Floats:
    """Clips huge values, and replaces infinities with NaN, which matplotlib skips."""
    numbers = np.asarray(values, np.float64)
    clipped = numbers.clip(-LARGEST_PLOTTABLE, LARGEST_PLOTTABLE)
    return np.where(np.isfinite(numbers), clipped, np.nan)


def of(frame: pl.DataFrame, series: str) -> pl.DataFrame:
    """Returns the rows of one series."""
    return frame.filter(frame["series"] == series)


def by_name(rows: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """Splits rows by their `name`, in order. Those that have none are under an empty one."""
    return {part["name"][0] or "": part for part in rows.partition_by("name")}


def points(rows: pl.DataFrame, x: str, y: str = "value") -> tuple[Floats, Floats]:
    """Returns two columns, ready for matplotlib."""
    return plottable(rows[x]), plottable(rows[y])


def draw_smoothed(ax: Axes, frame: pl.DataFrame, x: str, series: str) -> None:
    """Draws the rows of `tidy.smoothed`: a series of values, under their trailing mean."""
    values = of(frame, series)
    dots = marker(values.height)
    label = f"each {series}"
    ax.plot(
        *points(values, x), color=style.SKY, lw=0.6, alpha=0.7, marker=dots, ms=5.5, label=label
    )
    means = of(frame, "trailing mean")
    if means.height:
        label = f"mean of the last {means['window'][0]:,}"
        ax.plot(*points(means, x), color=style.BLUE, marker=dots, ms=3.5, label=label)


def draw_episodes(ax: Axes, frame: pl.DataFrame, x: str) -> None:
    """Draws the rows of `episode_series`."""
    means = of(frame, "evaluation mean")
    if not means.height:
        draw_smoothed(ax, frame, x, "episode")
        return
    episodes = points(of(frame, "episode"), x)
    ax.plot(*episodes, "o", color=style.ORANGE, ms=3, mew=0, alpha=0.6, label="each episode")
    dots = marker(means.height)
    label = "mean of each evaluation"
    ax.plot(*points(means, x), color=style.VERMILION, marker=dots, ms=4, label=label)


def draw_step_bins(ax: Axes, frame: pl.DataFrame, x: str) -> None:
    """Draws the rows of `step_series`: each bin's mean, in a band that holds all its steps."""
    bins = of(frame, "bin")
    positions, means = points(bins, x)
    label = "each step"
    if (bins["steps"] > 1).any():
        label = f"mean of about {np.median(bins['steps']):,.0f} steps"
        band = points(bins, "low", "high")
        ax.fill_between(
            positions, *band, color=style.SKY, alpha=0.4, lw=0, label="least to greatest"
        )
    ax.plot(positions, means, color=style.BLUE, marker=marker(bins.height), ms=3.5, label=label)


def draw_steps(
    ax: Axes, rows: pl.DataFrame, colour: str = style.BLUE, label: str = "", *, joined: bool = True
) -> None:
    """Draws a value at each step of an episode, as a line or as dots."""
    ax.plot(
        *points(rows, "episode_step"),
        linestyle="-" if joined else "",
        marker=marker(rows.height) if joined else "o",
        ms=3,
        lw=1.1,
        color=colour,
        label=label,
    )


def mark_and_label(
    ax: Axes, frame: pl.DataFrame, x: str, title: str, legend_columns: int = 4
) -> None:
    """Ends a figure over training: draws its marks, and adds the title, x label and legend."""
    not_finite = of(frame, "not finite")[x]
    if len(not_finite):
        at_top = ax.get_xaxis_transform()
        heights = [0.98] * len(not_finite)
        label = "NaN or infinite"
        ax.plot(
            not_finite, heights, "x", color=style.VERMILION, ms=4, transform=at_top, label=label
        )
    for index, row in enumerate(of(frame, "warm-up").rows(named=True)):
        label = "" if index else f"by {style.escape(row['name'], 24)}"
        ax.axvspan(row[x], row[f"{x}_end"], color=style.GREY, alpha=0.15, lw=0, label=label)
    for index, position in enumerate(of(frame, "resume")[x]):
        ax.axvline(position, color=style.INK, ls=":", lw=0.9, label="" if index else "resume")
    for row in of(frame, "branch").rows(named=True):
        label = f"branched at {style.escape(row['name'])}"
        ax.axvline(row[x], color=style.GREEN, ls="--", lw=0.9, label=label)
    ax.set_title(title)
    label_x_axis(ax, x)
    style.legend(ax, legend_columns)


def label_x_axis(ax: Axes, x: str) -> None:
    ax.set_xlabel(progress.AXIS_LABELS[x])
    if x != "seconds":
        style.count_axis(ax.xaxis)
