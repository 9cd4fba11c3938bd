"""The curves of a comparison."""

from collections.abc import Sequence

from matplotlib.axes import Axes

from tfa_monitor.analysis import curves
from tfa_monitor.analysis.comparison import Group
from tfa_monitor.plots import series, style

_COLOURS = [colour for colour in style.COLOURS if colour != style.YELLOW]  # too pale for a line
_DASHES = ("-", "--", ":", "-.")


def draw_groups(ax: Axes, groups: Sequence[Group], x: str) -> None:
    for index, group in enumerate(groups):
        turn, place = divmod(index, len(_COLOURS))
        colour, count = _COLOURS[place], len(group.curves)
        if count > 1:
            ax.fill_between(group.grid, group.low, group.high, color=colour, alpha=0.18, lw=0)
            for at, values in group.curves.values():
                shown = curves.thinned(values, 300)
                ax.plot(at[shown], values[shown], color=colour, lw=0.5, alpha=0.45)
        ax.plot(
            group.grid,
            group.mean,
            color=colour,
            ls=_DASHES[turn % len(_DASHES)],
            lw=1.8,
            marker=series.marker(len(group.grid)),
            label=f"{style.plain(group.label, 70)} ({count} run{'s' * (count > 1)})",
        )
    ax.set_ylabel("Return (reward)")
    series.label_progress(ax, x)
    style.legend(ax, columns=1 if any(len(group.label) > 30 for group in groups) else 2)
