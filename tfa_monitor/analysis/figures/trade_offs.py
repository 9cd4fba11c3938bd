"""The frame of the trade-off between two metrics."""

import numpy as np
import polars as pl

from tfa_monitor.analysis import cached, tidy
from tfa_monitor.analysis.env_info import keys
from tfa_monitor.analysis.env_info.designs import read_designs, values_of
from tfa_monitor.analysis.env_info.dominance import pareto_front
from tfa_monitor.analysis.metrics import Metric, any_has_target
from tfa_monitor.errors import NoData
from tfa_monitor.options import require_choice
from tfa_monitor.store.read.run import RunReader


def choose_metrics(run: RunReader, x: str | None, y: str | None) -> tuple[Metric, Metric]:
    """Checks the user's `x` and `y`, and fills in those that were not given."""
    by_name = {objective.name: objective for objective in keys.require_objectives(run)}
    names = list(by_name)
    if x is not None:
        require_choice("x", x, names)
    if y is not None:
        require_choice("y", y, names)
    if x is not None and x == y:
        raise ValueError(f"x and y must differ, got {x!r} for both")
    if len(names) < 2:
        raise NoData(keys.NO_TRADE_OFF)
    if x is None:
        x = next(name for name in names if name != y)
    if y is None:
        y = next(name for name in names if name != x)
    return by_name[x], by_name[y]


def trade_off_frame(run: RunReader, x: Metric, y: Metric) -> pl.DataFrame:
    """Returns a sample of the steps' designs, their exact counts and fronts, and fixed targets."""
    designs = read_designs(run)
    if not designs.count:
        raise NoData(f"no step has both {x.name} and {y.name}")
    sample = _on_plane(run, designs.sample.sort("env_steps", maintain_order=True), x, y)
    fronts = _on_plane(run, designs.fronts, x, y)
    if not fronts.height:
        raise NoData(f"no step has both {x.name} and {y.name}")
    if any_has_target(designs.objectives):
        missed = designs.count - designs.feasible_count
        parts = [
            *_dots("misses a target", sample.filter(~pl.col("feasible")), missed),
            *_dots("feasible", sample.filter("feasible"), designs.feasible_count),
            _front("front of all", fronts, x, y),
            _front("feasible front", fronts.filter("feasible"), x, y),
        ]
    else:
        parts = [*_dots("designs", sample, designs.count), _front("front", fronts, x, y)]
    for column, metric in (("value", y), ("x_value", x)):
        if isinstance(metric.target, int | float):
            parts.append(tidy.rows("target", {column: float(metric.target)}))
    frame = tidy.table(y.name, y.unit, parts)
    of_x = {"x_quantity": pl.lit(x.name), "x_unit": pl.lit(x.unit or None, pl.String)}
    first = ["quantity", "unit", "series", "value", *of_x, "x_value"]
    return frame.with_columns(**of_x).select(*first, pl.exclude(*first, "feasible"))


def _on_plane(run: RunReader, designs: pl.DataFrame, x: Metric, y: Metric) -> pl.DataFrame:
    """Keeps the designs that have both metrics, as `x_value` and `value`."""
    objectives = keys.objectives(run)
    x_values = values_of(designs, objectives.index(x))
    y_values = values_of(designs, objectives.index(y))
    ids = designs.select(*cached.episode_keys(run), "episode_step", "env_steps", "feasible")
    rows = ids.with_columns(x_value=x_values, value=y_values)
    return rows.filter(~np.isnan(x_values) & ~np.isnan(y_values))


def _dots(series: str, rows: pl.DataFrame, count: int) -> list[pl.DataFrame]:
    """Makes the rows of a sample, and one for the number of designs that it stands for."""
    dots = rows.with_columns(series=pl.lit(series))
    return [dots, tidy.rows("count", {"name": series, "count": count})]


def _front(series: str, rows: pl.DataFrame, x: Metric, y: Metric) -> pl.DataFrame:
    front = pareto_front(x.sign * rows["x_value"].to_numpy(), y.sign * rows["value"].to_numpy())
    return rows[front, :].with_columns(series=pl.lit(series))
