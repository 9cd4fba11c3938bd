"""Reads one run's curve for a comparison."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from tfa_monitor.analysis import cached, curves, evaluations, progress
from tfa_monitor.analysis.curves import Floats
from tfa_monitor.errors import NoData
from tfa_monitor.store import layout
from tfa_monitor.store.read.run import RunReader

_SIGNIFICANT_DIGITS = 12


class Curve(NamedTuple):
    """Finite values, by rising x. `diverged` says that the run's last value was NaN or infinite."""

    positions: Floats
    values: Floats
    diverged: bool = False

    @property
    def start(self) -> float:
        return float(self.positions[0])

    @property
    def end(self) -> float:
        return float(self.positions[-1])

    def at(self, positions: ArrayLike) -> list[float]:
        """Interpolates the curve at each of `positions`."""
        values = np.interp(np.asarray(positions, float), self.positions, self.values)
        return [rounded(value) for value in values]


@dataclass(frozen=True)
class ComparedRun:
    """A run that has both a group and a curve. `state` is as in `status`."""

    name: str
    group: str
    state: str
    curve: Curve

    @property
    def broke_down(self) -> bool:
        return self.curve.diverged or self.state in ("failed", "dead")

    @property
    def is_under_way(self) -> bool:
        return not self.curve.diverged and self.state in ("running", "paused", "exported")

    def has_value_at(self, position: float) -> bool:
        return self.curve.start <= position <= self.curve.end


def rounded(score: float) -> float:
    """Drops the last digits, so that the rounding in a sum cannot break a tie."""
    return float(f"{score:.{_SIGNIFICANT_DIGITS}g}")


def read_curve(run: RunReader, quantity: str, x: str) -> Curve:
    """Reads the value of each of the agent's own episodes, each record, or each evaluation."""
    rows = _read_values(run, quantity, x)
    if rows.height:
        rows = rows.drop_nulls([x, "value"])
    if not rows.height or not rows["value"].is_finite().any():
        raise NoData(f"it has no finished episode or record with a finite {quantity}")
    is_finite = rows["value"].is_finite()
    rows = rows.filter(is_finite)
    if run.tables.phase == "train":
        counts = rows[x].to_numpy()
        values = rows["value"].to_numpy()
    else:
        counts, values = evaluations.round_means(rows, "value", x)
    return Curve(progress.on_axis(run, counts, x), values, diverged=not is_finite[-1])


def smoothed(curve: Curve, window: int, ranked_at: float) -> Curve:
    """Returns the curve's trailing mean. Of the values that share an x, the last stands for all.

    A long curve begins with its first whole window, since a single episode would set the y axis.
    It still has a value at `ranked_at` if `curve` has one.
    """
    shown = np.flatnonzero(np.append(np.diff(curve.positions) > 0, True))
    if len(curve.positions) >= 2 * window:
        first_whole_window = int(np.searchsorted(shown, window - 1))
        last_before_ranking = int(np.searchsorted(curve.positions[shown], ranked_at, "right")) - 1
        shown = shown[min(first_whole_window, max(last_before_ranking, 0)) :]
    return Curve(curve.positions[shown], curves.trailing_mean(curve.values, window)[shown])


def _read_values(run: RunReader, quantity: str, x: str) -> pl.DataFrame:
    """Reads the table that has the quantity, which becomes the column `value`."""
    if quantity not in run.tables.columns(layout.EPISODES):
        for table in (layout.LOSSES, layout.HEALTH):
            if quantity in run.tables.columns(table):
                rows = run.tables.read(table, [x, "env_steps", "train_steps", quantity])
                return rows.with_columns(value=pl.col(quantity).cast(pl.Float64))
        if quantity in cached.metric_names(run):
            return cached.logged_metrics(run).filter(name=quantity)
    return cached.only_own(run, cached.episode_quantity(run, quantity))
