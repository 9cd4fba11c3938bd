"""Follows a quantity of the env's info over training, with one value for each episode."""

from typing import NamedTuple

import numpy as np
import polars as pl

from tfa_monitor.analysis import cached
from tfa_monitor.analysis.curves import Flags, Floats
from tfa_monitor.analysis.env_info import keys
from tfa_monitor.analysis.env_info.dominance import as_scores, best_in
from tfa_monitor.analysis.frames import finite_or_nan, join_in_order
from tfa_monitor.analysis.metrics import Metric, metric_of, worst_margin
from tfa_monitor.errors import NoData
from tfa_monitor.options import require_choice
from tfa_monitor.store import quantities
from tfa_monitor.store.read.run import RunReader


class StepStatistics(NamedTuple):
    """An info key over each episode's steps. NaN where an older run kept only the last step."""

    reports: Floats  # how many steps reported it
    mean: Floats
    min: Floats
    max: Floats


class MetricHistory(NamedTuple):
    """A quantity for each finished episode that has a finite value of it, in order."""

    metric: Metric
    statistic: str  # one of `quantities.STATISTICS`
    episodes: pl.DataFrame  # their keys
    positions: Floats  # on the x axis
    values: Floats
    over_steps: StepStatistics
    targets: Floats
    is_own: Flags  # the agent played it
    episodes_without: int  # how many other episodes have no such value
    is_sparse: bool  # some steps did not report it

    @property
    def is_flag(self) -> bool:
        """Whether it is true or false. A number that is always 0, or always 1, need not be."""
        if self.metric.unit or self.statistic in ("sum", "mean"):
            return False
        seen = np.concatenate([self.values, self.over_steps.min, self.over_steps.max])
        seen = seen[~np.isnan(seen)]
        if not np.isin(seen, (0, 1)).all():
            return False
        return bool(seen.min() < seen.max()) or quantities.is_success(self.metric.name)


class TargetsMet(NamedTuple):
    """Whether each episode that reported a targeted metric met each target."""

    positions: Floats
    by_metric: dict[str, Flags]


def metric_history(run: RunReader, quantity: str | None, x: str) -> MetricHistory:
    """Collects a quantity of the env's info, by default its first key, along `x`."""
    names = [metric.name for metric in keys.info_metrics(run)]
    if not names:
        raise NoData(keys.NO_INFO)
    if quantity is None:
        quantity = names[0]
    statistic, key = keys.parse_quantity(run, quantity)
    require_choice("name", key, names)
    metric = metric_of(run, quantity)
    finished = keys.episodes_on_axis(run, x)
    values = keys.finite_values(run, quantity, finished)
    is_known = ~np.isnan(values)
    episodes = finished.filter(is_known)
    if not episodes.height:
        raise NoData(f"no finished episode has a finite {quantity}")
    over_steps = _step_statistics(run, key, episodes)
    return MetricHistory(
        metric=metric,
        statistic=statistic,
        episodes=episodes.select(cached.episode_keys(run)),
        positions=episodes["position"].to_numpy(),
        values=values[is_known],
        over_steps=over_steps,
        targets=keys.episode_targets(run, metric, episodes),
        is_own=episodes.select(cached.is_own(run)).to_series().to_numpy(),
        episodes_without=finished.height - episodes.height,
        is_sparse=bool((over_steps.reports < finite_or_nan(episodes["episode_length"])).any()),
    )


def targets_met(run: RunReader, x: str) -> TargetsMet:
    """Compares each episode's last values with their targets."""
    targeted = [metric for metric in keys.objectives(run) if metric.target is not None]
    if not targeted:
        raise NoData("no key of the env's info has a target in Labels")
    reported = cached.info_summaries(run).filter(
        pl.col("name").is_in([metric.name for metric in targeted]), pl.col("last").is_not_null()
    )
    finished = keys.episodes_on_axis(run, x)
    episodes = join_in_order(finished, reported, cached.episode_keys(run), "semi")
    if not episodes.height:
        raise NoData("no finished episode has a metric with a target")
    by_metric = {}
    for metric in targeted:
        values = keys.finite_values(run, metric.name, episodes)
        targets = keys.episode_targets(run, metric, episodes)
        by_metric[metric.name] = metric.sign * (values - targets) >= 0
    return TargetsMet(episodes["position"].to_numpy(), by_metric)


def counts_as_feasible(run: RunReader, history: MetricHistory) -> Flags:
    """Says which episodes may be the "best feasible" of a quantity that has a direction.

    They meet its target, and that of every objective. One that beats the best of those on every
    metric counts too, as it does in the table of the best designs.
    """
    metrics = list(dict.fromkeys([*keys.objectives(run), history.metric]))
    values = [keys.finite_values(run, metric.name, history.episodes) for metric in metrics]
    targets = [keys.episode_targets(run, metric, history.episodes) for metric in metrics]
    counts = worst_margin(metrics, values, targets) >= 0
    best = best_in(as_scores(metrics, values), counts, metrics.index(history.metric))
    if best is not None:
        counts[best] = True
    return counts


def _step_statistics(run: RunReader, key: str, episodes: pl.DataFrame) -> StepStatistics:
    ids = cached.episode_keys(run)
    summaries = cached.info_summaries(run).filter(name=key).unique(ids, keep="last")
    rows = join_in_order(episodes.select(ids), summaries, ids)
    return StepStatistics(
        reports=finite_or_nan(rows["steps"]),
        mean=finite_or_nan(rows["mean"]),
        min=finite_or_nan(rows["min"]),
        max=finite_or_nan(rows["max"]),
    )
