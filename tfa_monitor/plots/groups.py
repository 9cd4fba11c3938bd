"""The curves of a comparison."""

import numpy as np
from matplotlib.axes import Axes

from tfa_monitor.analysis import curves
from tfa_monitor.analysis.comparison.entries import Curve
from tfa_monitor.analysis.comparison.ranking import Group, Ranking
from tfa_monitor.plots import series, style

_COLOURS = [colour for colour in style.COLOURS if colour != style.YELLOW]  # too pale for a line
NAMED = len(_COLOURS)


def draw_ranking(ax: Axes, ranking: Ranking, x: str, verdict: str) -> None:
    """Of more than seven groups, the best get a colour and a name, and the rest are grey."""
    groups = ranking.groups
    if len(groups) > NAMED:
        groups = [*ranking.best_first, *(group for group in groups if not group.scores)]
    for group in groups[NAMED:]:
        label = _unlisted(group.label)
        ax.plot(group.grid, group.mean, color=style.GREY, lw=0.6, alpha=0.4, label=label)
    for group, colour in zip(groups, _COLOURS, strict=False):
        _draw_group(ax, group, colour)
    if len(groups) > NAMED:
        ax.plot([], [], color=style.GREY, lw=0.6, label=f"{len(groups) - NAMED} more")
    if ax.dataLim.xmax > ranking.at:
        ax.axvline(ranking.at, color=style.INK, ls=":", lw=1, label="ranked here")
    series.label_progress(ax, x)
    is_wide = any(len(group.label) > 30 for group in groups[:NAMED])
    style.legend(ax, columns=1 if is_wide else 2, title=style.plain(verdict, 90))


def _draw_group(ax: Axes, group: Group, colour: str) -> None:
    count = len(group.curves)
    has_band = not np.isnan(group.low).all()
    if has_band:
        label = _unlisted(f"{group.label}: interval")
        ax.fill_between(
            group.grid, group.low, group.high, color=colour, alpha=0.18, lw=0, label=label
        )
    if count > 1:
        for name, curve in group.curves.items():
            label = _unlisted(name)
            ax.plot(
                *_thinned(curve), color=colour, lw=0.6, alpha=0.3 if has_band else 0.6, label=label
            )
    for name, curve in group.uncounted.items():
        label = _unlisted(f"{name}: not counted")
        ax.plot(*_thinned(curve), "x--", color=colour, lw=0.9, ms=5, markevery=[-1], label=label)
    runs = f"{count} run{'s' * (count != 1)}"
    if group.uncounted:
        runs += f"; {len(group.uncounted)} dashed, not counted"
    label = f"{style.plain(group.label, 70)} ({runs})"
    marker = series.marker(len(group.grid)) if count else ""
    ax.plot(group.grid, group.mean, color=colour, lw=1.8, marker=marker, label=label)


def _thinned(curve: Curve) -> Curve:
    shown = curves.thinned(curve.values, 300)
    return Curve(curve.at[shown], curve.values[shown])


def _unlisted(text: str) -> str:
    """A label that is in the figure's CSV, and not in its legend."""
    return f"_{style.plain(text, 200)}"
