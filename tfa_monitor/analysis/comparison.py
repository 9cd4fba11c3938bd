"""Several runs as groups of seeds, on a common x axis."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tfa_monitor.analysis import (
    cached,
    config,
    curves,
    evaluations,
    intervals,
    layer_tables,
    progress,
)
from tfa_monitor.analysis.curves import Floats
from tfa_monitor.analysis.episode_ends import last_values
from tfa_monitor.errors import NoData
from tfa_monitor.store import layout
from tfa_monitor.store.read.run import Run

_GRID_POINTS = 200
_STUB_SHARE = 0.25
_SEED = re.compile(r"(^|[._\- ])seed$", re.IGNORECASE)

Curve = tuple[Floats, Floats]


@dataclass(frozen=True)
class Group:
    """`mean`, `low` and `high` stand at `grid`, which spans only what all its runs reached."""

    label: str
    curves: dict[str, Curve]
    grid: Floats
    mean: Floats
    low: Floats
    high: Floats


def settings(run: Run) -> dict[str, Any]:
    return {"agent": run.info.agent} | config.flat(run.info.config)


def differences(runs: dict[str, Run]) -> dict[str, dict[str, str]]:
    """For each key whose value is not the same in all runs, each run's value."""
    known = {name: settings(run) for name, run in runs.items()}
    keys = dict.fromkeys(key for entries in known.values() for key in entries)
    table = {key: {name: _text(known[name], key) for name in runs} for key in keys}
    return {key: values for key, values in table.items() if len(set(values.values())) > 1}


def parents(runs: dict[str, Run]) -> dict[str, dict[str, str]]:
    """As `differences`, if any run is a branch."""
    found = {name: run.info.parent.name if run.info.parent else "" for name, run in runs.items()}
    return {"branched from": found} if any(found.values()) else {}


def group_labels(runs: dict[str, Run], by: str | None) -> dict[str, str]:
    """A branch is no further seed of a run that began at 0."""
    labels = _by_config(runs, by)
    return {
        name: label + ", branched" * bool(runs[name].info.parent) for name, label in labels.items()
    }


def _by_config(runs: dict[str, Run], by: str | None) -> dict[str, str]:
    """Without `by`, runs that differ only in their seed belong together."""
    if by is not None:
        known = {name: settings(run) for name, run in runs.items()}
        keys = dict.fromkeys(key for entries in known.values() for key in entries)
        if by not in keys:
            raise ValueError(
                f"by must be a key of the runs' config ({', '.join(keys)}), got {by!r}"
            )
        return {name: f"{by} = {_text(known[name], by)}" for name in runs}
    configured = {name: run for name, run in runs.items() if run.info.config}
    differing = {k: v for k, v in differences(configured).items() if not _SEED.search(k)}
    labels = {name: name for name in runs}  # nothing says what a run without a config is like
    for name in configured:
        parts = [f"{key} = {values[name]}" for key, values in differing.items()]
        labels[name] = ", ".join(parts) or "all seeds"
    return labels


def curve(run: Run, quantity: str, x: str) -> Curve:
    """The finite values: of each training episode or record, or each evaluation's mean."""
    keys = list(dict.fromkeys((x, "env_steps", "train_steps")))
    if quantity in run.tables.columns(layout.EPISODES):
        rows = run.tables.read(layout.EPISODES, [*keys, quantity])
    elif quantity in run.tables.columns(layout.LOSSES):
        rows = run.tables.read(layout.LOSSES, [*keys, quantity])
    elif quantity in run.tables.columns(layout.HEALTH):
        rows = run.tables.read(layout.HEALTH, [*keys, quantity])
    elif quantity in cached.metric_names(run):
        rows = cached.logged_metrics(run).filter(name=quantity)
        rows = rows.with_columns(pl.col("value").alias(quantity))
    else:
        rows = layer_tables.with_worker(run.tables, cached.finished_episodes(run))
        rows = rows.with_columns(pl.Series(quantity, last_values(run, quantity, rows)))
    if rows.height and rows[quantity].dtype.is_numeric():
        rows = rows.filter(rows[quantity].is_finite()).drop_nulls(x)
    if not rows.height or not rows[quantity].dtype.is_numeric():
        raise NoData(f"it has no finished episode or record with a finite {quantity}")
    at, values = rows[x].to_numpy(), rows[quantity].cast(pl.Float64).to_numpy()
    if run.tables.phase != "train":
        at, values = evaluations.means(rows, quantity, x)
    return progress.on_axis(run, at, x), values


def smoothed(curve: Curve, window: int) -> Curve:
    """Of the episodes that share an x, the last one's mean stands for them.

    A long curve begins with its first whole window: a single episode would set the y axis.
    """
    at, values = curve
    shown = np.append(np.diff(at) > 0, True)
    shown[: window - 1 if len(at) >= 2 * window else 0] = False
    return at[shown], curves.trailing_mean(values, window)[shown]


def too_short(members: dict[str, Curve]) -> list[str]:
    """Those that would cut their group's line to a stub, or to nothing."""
    ends = {name: at[-1] for name, (at, _) in members.items()}
    least = max(at[0] for at, _ in members.values())
    if len(ends) > 2:
        least = max(least, _STUB_SHARE * np.median(list(ends.values())))
    return [name for name, end in ends.items() if end < least]


def aligned(label: str, members: dict[str, Curve], seed: int) -> Group:
    start = max(at[0] for at, _ in members.values())
    end = min(at[-1] for at, _ in members.values())
    grid = np.unique(np.linspace(start, end, _GRID_POINTS))
    # Sorted, so that the order in which the runs were named does not move the interval.
    scores = np.array([np.interp(grid, *members[name]) for name in sorted(members)])
    low, high = intervals.bootstrap_interval(scores, seed)
    return Group(label, members, grid, intervals.interquartile_mean(scores), low, high)


def _text(entries: dict[str, Any], key: str) -> str:
    if key not in entries:
        return config.ABSENT
    value = entries[key]
    return config.as_text(int(value) if isinstance(value, float) and value.is_integer() else value)
