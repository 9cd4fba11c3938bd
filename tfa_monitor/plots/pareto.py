"""The trade-off between two metrics."""

import polars as pl
from matplotlib.axes import Axes

from tfa_monitor.analysis.designs import Designs, designs, front, values
from tfa_monitor.analysis.episode_ends import NO_TRADE_OFF
from tfa_monitor.errors import NoData
from tfa_monitor.options import require_choice
from tfa_monitor.plots import style
from tfa_monitor.store.read.run import RunLike, as_run

_PALE = "#BBBBBB"


def pareto(
    run: RunLike, ax: Axes | None = None, *, x: str | None = None, y: str | None = None
) -> Axes:
    """Every step's design on two metrics, with the feasible ones and the Pareto front marked.

    `x` and `y` are metrics that have a direction; by default, the first two. A design is feasible
    if it meets every target, drawn or not. The dots are a sample, and the fronts are exact.
    """
    run = as_run(run)
    with style.panel(ax) as ax:
        found = designs(run)
        pair = _pair(found, x, y)
        across, up = (found.objectives[index] for index in pair)
        if found.fronts.drop_nulls([f"value_{index}" for index in pair]).is_empty():
            raise NoData(f"no step has both {across.name} and {up.name}")
        if found.has_targets:
            missed = f"misses a target ({found.count - found.feasible_count:,})"
            met = f"feasible ({found.feasible_count:,})"
            _draw_dots(ax, found.sample.filter(~pl.col("feasible")), pair, _PALE, missed)
            _draw_dots(ax, found.sample.filter("feasible"), pair, style.BLUE, met)
            _draw_front(ax, found, found.fronts, pair, style.GREY, "front of all")
            feasible = found.fronts.filter("feasible")
            _draw_front(ax, found, feasible, pair, style.ORANGE, "feasible front")
        else:
            _draw_dots(ax, found.sample, pair, style.BLUE, f"designs ({found.count:,})")
            _draw_front(ax, found, found.fronts, pair, style.ORANGE, "front")
        for goal, draw_line in ((across, ax.axvline), (up, ax.axhline)):
            if isinstance(goal.target, int | float):
                draw_line(goal.target, color=style.VERMILION, linestyle="--", lw=1.2)
        corner = f"{'top' if up.sign > 0 else 'bottom'} {'right' if across.sign > 0 else 'left'}"
        ax.set_title(style.titled(run, f"Best at {corner}"))
        ax.set_xlabel(style.unit_axis(ax.xaxis, across.name, across.unit))
        ax.set_ylabel(style.unit_axis(ax.yaxis, up.name, up.unit))
        style.legend(ax, columns=2)
    return ax


def _pair(found: Designs, x: str | None, y: str | None) -> tuple[int, int]:
    names = [objective.name for objective in found.objectives]
    for argument, name in (("x", x), ("y", y)):
        if name is not None:
            require_choice(argument, name, names)
    if x is not None and x == y:
        raise ValueError(f"x and y must differ, got {x!r} for both")
    if len(names) < 2:
        raise NoData(NO_TRADE_OFF)
    others = (name for name in names if name not in (x, y))
    across, up = (names.index(next(others) if name is None else name) for name in (x, y))
    return across, up


def _draw_dots(ax: Axes, rows: pl.DataFrame, pair: tuple[int, int], colour: str, text: str) -> None:
    x, y = (values(rows, index) for index in pair)
    size = 7 if rows.height > 200 else 18
    ax.scatter(x, y, size, colour, alpha=0.6, linewidths=0, label=text, rasterized=True)


def _draw_front(
    ax: Axes, found: Designs, rows: pl.DataFrame, pair: tuple[int, int], colour: str, text: str
) -> None:
    x, y = (values(rows, index) for index in pair)
    across, up = (found.objectives[index].sign for index in pair)
    if len(best := front(across * x, up * y)):
        ax.step(x[best], y[best], "o-", where="post", color=colour, lw=1.1, ms=3, label=text)
