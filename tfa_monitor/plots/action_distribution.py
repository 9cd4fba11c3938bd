"""Which actions the policy takes."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from tfa_monitor.analysis import action_counts, actions, steps
from tfa_monitor.analysis.actions import Dimension
from tfa_monitor.plots import style
from tfa_monitor.store.read.run import Run, RunLike, as_run

_MAX_BARS = 16
_SHARE = "Share of steps (%)"
_LOOKS = (("whole run", style.GREY), ("first fifth", style.PINK), ("last fifth", style.INK))


def action_distribution(run: RunLike, ax: Axes | None = None, *, dimension: int = 0) -> Axes:
    """One dimension of the action over the whole run, its first fifth and its last fifth."""
    run = as_run(run)
    with style.panel(ax) as ax:
        steps.recorded(run)
        action = actions.dimension(run, dimension)
        counted = action_counts.over_training(run, action, stretches=100)
        fifth = max(1, round(len(counted.counts) / 5))
        periods = (counted.counts, counted.counts[:fifth], counted.counts[-fifth:])
        shares = [100 * part.sum(axis=0) / part.sum() for part in periods]
        title = "Actions taken"
        if action.choices and len(action.choices) <= _MAX_BARS:
            _draw_bars(ax, action, shares)
        else:
            for share, (label, colour) in zip(shares, _LOOKS, strict=True):
                whole = colour == style.GREY
                steps_drawn = ax.stairs(share, counted.edges, color=colour, label=label, fill=whole)
                steps_drawn.set(alpha=0.3 if whole else 1, lw=0 if whole else 1.4)
            ax.set(xlabel=style.plain(action.name, 40), ylabel=_SHARE)
        if not action.discrete:
            title += _draw_bounds(ax, run, action)
        ax.set_title(style.titled(run, title))
        style.legend(ax)
    return ax


def _draw_bars(ax: Axes, action: Dimension, shares: list[np.ndarray]) -> None:
    places = np.arange(len(shares[0]))
    names = [style.plain(action.choice_name(choice), 16) for choice in action.choices or ()]
    crowded = max(map(len, names)) * len(names) > 50  # so the bars lie down
    draw, named, measured = (
        (ax.barh, ax.yaxis, ax.xaxis) if crowded else (ax.bar, ax.xaxis, ax.yaxis)
    )
    for index, (share, (label, colour)) in enumerate(zip(shares, _LOOKS, strict=True)):
        alpha = 0.4 if colour == style.GREY else 1
        draw(places + 0.27 * (index - 1), share, 0.25, color=colour, alpha=alpha, label=label)
    named.set_ticks(places, names)
    named.grid(visible=False)
    named.set_label_text(style.plain(action.name, 40))
    measured.set_label_text(_SHARE)


def _draw_bounds(ax: Axes, run: Run, action: Dimension) -> str:
    """Returns what the title says of them."""
    bounds = [bound for bound in (action.low, action.high) if bound is not None]
    for index, bound in enumerate(bounds):
        ax.axvline(bound, color=style.INK, ls="--", lw=0.9, label=None if index else "bounds")
    if len(bounds) < 2:
        return ""
    clipped = pl.col(f"{action.column}_low").sum() + pl.col(f"{action.column}_high").sum()
    share = steps.digest(run).bins.select(clipped / pl.col("steps").sum()).item()
    return f": {share:.1%} at or beyond a bound"
