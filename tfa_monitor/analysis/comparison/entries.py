"""One run in a comparison: its curve, and how it ended."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from tfa_monitor.analysis import cached, curves, evaluations, progress
from tfa_monitor.analysis.curves import Floats
from tfa_monitor.errors import NoData
from tfa_monitor.store import layout
from tfa_monitor.store.read.run import Run


class Curve(NamedTuple):
    """Finite values, by rising x."""

    at: Floats
    values: Floats


@dataclass(frozen=True)
class Entry:
    """`state` is as in `status`. `diverged` says that the last value was NaN or infinite."""

    name: str
    group: str
    state: str
    curve: Curve
    diverged: bool = False

    @property
    def start(self) -> float:
        return float(self.curve.at[0])

    @property
    def end(self) -> float:
        return float(self.curve.at[-1])

    @property
    def broke_down(self) -> bool:
        return self.diverged or self.state in ("failed", "dead")

    @property
    def is_under_way(self) -> bool:
        return not self.diverged and self.state in ("running", "paused")


def read_curve(run: Run, quantity: str, x: str) -> tuple[Curve, bool]:
    """The value of each of the agent's own episodes, of each record, or of each evaluation.

    The second result is `Entry.diverged`.
    """
    rows = _rows(run, quantity, x)
    rows = rows.drop_nulls([x, "value"]) if rows.height else rows
    if not rows.height or not rows["value"].is_finite().any():
        raise NoData(f"it has no finished episode or record with a finite {quantity}")
    is_finite = rows["value"].is_finite()
    rows = rows.filter(is_finite)
    if run.tables.phase == "train":
        at = rows[x].to_numpy()
        values = rows["value"].to_numpy()
    else:
        at, values = evaluations.means(rows, "value", x)
    return Curve(progress.on_axis(run, at, x), values), not is_finite[-1]


def _rows(run: Run, quantity: str, x: str) -> pl.DataFrame:
    """With the quantity as the column `value`."""
    if quantity not in run.tables.columns(layout.EPISODES):
        for table in (layout.LOSSES, layout.HEALTH):
            if quantity in run.tables.columns(table):
                rows = run.tables.read(table, [x, "env_steps", "train_steps", quantity])
                return rows.with_columns(value=pl.col(quantity).cast(pl.Float64))
        if quantity in cached.metric_names(run):
            return cached.logged_metrics(run).filter(name=quantity)
    return cached.only_own(run, cached.episode_quantity(run, quantity))


def smoothed(curve: Curve, window: int, ranked_at: float) -> Curve:
    """The trailing mean. Of the values that share an x, the last one's stands for them.

    A long curve begins with its first whole window, since a single episode would set the y axis.
    It still has a value at `ranked_at` if `curve` has one.
    """
    shown = np.flatnonzero(np.append(np.diff(curve.at) > 0, True))
    if len(curve.at) >= 2 * window:
        first_whole = int(np.searchsorted(shown, window - 1))
        last_by_then = int(np.searchsorted(curve.at[shown], ranked_at, "right")) - 1
        shown = shown[min(first_whole, max(last_by_then, 0)) :]
    return Curve(curve.at[shown], curves.trailing_mean(curve.values, window)[shown])
