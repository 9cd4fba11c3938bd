"""The trade-off between two metrics."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from tfa_monitor.analysis.env_info.designs import Designs, read_designs, values_of
from tfa_monitor.analysis.env_info.dominance import pareto_front
from tfa_monitor.analysis.env_info.keys import NO_TRADE_OFF
from tfa_monitor.analysis.metrics import any_has_target
from tfa_monitor.errors import NoData
from tfa_monitor.options import require_choice
from tfa_monitor.plots import style
from tfa_monitor.store.read.run import RunLike, as_run

_INFEASIBLE_COLOUR = "#BBBBBB"


def pareto(
    run: RunLike, ax: Axes | None = None, *, x: str | None = None, y: str | None = None
) -> Axes:
    """Plots every step's design on two metrics, and marks the feasible ones and the Pareto front.

    A design is feasible if it meets every target, shown or not. The dots are a sample, and the
    fronts are exact.

    run: a run folder, a `Run`, or one of its evaluations, such as `run.eval`.
    ax: the axes to plot on, which are returned. By default, those of a new pyplot figure.
    x, y: keys of the env's info that have a direction in `Labels`. By default, the first two.
    """
    run = as_run(run)
    with style.panel(ax) as ax:
        designs = read_designs(run)
        plane = _Plane(ax, designs, x, y)
        if not plane.has_points(designs.fronts):
            raise NoData(f"no step has both {plane.x_metric.name} and {plane.y_metric.name}")
        if any_has_target(designs.objectives):
            missed = f"misses a target ({designs.count - designs.feasible_count:,})"
            met = f"feasible ({designs.feasible_count:,})"
            plane.plot_dots(designs.sample.filter(~pl.col("feasible")), _INFEASIBLE_COLOUR, missed)
            plane.plot_dots(designs.sample.filter("feasible"), style.BLUE, met)
            plane.plot_front(designs.fronts, style.GREY, "front of all")
            plane.plot_front(designs.fronts.filter("feasible"), style.ORANGE, "feasible front")
        else:
            plane.plot_dots(designs.sample, style.BLUE, f"designs ({designs.count:,})")
            plane.plot_front(designs.fronts, style.ORANGE, "front")
        plane.plot_targets()
        vertical = "top" if plane.y_metric.sign > 0 else "bottom"
        horizontal = "right" if plane.x_metric.sign > 0 else "left"
        ax.set_title(style.with_phase(run, f"Best at {vertical} {horizontal}"))
        style.metric_axis(ax.xaxis, plane.x_metric)
        style.metric_axis(ax.yaxis, plane.y_metric)
        style.legend(ax, columns=2)
    return ax


class _Plane:
    """Plots frames of designs against two of their objectives."""

    def __init__(self, ax: Axes, designs: Designs, x: str | None, y: str | None) -> None:
        self._ax = ax
        names = [objective.name for objective in designs.objectives]
        x, y = _choose_names(names, x, y)
        self._x_index = names.index(x)
        self._y_index = names.index(y)
        self.x_metric = designs.objectives[self._x_index]
        self.y_metric = designs.objectives[self._y_index]

    def has_points(self, rows: pl.DataFrame) -> bool:
        if not rows.height:
            return False
        return not np.isnan(values_of(rows, self._x_index) + values_of(rows, self._y_index)).all()

    def plot_dots(self, rows: pl.DataFrame, colour: str, label: str) -> None:
        x = values_of(rows, self._x_index)
        y = values_of(rows, self._y_index)
        size = style.dot_size(rows.height)
        self._ax.scatter(x, y, size, colour, alpha=0.6, linewidths=0, label=label, rasterized=True)

    def plot_front(self, rows: pl.DataFrame, colour: str, label: str) -> None:
        x = values_of(rows, self._x_index)
        y = values_of(rows, self._y_index)
        front = pareto_front(self.x_metric.sign * x, self.y_metric.sign * y)
        if len(front):
            self._ax.step(
                x[front], y[front], "o-", where="post", color=colour, lw=1.1, ms=3, label=label
            )

    def plot_targets(self) -> None:
        """Plots the targets that are the same for every episode."""
        if isinstance(self.x_metric.target, int | float):
            self._ax.axvline(self.x_metric.target, color=style.VERMILION, linestyle="--", lw=1.2)
        if isinstance(self.y_metric.target, int | float):
            self._ax.axhline(self.y_metric.target, color=style.VERMILION, linestyle="--", lw=1.2)


def _choose_names(names: list[str], x: str | None, y: str | None) -> tuple[str, str]:
    """Checks the user's `x` and `y`, and fills in those that were not given."""
    if x is not None:
        require_choice("x", x, names)
    if y is not None:
        require_choice("y", y, names)
    if x is not None and x == y:
        raise ValueError(f"x and y must differ, got {x!r} for both")
    if len(names) < 2:
        raise NoData(NO_TRADE_OFF)
    if x is None:
        x = next(name for name in names if name != y)
    if y is None:
        y = next(name for name in names if name != x)
    return x, y
