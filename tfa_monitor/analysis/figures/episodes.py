"""The frames of a column of episodes.csv over training."""

import numpy as np
import polars as pl

from tfa_monitor.analysis import cached, evaluations, progress, tidy
from tfa_monitor.errors import NoData
from tfa_monitor.store.policy_names import is_own
from tfa_monitor.store.read.run import RunReader


def return_frame(run: RunReader, x: str, window: int | None) -> pl.DataFrame:
    """Returns each episode's undiscounted return, and their means."""
    parts = episode_series(run, "episode_return", x, window)
    return tidy.over_training(run, x, "episode_return", "reward", parts)


def length_frame(run: RunReader, x: str, window: int | None) -> pl.DataFrame:
    """Returns each episode's number of steps, and their means."""
    parts = episode_series(run, "episode_length", x, window)
    return tidy.over_training(run, x, "episode_length", "steps", parts)


def episode_series(run: RunReader, column: str, x: str, window: int | None) -> list[pl.DataFrame]:
    """Follows a column: with a trailing mean for training, and each round's for evaluation."""
    progress.require_axis(x)
    is_training = run.tables.phase == "train"
    rows = cached.require_episodes(run).drop_nulls([x, column])
    if not is_training:
        rows = cached.only_own(run, rows)  # an older run's may hold a baseline's episodes too
    if not rows.height:
        raise NoData(f"no episode has a {column}")
    positions = progress.on_axis(run, rows[x], x)
    rows = rows.with_columns(pl.Series(x, positions))
    values = rows[column].cast(pl.Float64).to_numpy()
    if is_training:
        return [*tidy.smoothed("episode", x, positions, values, window), *_warm_ups(run, rows, x)]
    return [
        tidy.line("episode", x, positions, values),
        tidy.line("evaluation mean", x, *evaluations.round_means(rows, column, x)),
        tidy.not_finite(x, positions[~np.isfinite(values)]),
    ]


def _warm_ups(run: RunReader, rows: pl.DataFrame, x: str) -> list[pl.DataFrame]:
    """Finds each turn of the first policy, unless the agent acts with it. A resume may add one."""
    first_policy = rows["policy"][0]
    if first_policy == cached.own_episodes(run)["policy"].last():
        return []
    previous_end = pl.col(x).shift(fill_value=float(progress.on_axis(run, 0, x)))
    turns = (
        rows.select("policy", start=previous_end, end=x, turn=pl.col("policy").rle_id())
        .filter(pl.col("policy").eq_missing(first_policy))
        .group_by("turn", maintain_order=True)
        .agg(pl.first("policy", "start"), pl.last("end"))
    )
    # Two of the agent's own policies may take turns, which is no warm-up.
    turns = turns.head(1 if is_own(first_policy) else tidy.MAX_MARKS)
    columns = {x: turns["start"], f"{x}_end": turns["end"], "name": turns["policy"]}
    return [tidy.rows("warm-up", columns)]
