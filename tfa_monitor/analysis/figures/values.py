"""The frames of the critic's estimates beside the discounted returns that followed."""

import numpy as np
import polars as pl

from tfa_monitor.analysis import progress, tidy
from tfa_monitor.analysis.returns import explained_variance
from tfa_monitor.analysis.values import estimates_and_returns
from tfa_monitor.store.read.run import RunReader

_MAX_DOTS = 4000
_MIN_BINS = 5
_MAX_BINS = 60
_STEPS_PER_BIN = 200


def trend_frame(run: RunReader, x: str) -> pl.DataFrame:
    """Returns the mean and the middle 80% of the estimates, and of the returns, in bins."""
    progress.require_axis(x)
    by_bin = _with_bins(estimates_and_returns(run)).group_by("bin", maintain_order=True)
    parts = []
    for series, column in (("realised return", "realised"), ("estimate", "estimate")):
        bins = by_bin.agg(
            position=pl.mean("env_steps"),
            value=pl.mean(column),
            low=pl.quantile(column, 0.1),
            high=pl.quantile(column, 0.9),
            steps=pl.len(),
        )
        positions = progress.from_env_steps(run, bins["position"], x)
        parts.append(tidy.rows(series, {x: positions, **bins.drop("bin", "position").to_dict()}))
    return tidy.over_training(run, x, "discounted_return", "reward", parts)


def fit_frame(run: RunReader) -> pl.DataFrame:
    """Returns a shuffled sample of the steps, and the explained variance of the last fifth."""
    rows = estimates_and_returns(run)
    shown = rows[np.random.default_rng(0).permutation(rows.height)[:_MAX_DOTS]]
    dots = shown.select("env_steps", "estimate", realised_return="realised")
    parts = [tidy.rows("step", dots.to_dict())]
    late = rows.tail(max(2, rows.height // 5))
    explained = explained_variance(late["estimate"].to_numpy(), late["realised"].to_numpy())
    if np.isfinite(explained):
        parts.append(tidy.rows("last fifth", {"explained_variance": explained}))
    return tidy.table("discounted_return", "reward", parts)


def _with_bins(rows: pl.DataFrame) -> pl.DataFrame:
    """Adds `bin`, and sorts by it. A bin holds whole episodes, unless there are too few.

    A value falls within each episode, so bins that cut through them would show a sawtooth.
    """
    count = int(np.clip(rows.height // _STEPS_PER_BIN, _MIN_BINS, _MAX_BINS))
    if rows["episode_start"].n_unique() < _MIN_BINS:
        order = pl.int_range(pl.len())
    else:
        order = pl.col("episode_start").rank("dense").cast(pl.Int64) - 1
    return rows.with_columns(bin=order * count // (order.max() + 1)).sort("bin")
