"""The curves of a comparison."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from tfa_monitor.analysis import curves
from tfa_monitor.analysis.comparison import Group
from tfa_monitor.plots import series, style

_COLOURS = [colour for colour in style.COLOURS if colour != style.YELLOW]  # too pale for a line
NAMED = len(_COLOURS)


def draw_groups(ax: Axes, groups: Sequence[Group], x: str) -> None:
    """The first seven get a colour and a name, and the rest are grey."""
    for group in groups[NAMED:]:  # a label that begins with _ is in the CSV, and not the legend
        label = f"_{style.plain(group.label, 200)}"
        ax.plot(group.grid, group.mean, color=style.GREY, lw=0.6, alpha=0.4, label=label)
    for group, colour in zip(groups, _COLOURS, strict=False):
        count, has_band = len(group.curves), not np.isnan(group.low).all()
        name = style.plain(group.label, 70)
        if has_band:
            ax.fill_between(
                group.grid,
                group.low,
                group.high,
                color=colour,
                alpha=0.18,
                lw=0,
                label=f"_{name}: interval",
            )
        for run, (at, values) in group.curves.items() if count > 1 else ():
            shown, strength = curves.thinned(values, 300), 0.3 if has_band else 0.6
            ax.plot(
                at[shown],
                values[shown],
                color=colour,
                lw=0.6,
                alpha=strength,
                label=f"_{style.plain(run, 200)}",
            )
        label = f"{name} ({count} run{'s' * (count > 1)})"
        ax.plot(
            group.grid,
            group.mean,
            color=colour,
            lw=1.8,
            marker=series.marker(len(group.grid)),
            label=label,
        )
    if len(groups) > NAMED:
        ax.plot([], [], color=style.GREY, lw=0.6, label=f"{len(groups) - NAMED} more")
    series.label_progress(ax, x)
    style.legend(ax, columns=1 if any(len(group.label) > 30 for group in groups[:NAMED]) else 2)
