"""Builds the tidy frame of a figure, whose columns docs/reference/figures.md describes."""

from collections.abc import Iterable, Mapping

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from tfa_monitor.analysis import curves, progress
from tfa_monitor.analysis.curves import Floats
from tfa_monitor.options import require_count
from tfa_monitor.store.read.run import RunReader

MAX_MARKS = 200

Column = ArrayLike | pl.Series | None


def rows(series: str, columns: Mapping[str, Column]) -> pl.DataFrame:
    """Makes the rows of one series. A column that is a single value is repeated on each row."""
    named = {"series": series, **columns}
    return pl.select(_as_expression(column).alias(name) for name, column in named.items())


def table(quantity: str, unit: str, parts: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Stacks the series of one panel, and says on each row what it measures."""
    stacked = pl.concat(parts, how="diagonal_relaxed")
    return stacked.select(
        pl.lit(quantity).alias("quantity"), pl.lit(unit or None, pl.String).alias("unit"), pl.all()
    )


def over_training(
    run: RunReader, x: str, quantity: str, unit: str, parts: Iterable[pl.DataFrame]
) -> pl.DataFrame:
    """Makes a `table` along `x`, with a row for each resume and for the start of a branch."""
    marks = [rows("resume", {x: np.array(progress.resumes(run, x), np.float64)})]
    if run.info.parent and run.info.starts:
        position = progress.on_axis(run, [progress.counters_at_starts(run)[0][x]], x)
        marks.append(rows("branch", {x: position, "name": run.info.parent.checkpoint}))
    return table(quantity, unit, [*parts, *marks])


def line(
    series: str, x: str, positions: ArrayLike, values: ArrayLike, buckets: int = 750
) -> pl.DataFrame:
    """Makes the rows of a line. Of a long one, it keeps each bucket's least and greatest value."""
    numbers = np.asarray(values, np.float64)
    shown = curves.thinned_indices(numbers, buckets)
    return rows(series, {x: np.asarray(positions)[shown], "value": numbers[shown]})


def smoothed(
    series: str, x: str, positions: Floats, values: Floats, window: int | None
) -> list[pl.DataFrame]:
    """Makes the rows of some values, of their trailing mean, and of those that are not finite."""
    return [
        line(series, x, positions, values),
        trailing_mean(x, positions, values, window),
        not_finite(x, positions[~np.isfinite(values)]),
    ]


def trailing_mean(x: str, positions: Floats, values: Floats, window: int | None) -> pl.DataFrame:
    """Makes the rows of the mean of the last `window` values. By default it grows with the run."""
    if window is None:
        window = curves.default_window(len(values))
    require_count("window", window)
    means = line("trailing mean", x, positions, curves.trailing_mean(values, int(window)))
    return means.with_columns(window=pl.lit(int(window), pl.Int64))


def not_finite(x: str, positions: Floats) -> pl.DataFrame:
    """Makes a row for each position of a NaN or an infinity, or for an even sample of many."""
    shown = np.linspace(0, len(positions) - 1, min(len(positions), MAX_MARKS)).round()
    return rows("not finite", {x: positions[shown.astype(int)]})


def _as_expression(column: Column) -> pl.Expr:
    if isinstance(column, list | tuple | range):
        column = pl.Series(column)  # or polars would repeat the whole list on each row
    return pl.lit(column)
