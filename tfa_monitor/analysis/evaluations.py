"""Evaluation comes in bursts of episodes, between which training moves on."""

import polars as pl

from tfa_monitor.analysis.curves import Floats


def means(episodes: pl.DataFrame, column: str, x: str) -> tuple[Floats, Floats]:
    """Where each burst stands on `x`, and its mean of the finite values."""
    keys = ["env_steps", "train_steps"]
    # While one worker evaluates, the others move the run's env_steps on.
    if "worker" in episodes.columns and episodes["train_steps"].n_unique() > 1:
        keys = ["train_steps"]
    values = pl.col(column).cast(pl.Float64)
    bursts = (
        episodes.group_by(keys)
        .agg(at=pl.col(x).cast(pl.Float64).mean(), mean=values.filter(values.is_finite()).mean())
        .sort("at", *keys)
    )
    return bursts["at"].to_numpy(), bursts["mean"].to_numpy()
