"""One key of the env's info over training."""

import numpy as np
from matplotlib.axes import Axes

from tfa_monitor.analysis.curves import Floats
from tfa_monitor.analysis.episode_ends import (
    EpisodeEnds,
    best_so_far,
    binned,
    episode_ends,
    objectives,
)
from tfa_monitor.analysis.units import with_unit
from tfa_monitor.plots import series, style
from tfa_monitor.store.read.run import RunLike, as_run

_MAX_DOTS = 2500


def design_metric(
    run: RunLike, ax: Axes | None = None, *, name: str | None = None, x: str = "env_steps"
) -> Axes:
    """A metric's value at the end of each episode, and its best so far against its target.

    `name` is a key of the env's info; by default, the first. A metric that has no direction has no
    best, so its mean over all of an episode's steps is drawn instead. One with no target of its
    own has its best among the episodes that meet the others' targets.
    """
    run = as_run(run)
    with style.panel(ax) as ax:
        ends = episode_ends(run, name, x)
        goal, feasible = ends.objective, np.where(ends.feasible, ends.last, np.nan)
        _draw_dots(ax, ends)
        ax.plot(*binned(ends.at, ends.last), color=style.INK, label="mean at the end")
        if (
            goal.direction
            and goal.target is None
            and any(o.target is not None for o in objectives(run))
        ):
            _draw_best(ax, ends, feasible, style.GREEN, "best feasible")
        elif goal.direction:
            _draw_best(ax, ends, ends.last, style.ORANGE, "best so far")
        else:
            means = binned(ends.at, ends.mean)
            ax.plot(*means, color=style.ORANGE, label="mean over all steps")
        if goal.target is not None:
            _draw_best(ax, ends, feasible, style.GREEN, "best feasible")
            _draw_target(ax, ends.target, goal.unit)
        better = {"max": ": higher is better", "min": ": lower is better", None: ""}
        title = style.plain(goal.name, 30) + better[goal.direction]
        series.finish(ax, run, x, title, style.unit_axis(ax.yaxis, goal.name, goal.unit))
        style.legend(ax, columns=3)
    return ax


def _draw_dots(ax: Axes, ends: EpisodeEnds) -> None:
    shown = np.unique(np.linspace(0, len(ends.last) - 1, _MAX_DOTS).astype(int))
    groups = [(shown, style.SKY, "episode's end")]
    if ends.objective.target is not None:
        met = (ends.objective.sign * (ends.last - ends.target) >= 0)[shown]
        groups = [(shown[met], style.SKY, "target met"), (shown[~met], style.PINK, "missed")]
    size = 7 if len(shown) > 200 else 18
    for rows, colour, label in groups:
        x, y = ends.at[rows], ends.last[rows]
        ax.scatter(x, y, size, colour, alpha=0.6, linewidths=0, label=label, rasterized=True)


def _draw_best(ax: Axes, ends: EpisodeEnds, values: Floats, colour: str, label: str) -> None:
    best = best_so_far(values, ends.objective)
    if not np.isnan(best[-1]):
        corners = np.flatnonzero(np.diff(best, prepend=np.nan, append=np.nan)[:-1] != 0)
        corners = np.append(corners[~np.isnan(best[corners])], len(best) - 1)
        label = style.plain(f"{label}: {with_unit(best[-1], ends.objective.unit)}")
        ax.step(ends.at[corners], best[corners], where="post", color=colour, label=label)


def _draw_target(ax: Axes, targets: Floats, unit: str) -> None:
    if np.isnan(targets).all():
        return
    low, high = np.nanmin(targets), np.nanmax(targets)
    if low == high:
        ax.axhline(
            low,
            color=style.VERMILION,
            linestyle="--",
            lw=1.2,
            label=style.plain(f"target: {with_unit(low, unit)}"),
        )
    else:
        label = style.plain(f"targets: {with_unit(low, unit, 3)} to {with_unit(high, unit, 3)}")
        ax.axhspan(low, high, color=style.GREY, alpha=0.14, lw=0, zorder=0, label=label)
