"""The tables that many figures share, read once for each run."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import polars as pl

from tfa_monitor.errors import NoData
from tfa_monitor.options import UNITS
from tfa_monitor.store import layout
from tfa_monitor.store.read.checkpoints import with_files
from tfa_monitor.store.read.run import Run

T = TypeVar("T")

_EPISODE_COLUMNS = (
    *UNITS,
    *("episode_id", "env_index", "policy", "episode_return", "episode_length"),
    *("mean_entropy", "mean_value"),
)


def once_per_run(compute: Callable[[Run], T]) -> Callable[[Run], T]:
    results: WeakKeyDictionary[Run, T] = WeakKeyDictionary()

    @wraps(compute)
    def cached(run: Run) -> T:
        if run not in results:
            results[run] = compute(run)
        return results[run]

    return cached


@once_per_run
def episodes(run: Run) -> pl.DataFrame:
    return run.tables.read(layout.EPISODES, _EPISODE_COLUMNS)


def finished_episodes(run: Run) -> pl.DataFrame:
    if not episodes(run).height:
        kind = "evaluation episode" if run.tables.phase != "train" else "episode"
        raise NoData(f"no {kind} has finished")
    return episodes(run)


def extreme(rows: pl.DataFrame, end: str) -> dict[str, Any] | None:
    """The row with the "best" or the "worst" finite return; of equals, the latest."""
    rows = rows.filter(pl.col("episode_return").is_finite()).reverse()
    returns = rows["episode_return"]
    place = returns.arg_max() if end == "best" else returns.arg_min()
    return None if place is None else rows.row(place, named=True)


@once_per_run
def losses(run: Run) -> pl.DataFrame:
    return run.tables.read(layout.LOSSES)


def loss_names(run: Run) -> list[str]:
    """The loss columns that hold something."""
    table = losses(run)
    return [c.name for c in table if c.name not in (*UNITS, "worker") and c.count()]


@once_per_run
def checkpoints(run: Run) -> pl.DataFrame:
    """With `kept`, which says whether its files are still there."""
    return with_files(run.tables.read(layout.CHECKPOINTS), run.path)


@once_per_run
def logged_metrics(run: Run) -> pl.DataFrame:
    """Stock metrics and those given to `record_metrics`: all but the env's info."""
    batches = run.tables.batches(layout.METRICS, (*UNITS, "episode_id", "name", "value"))
    rows = [batch.filter(pl.col("episode_id").is_null()) for batch in batches]
    if not rows:
        return pl.DataFrame(schema={"name": pl.String})
    return pl.concat(rows).sort("env_steps", "seconds", maintain_order=True)


def metric_names(run: Run) -> list[str]:
    return logged_metrics(run)["name"].drop_nulls().unique(maintain_order=True).to_list()


def episode_keys(run: Run) -> list[str]:
    return ["worker", "episode_id"] if run.tables.merged else ["episode_id"]
