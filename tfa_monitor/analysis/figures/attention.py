"""The frames of an attention layer: its matrix, its graph, and its distance from uniform."""

import numpy as np
import polars as pl

from tfa_monitor.analysis import progress, tidy
from tfa_monitor.analysis.layers.attention import MeanAttention, distance_from_uniform
from tfa_monitor.analysis.layers.node_names import node_name
from tfa_monitor.analysis.layers.periods import choose_layer
from tfa_monitor.store import layout
from tfa_monitor.store.read.run import RunReader


def heatmap_frame(
    run: RunReader, name: str, attention: MeanAttention, head: int | None, *, against_uniform: bool
) -> pl.DataFrame:
    """Returns a row for each node and neighbour, whose value is empty where there is no edge."""
    pairs = _pairs(run, name, attention, head)
    quantity = "above_uniform" if against_uniform else "weight"
    rows = pairs.select(
        pl.lit("heatmap").alias("series"), pl.exclude("weight", "above_uniform"), value=quantity
    )
    return tidy.table(quantity, "share", [rows])


def graph_frame(
    run: RunReader, name: str, attention: MeanAttention, head: int | None
) -> pl.DataFrame:
    """Returns a row for each node, with its attention to itself, and a row for each edge."""
    pairs = _pairs(run, name, attention, head).rename({"weight": "value"})
    is_node = pl.col("node") == pl.col("neighbour")
    by_series = {"node": pairs.filter(is_node), "edge": pairs.filter(~is_node).drop_nulls("value")}
    parts = [rows.select(pl.lit(key).alias("series"), pl.all()) for key, rows in by_series.items()]
    return tidy.table("weight", "share", parts)


def focus_frame(run: RunReader, name: str | None, x: str) -> pl.DataFrame:
    """Returns each head's mean distance from uniform attention, in bins along `x`."""
    progress.require_axis(x)
    name = choose_layer(run.tables, layout.ATTENTION, name)
    distances = distance_from_uniform(run.tables, name)
    columns: dict[str, tidy.Column] = {
        "layer": name,
        "head": distances["head"],
        x: progress.from_env_steps(run, distances["env_steps"], x),
        "value": distances["distance"],
    }
    parts = [tidy.rows("mean", columns)]
    return tidy.over_training(run, x, "distance_from_uniform", "share", parts)


def _pairs(run: RunReader, name: str, attention: MeanAttention, head: int | None) -> pl.DataFrame:
    """Makes a row for each node and each neighbour. The mean of several heads has no `head`."""
    weight, excess = attention.of_head(head)
    nodes, neighbours = np.indices(weight.shape).reshape(2, -1)
    if len(attention.weight) == 1:
        head = 0
    return pl.DataFrame({"node": nodes, "neighbour": neighbours}).select(
        layer=pl.lit(name),
        head=pl.lit(None if head is None else int(head), pl.Int64),
        env_steps=attention.span.first,
        env_steps_end=attention.span.last,
        node="node",
        node_name=node_name(run, "node"),
        neighbour="neighbour",
        neighbour_name=node_name(run, "neighbour"),
        weight=pl.Series(weight.ravel(), nan_to_null=True),
        above_uniform=pl.Series(excess.ravel(), nan_to_null=True),
    )
