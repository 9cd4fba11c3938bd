"""The tables that many figures share, each read once for each run."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

import polars as pl

from tfa_monitor.analysis.frames import join_in_order
from tfa_monitor.errors import NoData
from tfa_monitor.options import UNITS
from tfa_monitor.store import layout, policy_names
from tfa_monitor.store.read import episode_info
from tfa_monitor.store.read.checkpoints import with_files
from tfa_monitor.store.read.notable import notable_episodes
from tfa_monitor.store.read.run import RunReader

T = TypeVar("T")

_EPISODE_COLUMNS = (
    *UNITS,
    "episode_id",
    "env_index",
    "policy",
    "episode_return",
    "episode_length",
    "mean_entropy",
    "mean_value",
    "mean_uniform_entropy",
)


def once_per_run(compute: Callable[[RunReader], T]) -> Callable[[RunReader], T]:
    """Caches a function's result for as long as the run that it was given lives."""
    results: WeakKeyDictionary[RunReader, T] = WeakKeyDictionary()

    @wraps(compute)
    def cached(run: RunReader) -> T:
        if run not in results:
            results[run] = compute(run)
        return results[run]

    return cached


def episode_keys(run: RunReader) -> list[str]:
    """Returns the columns that identify an episode."""
    return ["worker", "episode_id"] if run.tables.merged else ["episode_id"]


def env_keys(run: RunReader) -> list[str]:
    """Returns the columns that identify an env."""
    return ["worker", "env_index"] if run.tables.merged else ["env_index"]


@once_per_run
def episodes(run: RunReader) -> pl.DataFrame:
    """Reads the main columns of episodes.csv."""
    return run.tables.read(layout.EPISODES, _EPISODE_COLUMNS)


def require_episodes(run: RunReader) -> pl.DataFrame:
    """Returns `episodes`, or raises NoData if there are none."""
    if not episodes(run).height:
        kind = "episode" if run.tables.phase == "train" else "evaluation episode"
        raise NoData(f"no {kind} has finished")
    return episodes(run)


@once_per_run
def own_episodes(run: RunReader) -> pl.DataFrame:
    """Returns the agent's `episodes`, without those of a warm-up, a baseline or another policy."""
    return only_own(run, episodes(run))


@once_per_run
def own_finite_episodes(run: RunReader) -> pl.DataFrame:
    """Returns the `own_episodes` that have a finite return, with the columns that judge them."""
    own = own_episodes(run)
    if not own.height:
        return own
    rows = own.select("env_steps", "episode_return", "mean_entropy")
    return rows.filter(pl.col("episode_return").is_finite())


def only_own(run: RunReader, rows: pl.DataFrame) -> pl.DataFrame:
    """Keeps the rows whose `policy` is the agent's, by the rule of `store.policy_names`."""
    return rows.filter(is_own(run)) if rows.height else rows


def is_own(run: RunReader) -> pl.Expr:
    """Tests whether a row's `policy` is the agent's. The run must have an episode."""
    return pl.col("policy").fill_null(policy_names.UNKNOWN).is_in(_own_policy_names(run))


@once_per_run
def _own_policy_names(run: RunReader) -> list[str]:
    policies = episodes(run)["policy"].fill_null(policy_names.UNKNOWN)
    latest_first = policies.reverse().unique(maintain_order=True)
    players = {name: policy_names.player_of(name) for name in latest_first}
    is_training = run.tables.phase == "train"
    is_attached = any(source.manifest.has_own_policy for source in run.sources)
    counted = policy_names.own_player(players.values(), has_own_policy=is_attached and is_training)
    names = [name for name, player in players.items() if player == counted]
    if names and run.info.format_version < 3 and is_training and not run.tables.merged:
        # Those formats mark no warm-up of the user's own class, but it comes first.
        latest = {*names[0].split("+"), policy_names.UNKNOWN}
        return [name for name in names if latest.issuperset(name.split("+"))]
    return names


@once_per_run
def info_summaries(run: RunReader) -> pl.DataFrame:
    """Reads a row for each finished episode and info key, as in episode_info.csv.

    It has the `episode_keys`, `name`, `steps`, and a column for each of `quantities.STATISTICS`.
    """
    return episode_info.summaries(run.tables)


@once_per_run
def reported_info_keys(run: RunReader) -> list[str]:
    """Lists the info keys that the env gave at any step of a finished episode."""
    return _names(info_summaries(run).filter(pl.col("steps").ne_missing(0)))


def episode_quantity(run: RunReader, quantity: str) -> pl.DataFrame:
    """Returns `episodes` with one more column, `value`, which is null where `quantity` is absent.

    quantity: a column of episodes.csv, a key of the env's info for its last value, or that key as
        "sum(KEY)", "mean(KEY)", "min(KEY)" or "max(KEY)".
    """
    rows = episodes(run)
    if not rows.height:
        return rows.with_columns(pl.Series("value", [], pl.Float64))
    if quantity not in run.tables.columns(layout.EPISODES):
        return episode_info.joined(rows, info_summaries(run), quantity)
    value = pl.col(quantity).cast(pl.Float64, strict=False)
    if quantity in rows.columns:
        return rows.with_columns(value=value)
    keys = episode_keys(run)
    values = run.tables.read(layout.EPISODES, ["episode_id", quantity]).select(*keys, value=value)
    return join_in_order(rows, values, keys)


@once_per_run
def notable(run: RunReader) -> pl.DataFrame:
    """Lists the notable episodes. For an older run, that takes a read of all of episodes.csv."""
    return notable_episodes(run.sources, run.tables.phase)


@once_per_run
def losses(run: RunReader) -> pl.DataFrame:
    """Reads losses.csv."""
    return run.tables.read(layout.LOSSES)


def loss_names(run: RunReader) -> list[str]:
    """Lists the loss columns that are not empty."""
    keys = (*UNITS, "worker")
    return [column.name for column in losses(run) if column.name not in keys and column.count()]


@once_per_run
def checkpoints(run: RunReader) -> pl.DataFrame:
    """Reads checkpoints.csv, and adds `path` and `kept`: whether the files are still there."""
    return with_files(run.tables.read(layout.CHECKPOINTS), run.path)


def kept_checkpoints(run: RunReader) -> pl.DataFrame:
    """Returns the `checkpoints` that have not been pruned."""
    saved = checkpoints(run)
    return saved.filter("kept") if saved.height else saved


@once_per_run
def logged_metrics(run: RunReader) -> pl.DataFrame:
    """Reads TF-Agents' metrics and those given to `record_metrics`, without the env's info."""
    batches = run.tables.batches(layout.METRICS, (*UNITS, "episode_id", "name", "value"))
    rows = [batch.filter(pl.col("episode_id").is_null()) for batch in batches]
    if not rows:
        return pl.DataFrame(schema={"name": pl.String})
    return pl.concat(rows).sort("env_steps", "seconds", maintain_order=True)


def metric_names(run: RunReader) -> list[str]:
    """Lists the names in `logged_metrics`, in the order of their first record."""
    return _names(logged_metrics(run))


def _names(rows: pl.DataFrame) -> list[str]:
    return rows["name"].drop_nulls().unique(maintain_order=True).to_list()
