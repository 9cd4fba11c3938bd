"""The lines of a comparison's figure, as a tidy frame."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from tfa_monitor.analysis import tidy
from tfa_monitor.analysis.comparison.ranking import Group, Ranking
from tfa_monitor.analysis.metrics import Metric

MAX_GROUPS_IN_FULL = 7
MEAN = "group mean"
RUN = "run"
UNCOUNTED = "run that does not count"
RANKED_HERE = "ranked here"
_GRID_POINTS = 200
_BUCKETS_PER_RUN = 300


def comparison_lines(ranking: Ranking, metric: Metric, x: str, runs: Sequence[str]) -> pl.DataFrame:
    """Returns each group's mean with its interval, each run's curve, and the ranking's x.

    Of more than seven groups, the best come first, and the others have only their mean.

    runs: the names of all runs, which `run_number` counts from 1.
    """
    groups = ranking.groups
    if len(groups) > MAX_GROUPS_IN_FULL:
        groups = [*ranking.best_first, *ranking.unscored]
    numbers = {name: number for number, name in enumerate(runs, start=1)}
    schema: dict[str, type] = {"series": str, "group": str, "run": str, "run_number": int}
    schema |= {x: float, "value": float, "low": float, "high": float}
    parts = [pl.DataFrame(schema=schema)]
    for place, group in enumerate(groups):
        is_in_full = place < MAX_GROUPS_IN_FULL
        if group.curves:
            parts.append(_mean(group, ranking.position, x, has_interval=is_in_full))
        if is_in_full:
            parts += _runs(group, x, numbers)
    parts.append(tidy.rows(RANKED_HERE, {x: ranking.position}))
    return tidy.table(metric.name, metric.unit, parts).fill_nan(None)


def _mean(group: Group, position: float, x: str, *, has_interval: bool) -> pl.DataFrame:
    """Averages the runs that count, over the span that they share."""
    counted = group.curves.values()
    start = max(curve.start for curve in counted)
    end = min(curve.end for curve in counted)
    grid = np.union1d(np.linspace(start, end, _GRID_POINTS), [position])
    aligned = np.array([curve.at(grid) for curve in counted])
    value, low, high = np.array([group.mean_of(scores) for scores in aligned.T]).T
    columns: dict[str, tidy.Column] = {"group": group.label, x: grid, "value": value}
    if has_interval:
        columns |= {"low": low, "high": high}
    return tidy.rows(MEAN, columns)


def _runs(group: Group, x: str, numbers: dict[str, int]) -> list[pl.DataFrame]:
    parts = []
    for name, curve in (group.curves | group.uncounted).items():
        series = RUN if name in group.curves else UNCOUNTED
        line = tidy.line(series, x, curve.positions, curve.values, _BUCKETS_PER_RUN)
        labels = {"group": pl.lit(group.label), "run": pl.lit(name)}
        parts.append(line.with_columns(**labels, run_number=numbers[name]))
    return parts
