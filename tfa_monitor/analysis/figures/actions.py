"""The frames of which actions were taken, in all and over training."""

import numpy as np
import polars as pl

from tfa_monitor.analysis import progress, steps, tidy
from tfa_monitor.analysis.action_counts import ActionCounts, count_actions
from tfa_monitor.analysis.actions import Dimension
from tfa_monitor.analysis.curves import Floats
from tfa_monitor.store.read.run import RunReader


def distribution_frame(run: RunReader, action: Dimension) -> pl.DataFrame:
    """Returns each action's share of the steps in the whole run, its first fifth and its last."""
    summary = steps.require_steps(run)
    histogram = count_actions(summary, action, max_bins=100)
    bin_count = len(histogram.counts)
    fifth = max(1, round(bin_count / 5))
    periods = {
        "whole run": (0, bin_count),
        "first fifth": (0, fifth),
        "last fifth": (bin_count - fifth, bin_count),
    }
    parts = []
    for period, (start, end) in periods.items():
        counts = histogram.counts[start:end].sum(axis=0)
        columns: dict[str, tidy.Column] = {
            **_action_columns(action, histogram).to_dict(),
            "value": counts / counts.sum(),
            "first_env_step": int(histogram.env_step_edges[start]) + 1,
            "last_env_step": int(histogram.env_step_edges[end]),
        }
        parts.append(tidy.rows(period, columns))
    if not action.discrete and len(action.bounds) == 2:
        at_bounds = summary.bins[f"{action.column}_low"] + summary.bins[f"{action.column}_high"]
        share = int(at_bounds.sum()) / int(summary.bins["steps"].sum())
        parts.append(tidy.rows("at or beyond a bound", {"value": share}))
    return tidy.table(action.name, "share", [*parts, *_bounds(action)])


def trend_frame(run: RunReader, action: Dimension, x: str) -> pl.DataFrame:
    """Returns each action's share of the steps in each bin, sorted by bin and then by action."""
    histogram = count_actions(steps.require_steps(run), action, max_bins=60)
    shares = histogram.counts / histogram.counts.sum(axis=1, keepdims=True)
    edges = progress.from_env_steps(run, histogram.env_step_edges, x)
    bin_index, action_index = np.indices(shares.shape).reshape(2, -1)
    columns: dict[str, tidy.Column] = {
        x: edges[bin_index],
        f"{x}_end": edges[bin_index + 1],
        **_action_columns(action, histogram)[action_index].to_dict(),
        "value": shares.ravel(),
    }
    parts = [tidy.rows("bin", columns), *_bounds(action)]
    return tidy.over_training(run, x, action.name, "share", parts)


def action_edges(rows: pl.DataFrame) -> Floats:
    """Returns the edges between the actions of one period or bin. A choice is one wide."""
    starts = rows["action"].cast(pl.Float64).to_numpy()
    if "action_end" in rows.columns:
        return np.append(starts, rows["action_end"][-1])
    return np.append(starts - 0.5, starts[-1] + 0.5)


def _action_columns(action: Dimension, histogram: ActionCounts) -> pl.DataFrame:
    """Returns a row for each choice of a discrete action, or each range of a continuous one."""
    if action.choices:
        names = [action.choice_name(choice) for choice in action.choices]
        return pl.DataFrame({"action": action.choices, "name": names})
    edges = histogram.action_edges
    return pl.DataFrame({"action": edges[:-1], "action_end": edges[1:]})


def _bounds(action: Dimension) -> list[pl.DataFrame]:
    bounds = [] if action.discrete else action.bounds
    return [tidy.rows("bound", {"action": float(bound)}) for bound in bounds]
