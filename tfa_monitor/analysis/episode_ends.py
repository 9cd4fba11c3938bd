"""An env's info, reduced to one value for each episode."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from tfa_monitor.analysis import cached, layer_tables, progress
from tfa_monitor.analysis.curves import Floats
from tfa_monitor.analysis.objectives import Objective, labelled, worst_margin
from tfa_monitor.errors import NoData
from tfa_monitor.options import require_choice
from tfa_monitor.store import layout
from tfa_monitor.store.read.run import Run
from tfa_monitor.store.read.tables import Tables

NO_INFO = "no env info was recorded: see attach(info=…)"
NO_TRADE_OFF = "a trade-off needs two metrics that have a direction in Labels"
_BINS = 40
_LEAST_PER_BIN = 10


class EpisodeEnds(NamedTuple):
    """Arrays over the finished episodes that reported a metric, in order."""

    objective: Objective
    at: Floats  # on the x axis
    last: Floats
    mean: Floats  # over the episode's steps
    target: Floats
    feasible: NDArray[np.bool_]  # the episode ended with every target met


def info_metrics(run: Run) -> list[Objective]:
    """The recorded keys of the env's info, labelled ones first, without those that are targets."""
    labels, names = labelled(run), list(_by_name(run.tables))
    targets = {label.target for name, label in labels.items() if name in names}
    return [
        *(label for name, label in labels.items() if name in names),
        *(Objective(name) for name in names if name not in labels and name not in targets),
    ]


def objectives(run: Run) -> list[Objective]:
    """The metrics that have a direction."""
    return [metric for metric in info_metrics(run) if metric.direction]


def last_values(run: Run, name: str, episodes: pl.DataFrame, column: str = "last") -> Floats:
    """For each row's episode, the last value that it reported under `name`, or NaN."""
    table = _by_name(run.tables).get(name)
    if table is None:
        return np.full(episodes.height, np.nan)
    found = episodes.select(layer_tables.EPISODE).join(
        table, layer_tables.EPISODE, "left", nulls_equal=True, maintain_order="left"
    )
    return finite(found[column])


def finite(column: pl.Series) -> Floats:
    """NaN for whatever cannot be drawn or ranked."""
    values = column.cast(pl.Float64).to_numpy()
    return np.where(np.isfinite(values), values, np.nan)


def episode_targets(run: Run, objective: Objective, episodes: pl.DataFrame) -> Floats:
    if isinstance(objective.target, str):
        return last_values(run, objective.target, episodes)
    return np.full(episodes.height, np.nan if objective.target is None else objective.target, float)


def episode_ends(run: Run, name: str | None, x: str) -> EpisodeEnds:
    metrics = {metric.name: metric for metric in info_metrics(run)}
    if not metrics:
        raise NoData(NO_INFO)
    name = next(iter(metrics)) if name is None else name
    require_choice("name", name, list(metrics))
    episodes = _finished(run, x)
    episodes = episodes.filter(~np.isnan(last_values(run, name, episodes)))
    if not episodes.height:
        raise NoData(f"no finished episode has a finite {name}")
    goals = objectives(run) or [metrics[name]]
    values = np.column_stack([last_values(run, goal.name, episodes) for goal in goals])
    targets = np.column_stack([episode_targets(run, goal, episodes) for goal in goals])
    return EpisodeEnds(
        metrics[name],
        progress.on_axis(run, finite(episodes[x]), x),
        last_values(run, name, episodes),
        last_values(run, name, episodes, "mean"),
        episode_targets(run, metrics[name], episodes),
        worst_margin(goals, values, targets) >= 0,
    )


def targets_reached(run: Run, x: str) -> tuple[Floats, dict[str, NDArray[np.bool_]]]:
    """When each episode that reported a targeted metric ended, and whether it met each target."""
    goals = [goal for goal in objectives(run) if goal.target is not None]
    if not goals:
        raise NoData("no key of the env's info has a target in Labels")
    episodes = _finished(run, x)
    reported = pl.concat([_by_name(run.tables)[goal.name] for goal in goals])
    episodes = episodes.join(
        reported, layer_tables.EPISODE, "semi", nulls_equal=True, maintain_order="left"
    )
    if not episodes.height:
        raise NoData("no finished episode has a metric with a target")
    excess = {
        goal.name: goal.sign
        * (last_values(run, goal.name, episodes) - episode_targets(run, goal, episodes))
        for goal in goals
    }
    return progress.on_axis(run, finite(episodes[x]), x), {
        name: each >= 0 for name, each in excess.items()
    }


def binned(at: Floats, values: ArrayLike) -> tuple[Floats, Floats]:
    """The mean moment and the mean value in each of some equal stretches of training."""
    known = np.isfinite(values)
    columns = at[known], np.asarray(values, np.float64)[known]
    count = len(columns[0])
    counts, edges = np.histogram(columns[0], np.clip(count // _LEAST_PER_BIN, 3, _BINS))
    x, y = (np.histogram(columns[0], edges, weights=each)[0][counts > 0] for each in columns)
    return x / counts[counts > 0], y / counts[counts > 0]


def best_so_far(values: Floats, objective: Objective) -> Floats:
    """NaN until there is a first value."""
    best: Floats = objective.sign * np.fmax.accumulate(objective.sign * values)
    return best


def _finished(run: Run, x: str) -> pl.DataFrame:
    progress.require_axis(x)
    episodes = cached.finished_episodes(run).drop_nulls(x)
    return layer_tables.with_worker(run.tables, episodes).select(*layer_tables.EPISODE, x)


@lru_cache(maxsize=2)
def _by_name(tables: Tables) -> dict[str, pl.DataFrame]:
    """Memory grows with the episodes, as it does for episodes.csv, and not with the steps."""
    keys, value = ["name", *layer_tables.EPISODE], pl.col("value")
    parts = [
        batch.drop_nulls(["episode_id", "name"])
        .group_by(keys, maintain_order=True)
        .agg(last=value.last(), total=value.sum(), count=pl.len())
        for batch in layer_tables.batches(tables, layout.METRICS, ["episode_id", "name", "value"])
    ]
    if not parts:
        return {}
    whole = (
        pl.concat(parts)
        .group_by(keys, maintain_order=True)
        .agg(pl.col("last").last(), mean=pl.col("total").sum() / pl.col("count").sum())
    )
    groups = whole.partition_by("name", as_dict=True, include_key=False)
    return {str(name): group for (name,), group in groups.items()}
