"""The frames of a key of the env's info over training, and of how often the targets are met."""

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from tfa_monitor.analysis import curves, tidy
from tfa_monitor.analysis.bins import Bins, binned_means
from tfa_monitor.analysis.curves import Flags, Floats
from tfa_monitor.analysis.env_info.keys import objectives
from tfa_monitor.analysis.env_info.per_episode import MetricHistory, counts_as_feasible, targets_met
from tfa_monitor.analysis.metrics import any_has_target
from tfa_monitor.errors import NoData
from tfa_monitor.store.read.run import RunReader
from tfa_monitor.wording import counted

RATE_SERIES = {"last": "true at the end", "min": "true throughout", "max": "true at some step"}
_MAX_DOTS = 2500
_RANGE_BINS = 120
_SPIKE_FACTOR = 5


def metric_frame(run: RunReader, history: MetricHistory, x: str) -> pl.DataFrame:
    """Returns a quantity's episodes, mean, best and target; or its rate, if it is a flag."""
    metric = history.metric
    if history.is_flag:
        return tidy.over_training(run, x, metric.name, "share", _rates(history, x))
    parts = [_episodes(history, x), _means("mean", x, history.positions, history.values)]
    has_target = metric.target is not None
    run_has_targets = any_has_target(objectives(run))
    if metric.direction and (has_target or not run_has_targets):
        parts += _best("best so far", history, x, np.ones(len(history.values), bool))
    if metric.direction and (has_target or run_has_targets):
        parts += _best("best feasible", history, x, counts_as_feasible(run, history))
    parts += _targets(history.targets)
    if history.statistic == "last":
        parts += _over_steps(history, x)
    return tidy.over_training(run, x, metric.name, metric.unit, parts)


def targets_met_frame(run: RunReader, x: str) -> pl.DataFrame:
    """Returns the share of episodes that end with each target met, and with all of them."""
    positions, by_metric = targets_met(run, x)
    parts = []
    if len(by_metric) > 1:
        for name, is_met in by_metric.items():
            parts.append(_means("one target", x, positions, is_met).with_columns(name=pl.lit(name)))
    all_met = _means("every target", x, positions, np.all(list(by_metric.values()), axis=0))
    parts.append(all_met.with_columns(name=pl.lit(None, pl.String)))
    return tidy.over_training(run, x, "targets_met", "share", parts)


def _means(series: str, x: str, positions: Floats, values: ArrayLike) -> pl.DataFrame:
    """Averages finite values in bins. `count` is the number of episodes in each."""
    bins = Bins(positions)
    columns = {x: bins.mean(positions), "value": bins.mean(values), "count": bins.counts}
    return tidy.rows(series, columns)


def _rates(history: MetricHistory, x: str) -> list[pl.DataFrame]:
    if not history.is_own.any():
        raise NoData(f"none of the agent's own episodes has a finite {history.metric.name}")
    positions = history.positions[history.is_own]
    values = history.values[history.is_own]
    parts = [_means(RATE_SERIES[history.statistic], x, positions, values)]
    was_ever_true = history.over_steps.max[history.is_own]
    if history.statistic == "last" and (was_ever_true > values).any():
        is_known = ~np.isnan(was_ever_true)
        parts.append(_means(RATE_SERIES["max"], x, positions[is_known], was_ever_true[is_known]))
    return parts


def _episodes(history: MetricHistory, x: str) -> pl.DataFrame:
    """Makes a row for an even sample of the episodes, and for every spike."""
    evenly = np.linspace(0, len(history.values) - 1, _MAX_DOTS).astype(int)
    shown = np.union1d(evenly, curves.thinned_indices(history.values, _RANGE_BINS))
    values = history.values[shown]
    rows = tidy.rows("episode", {x: history.positions[shown], "value": values})
    rows = rows.hstack(history.episodes[shown])
    if history.metric.target is None:
        return rows
    targets = history.targets[shown]
    is_met = history.metric.sign * (values - targets) >= 0
    return rows.with_columns(target=pl.Series(targets, nan_to_null=True), target_met=is_met)


def _best(series: str, history: MetricHistory, x: str, counts: Flags) -> list[pl.DataFrame]:
    """Makes a row for each episode that set a record, and one where the run ends."""
    scores = np.where(counts, history.metric.sign * history.values, -np.inf)
    best_before = np.maximum.accumulate(np.append(-np.inf, scores))[:-1]
    records = np.flatnonzero(scores > best_before)
    if not len(records):
        return []
    holders = np.append(records, records[-1])
    positions = history.positions[np.append(records, -1)]
    rows = tidy.rows(series, {x: positions, "value": history.values[holders]})
    return [rows.hstack(history.episodes[holders])]


def _targets(targets: Floats) -> list[pl.DataFrame]:
    if np.isnan(targets).all():
        return []
    low = np.nanmin(targets)
    high = np.nanmax(targets)
    if low == high:
        return [tidy.rows("target", {"value": low})]
    return [tidy.rows("target range", {"low": low, "high": high})]


def _over_steps(history: MetricHistory, x: str) -> list[pl.DataFrame]:
    """Makes the rows of the mean and the range over all steps.

    A design is judged by its end, so a key with a direction has only the range, and only if that
    holds a spike.
    """
    steps = history.over_steps
    is_known = ~np.isnan(steps.min + steps.max + steps.mean) & (steps.reports > 0)
    if not is_known.any():
        return []
    parts = [] if history.metric.direction else _mean_over_steps(history, x, is_known)
    positions = history.positions[is_known]
    bins = Bins(positions, _RANGE_BINS)
    low = bins.min(steps.min[is_known])
    high = bins.max(steps.max[is_known])
    has_spike = high.max() - low.min() > _SPIKE_FACTOR * np.ptp(history.values)
    if (has_spike or not history.metric.direction) and (steps.max > steps.min).any():
        columns = {x: bins.mean(positions), "low": low, "high": high}
        parts.append(tidy.rows("range over steps", columns))
    return parts


def _mean_over_steps(history: MetricHistory, x: str, is_known: Flags) -> list[pl.DataFrame]:
    steps = history.over_steps
    if history.is_sparse:
        over = "the steps that report it"
    elif is_known.all():
        over = "all steps"
    else:
        over = f"the steps of {counted(int(is_known.sum()), 'episode')}"
    overall = float(np.average(steps.mean[is_known], weights=steps.reports[is_known]))
    positions, means = binned_means(history.positions, steps.mean, steps.reports)
    return [
        tidy.rows("mean over steps", {x: positions, "value": means}),
        tidy.rows("overall mean", {"value": overall, "over": over}),
    ]
