"""A column of steps.csv over training, as its mean and its range in bins of env steps."""

import polars as pl

from tfa_monitor.analysis import progress, steps, tidy
from tfa_monitor.errors import NoData
from tfa_monitor.store.read.run import RunReader

_MAX_BINS = 250


def step_series(run: RunReader, column: str, x: str, why_absent: str) -> list[pl.DataFrame]:
    """Follows "reward" or "entropy", or raises NoData with `why_absent` if no value is finite."""
    progress.require_axis(x)
    bins = steps.require_steps(run).even_bins(_MAX_BINS)
    counts = bins[f"{column}_count"].cast(pl.Float64)
    if not counts.sum():
        raise NoData(why_absent)
    middles = (bins["env_steps_min"] + bins["env_steps_max"]) / 2
    columns: dict[str, tidy.Column] = {
        x: progress.from_env_steps(run, middles, x),
        "value": (bins[f"{column}_sum"] / counts).fill_nan(None),
        "low": bins[f"{column}_min"],
        "high": bins[f"{column}_max"],
        "steps": bins["steps"],
        "first_env_step": bins["env_steps_min"],
        "last_env_step": bins["env_steps_max"],
    }
    parts = [tidy.rows("bin", columns)]
    first_non_finite = steps.scan(run).first_non_finite.get(column)
    if first_non_finite is not None:
        parts.append(tidy.not_finite(x, progress.from_env_steps(run, [first_non_finite], x)))
    return parts
