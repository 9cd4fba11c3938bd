"""The frames of the reward: at each step, within an episode, and by its parts and terms."""

import numpy as np
import polars as pl

from tfa_monitor.analysis import cached, progress, steps, tidy
from tfa_monitor.analysis.bins import Bins
from tfa_monitor.analysis.curves import Floats
from tfa_monitor.analysis.env_info.reward_terms import sum_reward_terms
from tfa_monitor.analysis.figures.steps import step_series
from tfa_monitor.errors import NoData
from tfa_monitor.store import layout
from tfa_monitor.store.read.run import RunReader

_EPISODES_PER_PERIOD = 20
_BUCKETS_PER_EPISODE = 200
_PART_PREFIX = "episode_return_"


def reward_frame(run: RunReader, x: str) -> pl.DataFrame:
    """Returns the mean and the range of a step's reward, in bins."""
    parts = step_series(run, "reward", x, why_absent="no step has a finite reward")
    return tidy.over_training(run, x, "reward", "reward", parts)


def cumulative_reward_frame(run: RunReader) -> pl.DataFrame:
    """Returns the running sum of the rewards in the first and the last sampled episodes."""
    keys = cached.episode_keys(run)
    sample = steps.require_steps(run).sample
    episodes = (
        sample.select(*keys, "env_steps", "episode_step", "cumulative_reward")
        .drop_nulls(["episode_step", "cumulative_reward"])
        .sort("episode_step")
        .group_by(keys)
        .agg("episode_step", "cumulative_reward", start=pl.min("env_steps"))
        .sort("start", "episode_id")
    )
    if not episodes.height:
        raise NoData("no episode was recorded from its start")
    count = min(_EPISODES_PER_PERIOD, episodes.height // 2)
    periods = {"recorded episode": episodes}
    if count:
        periods = {"early episode": episodes.head(count), "late episode": episodes.tail(count)}
    parts = []
    for period, rows in periods.items():
        for row in rows.rows(named=True):
            sums = (row["episode_step"], row["cumulative_reward"])
            line = tidy.line(period, "episode_step", *sums, _BUCKETS_PER_EPISODE)
            parts.append(line.with_columns(pl.lit(row[key]).alias(key) for key in keys))
    return tidy.table("cumulative_reward", "reward", parts)


def part_columns(run: RunReader) -> list[str]:
    """Lists the columns of episodes.csv that hold the return of one part of the reward."""
    return [name for name in run.tables.columns(layout.EPISODES) if name.startswith(_PART_PREFIX)]


def reward_parts_frame(run: RunReader, x: str, window: int | None, max_parts: int) -> pl.DataFrame:
    """Returns the trailing mean of the return of each of the first parts of the reward."""
    progress.require_axis(x, window)
    columns = part_columns(run)[:max_parts]
    if not columns:
        raise NoData("the reward has no parts")
    cached.require_episodes(run)
    rows = run.tables.read(layout.EPISODES, [x, *columns])
    positions = progress.on_axis(run, rows[x], x)
    parts = []
    for column in columns:
        means = tidy.trailing_mean(x, positions, rows[column].to_numpy(), window)
        parts.append(means.with_columns(name=pl.lit(f"reward_{column.removeprefix(_PART_PREFIX)}")))
    return tidy.over_training(run, x, "episode_return", "reward", parts)


def reward_terms_frame(run: RunReader, x: str) -> pl.DataFrame:
    """Returns each term's sum over an episode, and the return, as means over bins of episodes."""
    progress.require_axis(x)
    terms = sum_reward_terms(run, x)
    bins = Bins(terms.positions)
    starts = bins.middles - bins.width / 2

    def binned(series: str, values: Floats, **more: tidy.Column) -> pl.DataFrame:
        span = {x: starts, f"{x}_end": starts + bins.width}
        return tidy.rows(series, {**span, "value": bins.mean(values), **more})

    episodes = bins.counts
    parts = [
        binned("term", sums, name=key, episodes_in_bin=episodes) for key, sums in terms.sums.items()
    ]
    if terms.unexplained.any():
        affected = np.rint(bins.mean(terms.unexplained != 0) * episodes).astype(int)
        counts = {"episodes_in_bin": episodes, "unexplained_episodes": affected}
        parts.append(binned("unexplained", terms.unexplained, **counts))
    parts.append(binned("return", terms.returns, episodes_in_bin=episodes))
    parts += [tidy.rows("never reported", {"name": term}) for term in terms.never_reported]
    parts.append(tidy.not_finite(x, terms.non_finite_positions))
    return tidy.over_training(run, x, "episode_return", "reward", parts)
