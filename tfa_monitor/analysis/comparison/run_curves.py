"""Reads one run's curve for a comparison."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from tfa_monitor.analysis import cached, curves, evaluations, progress
from tfa_monitor.analysis.curves import Floats
from tfa_monitor.analysis.env_info.keys import info_keys, parse_quantity
from tfa_monitor.errors import NoData
from tfa_monitor.store import layout, quantities
from tfa_monitor.store.read.run import RunReader, in_phase

_SIGNIFICANT_DIGITS = 12


class Curve(NamedTuple):
    """Finite values, by rising x.

    diverged: the run's last value was NaN or infinite.
    is_rate: the values are flags or shares of them, so that a mean lies between 0 and 1.
    noun: what each value is of: "episode", "evaluation", or for a record just "value".
    """

    positions: Floats
    values: Floats
    diverged: bool = False
    is_rate: bool = False
    noun: str = "value"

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
        raise NoData(_why_missing(run, quantity))
    is_finite = rows["value"].is_finite()
    rows = rows.filter(is_finite)
    if run.tables.phase == "train":
        counts = rows[x].to_numpy()
        values = rows["value"].to_numpy()
        noun = "episode" if "episode_length" in rows.columns else "value"
    else:
        counts, values = evaluations.round_means(rows, "value", x)
        noun = "evaluation"
    is_rate = _is_rate(quantity, rows["value"].to_numpy())
    return Curve(progress.on_axis(run, counts, x), values, not is_finite[-1], is_rate, noun)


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


def _is_rate(quantity: str, values: Floats) -> bool:
    statistic, _ = quantities.parse(quantity)
    if statistic == "sum" or quantity in ("episode_return", "episode_length"):
        return False
    if quantities.is_success(quantity):
        return bool(values.min() >= 0 and values.max() <= 1)
    return bool(np.isin(values, (0, 1)).all())


def _why_missing(run: RunReader, quantity: str) -> str:
    """Says that a run lacks a quantity, and what to do if another of its phases has it."""
    missing = f"it has no finished episode or record with a finite {quantity}"
    training = in_phase(run, "train")
    if run.tables.phase == "train":
        for name, evaluation in evaluations.by_name(training).items():
            if key := _key_only_in(evaluation, run, quantity):
                option = "--eval" if name is None else f"--name {name}"
                return (
                    f"{missing} in training. Evaluation has that key: compare it with {option}, "
                    f'or record it in training with monitor.attach(…, info=["{key}"])'
                )
    elif key := _key_only_in(training, run, quantity):
        return (
            f"{missing} in evaluation. Training has that key, but evaluation has an info= of its "
            f'own: record it with monitor.evaluate(…, info=["{key}"]), or compare training'
        )
    elif quantity in cached.loss_names(training):
        return f"{missing} in evaluation. Only training has losses: compare training"
    return missing


def _key_only_in(phase: RunReader, other: RunReader, quantity: str) -> str | None:
    """Returns the quantity's key of the env's info, if `phase` recorded it and `other` did not."""
    _, key = parse_quantity(phase, quantity)
    return key if key in info_keys(phase) and key not in info_keys(other) else None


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
