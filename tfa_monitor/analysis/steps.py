"""Summarises steps.csv for the figures and findings, in one read and in bounded memory."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import polars as pl

from tfa_monitor.analysis import actions, cached, pruned_steps
from tfa_monitor.analysis.frames import stacked
from tfa_monitor.analysis.own_steps import is_own_step
from tfa_monitor.analysis.step_bins import StepBinner, merge_bins
from tfa_monitor.errors import NoData
from tfa_monitor.store import layout
from tfa_monitor.store.read.run import RunReader
from tfa_monitor.threads import one_ahead

PIECE_STEPS = 2048
_SAMPLE_ROWS = 200_000
_SAMPLE_VALUES = 4_000_000
_BATCH_ROWS = 60_000
_MIN_BINS = 8
_ALIASING_TOLERANCE = 0.002
_KEYS = ("env_steps", "episode_id", "env_index", "episode_step", "train_steps")
_NUMBERS = (
    "reward",
    "cumulative_reward",
    "discount",
    "probability",
    "entropy",
    "value",
    "value_scale",
)


@dataclass(frozen=True)
class StepSummary:
    """Exact totals by bin of env steps, and a sample of whole episodes.

    bins, choices: the `totals` and `choices` of a `StepBinner`, without `is_own`.
    bin_width: the env steps of one bin.
    sample: rows as in steps.csv, with `is_own`. An episode of over PIECE_STEPS steps is sampled in
        pieces.
    period: if all episodes are equally long, the env steps in which each env plays one. Else 1.
    """

    bins: pl.DataFrame = field(default_factory=pl.DataFrame)
    choices: dict[str, pl.DataFrame] = field(default_factory=dict)
    bin_width: int = 1
    sample: pl.DataFrame = field(default_factory=pl.DataFrame)
    period: int = 1

    def merge_factor(self, max_bins: int) -> int:
        """Returns how many bins to merge into one, so that at most `max_bins` are left.

        Where it can, each merged bin holds whole periods. Otherwise the bins would alias against
        the episodes, and show a pattern that the data lacks.
        """
        count = self.bins.select(pl.max("bin") - pl.min("bin") + 2).item()
        smallest: int = math.ceil(count / max_bins)
        for factor in range(smallest, count // _MIN_BINS + 1):
            periods = factor * self.bin_width / self.period
            if abs(periods - round(periods)) <= _ALIASING_TOLERANCE * periods:
                return factor
        return smallest

    def coarse_bins(self, max_bins: int) -> pl.DataFrame:
        """Merges `bins` into at most `max_bins`."""
        return merge_bins(self.bins, self.merge_factor(max_bins))

    def even_bins(self, max_bins: int) -> pl.DataFrame:
        """Returns `coarse_bins`, with a short last bin merged away: its mean would be a spike."""
        bins = self.coarse_bins(max_bins)
        if bins.height > 1 and 2 * bins["steps"][-1] < bins["steps"][-2]:
            last_but_one = bins["bin"][-2]
            return merge_bins(bins.with_columns(pl.col("bin").clip(upper_bound=last_but_one)), 1)
        return bins


class StepScan(NamedTuple):
    """All that one read of steps.csv gives.

    In a pruned run, the first three count only the steps after the pruned part.

    all_steps: the summary of every recorded step.
    own_steps: that of the agent's own steps, without a warm-up's.
    envs: each env's count of `steps`, its `first_env_steps`, and the keys of its last step.
    recorded_episodes: the keys of the episodes whose first step is recorded.
    first_non_finite: by column, the first `env_steps` at which it is NaN or infinite.
    """

    all_steps: StepSummary
    own_steps: StepSummary
    envs: pl.DataFrame
    recorded_episodes: pl.DataFrame
    first_non_finite: dict[str, int]


@cached.once_per_run
def scan(run: RunReader) -> StepScan:
    """Reads steps.csv once. Every frame is empty if no step is recorded."""
    keys = cached.episode_keys(run)
    binner = StepBinner(actions.dimensions(run))
    sampler = _EpisodeSampler(keys)
    envs = pl.DataFrame()
    recorded = pl.DataFrame()
    first_non_finite: dict[str, int] = {}
    for batch in one_ahead(_large_batches(run)):
        recorded = stacked(recorded, batch.select(pl.col(keys).filter(episode_step=0)))
        _update_first_non_finite(first_non_finite, batch)
        batch = pruned_steps.counted(run, batch)
        if not batch.height:
            continue
        batch = batch.with_columns(is_own=is_own_step(run, batch))
        binner.add(batch.filter("is_own"), is_own=True)
        binner.add(batch.filter(~pl.col("is_own")), is_own=False)
        sampler.add(batch)
        envs = _update_envs(envs, batch, cached.env_keys(run))

    period = _period(run, envs.height)
    all_steps = _summary(binner, sampler.rows, period, pl.lit(True))
    own_steps = _summary(binner, sampler.rows, period, pl.col("is_own"))
    return StepScan(all_steps, own_steps, envs, recorded, first_non_finite)


def scan_from_start(run: RunReader) -> StepScan:
    """Returns `scan` for a claim about all of training. It is empty if steps were pruned."""
    if pruned_steps.until(run) is None:
        return scan(run)
    return StepScan(StepSummary(), StepSummary(), pl.DataFrame(), pl.DataFrame(), {})


def require_steps(run: RunReader) -> StepSummary:
    """Returns the summary of all steps, or raises NoData if none is recorded."""
    summary = scan(run).all_steps
    if not summary.bins.height:
        raise NoData(pruned_steps.short_note(run) or f"no step is recorded in {layout.STEPS}")
    return summary


def columns(run: RunReader) -> list[str]:
    """Lists the columns of steps.csv that the figures use."""
    return [*_KEYS, *_NUMBERS, *(action.column for action in actions.dimensions(run))]


def extreme_episode(episodes: pl.DataFrame, which: Literal["best", "worst"]) -> pl.DataFrame:
    """Returns the row with the best or the worst finite return, if any; of equals, the latest."""
    latest_first = episodes.filter(pl.col("episode_return").is_finite()).reverse()
    returns = latest_first["episode_return"]
    index = returns.arg_max() if which == "best" else returns.arg_min()
    return latest_first.slice(index or 0, 1)


class _EpisodeSampler:
    """Keeps a bounded sample of whole episodes, by halving it whenever it grows too large."""

    def __init__(self, episode_keys: list[str]) -> None:
        self.rows = pl.DataFrame()
        self._keep_one_in = 1
        # A hash, because every n-th id would alias against the episodes that steps.csv keeps.
        self._hash = pl.struct(*episode_keys, pl.col("episode_step") // PIECE_STEPS).hash()

    def add(self, batch: pl.DataFrame) -> None:
        self.rows = stacked(self.rows, self._thinned(batch.with_columns(hash=self._hash)))
        while self.rows.height > min(_SAMPLE_ROWS, _SAMPLE_VALUES // self.rows.width):
            self._keep_one_in *= 2
            self.rows = self._thinned(self.rows)

    def _thinned(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows.filter(pl.col("hash") % self._keep_one_in == 0)


def _summary(binner: StepBinner, sample: pl.DataFrame, period: int, which: pl.Expr) -> StepSummary:
    """Summarises the steps whose `is_own` passes the filter `which`."""
    if not binner.totals.height:
        return StepSummary()
    bins = merge_bins(binner.totals.filter(which).drop("is_own"), 1)
    choices = {
        column: merge_bins(counts.filter(which).drop("is_own"), 1, "choice")
        for column, counts in binner.choices.items()
    }
    return StepSummary(bins, choices, binner.bin_width, sample.filter(which), period)


def _period(run: RunReader, env_count: int) -> int:
    episodes = cached.episodes(run)
    if not episodes.height or episodes["episode_length"].n_unique() > 1:
        return 1
    return int(episodes["episode_length"][0]) * max(env_count, 1)


def _large_batches(run: RunReader) -> Iterator[pl.DataFrame]:
    """Joins small batches, as many workers give, because each batch has a fixed cost."""
    pending: list[pl.DataFrame] = []
    for batch in run.tables.batches(layout.STEPS, columns(run)):
        pending.append(batch)
        if sum(map(len, pending)) >= _BATCH_ROWS:
            yield pl.concat(pending, how="diagonal_relaxed", rechunk=True)
            pending = []
    if sum(map(len, pending)):
        yield pl.concat(pending, how="diagonal_relaxed", rechunk=True)


def _update_envs(envs: pl.DataFrame, batch: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    aggregates = [
        pl.sum("steps"),
        pl.min("first_env_steps"),
        pl.col("env_steps", "episode_step", "episode_id").get(pl.col("env_steps").arg_max()),
    ]
    rows = batch.with_columns(steps=pl.lit(1, pl.Int64), first_env_steps="env_steps")
    return stacked(envs, rows.group_by(keys).agg(aggregates)).group_by(keys).agg(aggregates)


def _update_first_non_finite(first_seen: dict[str, int], batch: pl.DataFrame) -> None:
    for column in batch:
        if column.dtype.is_float() and not column.is_finite().all():
            first = int(batch["env_steps"].filter(~column.is_finite()).to_numpy().min())
            first_seen[column.name] = min(first, first_seen.get(column.name, first))
