"""Several runs as groups of seeds, on a common x axis."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tfa_monitor.analysis import cached, config, curves, evaluations, intervals, progress
from tfa_monitor.analysis.curves import Floats
from tfa_monitor.store.read.run import Run

_GRID_POINTS = 200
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


def returns(run: Run, x: str) -> Curve:
    """The finite returns: each training episode's, or each evaluation's mean."""
    episodes = cached.episodes(run)
    if episodes.height:
        episodes = episodes.filter(pl.col("episode_return").is_finite()).drop_nulls(x)
    if not episodes.height:
        raise ValueError(f"{run!r} has no finished episode with a finite return to compare")
    at, values = episodes[x].to_numpy(), episodes["episode_return"].to_numpy()
    if run.tables.phase != "train":
        at, values = evaluations.means(episodes, "episode_return", x)
    return progress.on_axis(run, at, x), values


def smoothed(curve: Curve, window: int) -> Curve:
    """Of the episodes that share an x, the last one's mean stands for them."""
    at, values = curve
    last = np.append(np.diff(at) > 0, True)
    return at[last], curves.trailing_mean(values, window)[last]


def aligned(label: str, members: dict[str, Curve], seed: int) -> Group:
    start = max(at[0] for at, _ in members.values())
    end = min(at[-1] for at, _ in members.values())
    if start > end:
        short = min(members, key=lambda name: members[name][0][-1])
        late = max(members, key=lambda name: members[name][0][0])
        raise ValueError(f"{short} ends before {late} has a return, so they cannot be aligned")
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
