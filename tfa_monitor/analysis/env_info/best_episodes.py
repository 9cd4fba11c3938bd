"""Finds the best episodes by the labelled metrics, each with the design that it ended on."""

import numpy as np
import polars as pl

from tfa_monitor.analysis import actions, cached, frames
from tfa_monitor.analysis.env_info import designs, keys
from tfa_monitor.analysis.env_info.dominance import best_in
from tfa_monitor.analysis.metrics import any_has_target
from tfa_monitor.store import layout
from tfa_monitor.store.read.run import RunReader, in_phase

_EPISODE_COLUMNS = ("episode_id", "env_steps", "episode_return", "episode_length")


def best_episodes(run: RunReader, count: int | None) -> pl.DataFrame:
    """Returns the best designs that episodes ended on, in order. None asks for all unbeaten ones.

    It is a frame of designs, with the column `best_in` that `record_holders` describes.
    """
    ranked = _ranked_episodes(run)
    return designs.unbeaten(ranked, keys.objectives(run), count or ranked.height)


def record_holders(run: RunReader) -> pl.DataFrame:
    """Returns the designs that the figures quote as "best so far" or "best feasible".

    `best_in` says in what each is the best, as in "gain; power (feasible)".
    """
    return _ranked_episodes(run).drop_nulls("best_in").sort("first_record")


@cached.once_per_run
def _ranked_episodes(run: RunReader) -> pl.DataFrame:
    objectives = keys.require_objectives(run)
    episodes = frames.with_worker(run.tables, cached.require_episodes(run))
    values = [keys.finite_values(run, objective.name, episodes) for objective in objectives]
    targets = [keys.episode_targets(run, objective, episodes) for objective in objectives]
    ids = episodes.select("worker", *_EPISODE_COLUMNS)
    rows = designs.as_designs(ids, objectives, values, targets)
    rows = rows.filter(pl.any_horizontal(pl.col(designs.VALUE_COLUMNS).is_not_null()))
    ranked = designs.best_first(run, rows).with_row_index("row")
    return frames.join_in_order(ranked, _records(run, ranked), ["row"])


def _records(run: RunReader, ranked: pl.DataFrame) -> pl.DataFrame:
    """Finds the `row` of each design that is `best_in` a metric."""
    objectives = keys.objectives(run)
    scores = designs.scores_of(ranked, objectives)
    has_targets = any_has_target(objectives)
    records = []
    for index, objective in enumerate(objectives):
        if has_targets:
            row = best_in(scores, ranked["feasible"].to_numpy(), index)
            records.append((row, f"{objective.name} (feasible)"))
        if objective.target is not None or not has_targets:
            records.append((best_in(scores, np.ones(ranked.height, bool), index), objective.name))
    rows = pl.DataFrame(records, {"row": pl.get_index_type(), "best_in": pl.String}, orient="row")
    by_design = rows.drop_nulls().with_row_index("first_record").group_by("row")
    return by_design.agg(pl.col("best_in").str.join("; "), pl.min("first_record"))


def best_designs(run: RunReader, count: int | None) -> pl.DataFrame:
    """Builds the frame of `Run.best_designs`."""
    rows = best_episodes(run, count)
    columns = [rows["worker"]] if run.tables.merged else []
    columns += rows.select(*_EPISODE_COLUMNS, "feasible", "worst_margin").get_columns()
    columns += nearest_checkpoints(run, rows).get_columns()

    info_names = [metric.name for metric in keys.info_metrics(run)]
    targets = [objective.target for objective in keys.objectives(run)]
    info_names += dict.fromkeys(target for target in targets if isinstance(target, str))
    for name in info_names:
        columns.append(pl.Series(name, keys.finite_values(run, name, rows)))

    last = last_actions(run, rows)
    for action in actions.dimensions(run):
        name = action.column if action.name in info_names else action.name
        columns.append(last[action.column].alias(name))
    columns += _final_observations(run, rows).get_columns()
    return _with_unique_names([*columns, rows["best_in"].fill_null("")])


def nearest_checkpoints(run: RunReader, rows: pl.DataFrame) -> pl.DataFrame:
    """Finds the kept `checkpoint`, and its `checkpoint_path`, nearest to each row's env steps."""
    kept = cached.kept_checkpoints(in_phase(run, "train")).rows(named=True)
    found = []
    for env_steps in rows["env_steps"]:
        distances = [abs(checkpoint["env_steps"] - env_steps) for checkpoint in kept]
        nearest = kept[distances.index(min(distances))] if kept else {}
        found.append((nearest.get("checkpoint"), nearest.get("path")))
    return pl.DataFrame(found, {"checkpoint": str, "checkpoint_path": str}, orient="row")


def last_actions(run: RunReader, rows: pl.DataFrame) -> pl.DataFrame:
    """Reads each episode's last action from steps.csv. It is null if the step was not recorded."""
    columns = [action.column for action in actions.dimensions(run)]
    last_steps = rows.select(*frames.EPISODE_KEYS, episode_step=pl.col("episode_length") - 1)
    return _look_up(run, layout.STEPS, last_steps, columns)


def _final_observations(run: RunReader, rows: pl.DataFrame) -> pl.DataFrame:
    columns = [name for name in run.tables.columns(layout.EPISODES) if name.startswith("final_")]
    return _look_up(run, layout.EPISODES, rows.select(frames.EPISODE_KEYS), columns)


def _look_up(run: RunReader, table: str, ids: pl.DataFrame, columns: list[str]) -> pl.DataFrame:
    """Reads `columns` of a table for each row of `ids`, in bounded memory."""
    if not columns:
        return pl.DataFrame()
    batches = frames.batches(run.tables, table, [*ids.columns, *columns])
    found = [frames.join_in_order(batch, ids, ids.columns, "semi") for batch in batches]
    if not found:
        nulls = pl.Series([None] * ids.height, dtype=pl.Float64)
        return pl.DataFrame(dict.fromkeys(columns, nulls))
    rows = pl.concat(found, how="diagonal_relaxed").unique(ids.columns)
    return frames.join_in_order(ids, rows, ids.columns).select(columns)


def _with_unique_names(columns: list[pl.Series]) -> pl.DataFrame:
    """Makes a frame, appending an underscore to each name that an earlier column has taken."""
    by_name: dict[str, pl.Series] = {}
    for column in columns:
        name = column.name
        while name in by_name:
            name += "_"
        by_name[name] = column
    return pl.DataFrame(by_name)
