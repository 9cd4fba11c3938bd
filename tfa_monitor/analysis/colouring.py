"""Finds the value of any logged quantity at given steps."""

from collections.abc import Iterator

import polars as pl

from tfa_monitor.analysis import layer_tables
from tfa_monitor.store import layout
from tfa_monitor.store.read.tables import Tables


def quantity_at(tables: Tables, steps: pl.DataFrame, name: str) -> pl.Series:
    """One value for each row of `steps`, null where none was logged.

    Where both have a step's or an episode's key they are matched by it; otherwise the value is the
    latest that was logged by then.
    """
    if name in steps.columns:
        return steps[name]
    points = steps.select(layer_tables.STEP).with_row_index("point").sort("env_steps")
    matches = [match for rows in _rows(tables, name) for match in _matches(points, rows)]
    if not matches:
        raise ValueError(
            "colour must be 'node', a metric's name, or a column of steps.csv, episodes.csv or "
            f"losses.csv, got {name!r}"
        )
    latest = (
        pl.concat(matches, how="vertical_relaxed")
        .sort("logged_at", maintain_order=True)
        .unique("point", keep="last")
    )
    return points.join(latest, "point", "left").sort("point")["quantity"]


def _rows(tables: Tables, name: str) -> Iterator[pl.DataFrame]:
    """Batches of the table that has the quantity, with its values as `quantity`."""
    for table in (layout.STEPS, layout.EPISODES, layout.LOSSES):
        if name in tables.columns(table):
            for batch in layer_tables.batches(tables, table, [*layer_tables.STEP, name]):
                yield batch.with_columns(quantity=batch[name])
            return
    for batch in layer_tables.batches(
        tables, layout.METRICS, [*layer_tables.STEP, "name", "value"]
    ):
        if (rows := batch.filter(pl.col("name") == name)).height:
            yield rows.rename({"value": "quantity"})


def _matches(points: pl.DataFrame, rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
    rows = rows.with_columns(logged_at="env_steps")
    found = ("point", "logged_at", "quantity")
    if "episode_id" in rows.columns and rows["episode_id"].null_count() < rows.height:
        keys = [key for key in (*layer_tables.EPISODE, "episode_step") if key in rows.columns]
        keyed = points.drop_nulls("episode_id")
        yield keyed.join(rows, keys, nulls_equal=True).select(found)
        points = points.filter(pl.col("episode_id").is_null())
    yield points.join_asof(rows.sort("env_steps"), on="env_steps").select(found).drop_nulls()
