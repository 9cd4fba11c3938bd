"""The tables that many figures share, read once for each run."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import polars as pl

from tfa_monitor.errors import NoData
from tfa_monitor.options import UNITS
from tfa_monitor.store import layout, policy_names, quantities
from tfa_monitor.store.read import episode_info
from tfa_monitor.store.read.checkpoints import with_files
from tfa_monitor.store.read.run import Run

T = TypeVar("T")

_EPISODE_COLUMNS = (
    *UNITS,
    *("episode_id", "env_index", "policy", "episode_return", "episode_length"),
    *("mean_entropy", "mean_value", "mean_uniform_entropy"),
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


@once_per_run
def own_episodes(run: Run) -> pl.DataFrame:
    """`episodes` without those of a warm-up, a baseline or any other policy but the agent's."""
    return only_own(run, episodes(run))


def only_own(run: Run, rows: pl.DataFrame) -> pl.DataFrame:
    """Filters rows that have the column `policy`, by the rule of `store.policy_names`."""
    if not rows.height:
        return rows
    return rows.filter(pl.col("policy").fill_null(policy_names.UNKNOWN).is_in(_own_names(run)))


@once_per_run
def _own_names(run: Run) -> list[str]:
    policies = episodes(run)["policy"].fill_null(policy_names.UNKNOWN)
    latest_first = policies.reverse().unique(maintain_order=True)
    players = {name: policy_names.player_of(name) for name in latest_first}
    is_attached = any(source.manifest.has_own_policy for source in run.sources)
    has_own_policy = is_attached and run.tables.phase == "train"
    counted = policy_names.counted(players.values(), has_own_policy=has_own_policy)
    own = [name for name, player in players.items() if player == counted]
    is_old = run.info.format_version < 3
    if own and is_old and run.tables.phase == "train" and not run.tables.merged:
        # Those formats mark no warm-up of the user's own class, but it comes first.
        latest = {*own[0].split("+"), policy_names.UNKNOWN}
        return [name for name in own if latest.issuperset(name.split("+"))]
    return own


@once_per_run
def info_summaries(run: Run) -> pl.DataFrame:
    """A row for each finished episode and info key, as in episode_info.csv.

    It has the `episode_keys`, `name`, `steps`, and a column for each of `quantities.STATISTICS`.
    """
    return episode_info.summaries(run.tables)


def info_keys(run: Run) -> list[str]:
    """Not the bare name of a dict or an array, which has rows only where an episode lacked it."""
    names = info_summaries(run)["name"].drop_nulls().unique(maintain_order=True).to_list()
    reported = reported_info_keys(run)
    return [
        name
        for name in names
        if name in reported or not any(part.startswith(f"{name}_") for part in reported)
    ]


@once_per_run
def reported_info_keys(run: Run) -> list[str]:
    """Those that the env gave at any step."""
    rows = info_summaries(run).filter(pl.col("steps").ne_missing(0))
    return rows["name"].drop_nulls().unique(maintain_order=True).to_list()


def is_episode_quantity(run: Run, quantity: str) -> bool:
    """Whether it is a column of episodes.csv, or a statistic of a recorded key of the info."""
    _, key = quantities.parse(quantity)
    return quantity in run.tables.columns(layout.EPISODES) or key in info_keys(run)


def episode_quantity(run: Run, quantity: str) -> pl.DataFrame:
    """`episodes` with one more column, `value`, which is null where an episode lacks `quantity`.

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
    return rows.join(values, keys, "left", nulls_equal=True, maintain_order="left")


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
