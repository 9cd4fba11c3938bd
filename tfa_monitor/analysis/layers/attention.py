"""Averages attention weights over a period, and compares them with uniform attention."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl

from tfa_monitor.analysis import frames
from tfa_monitor.analysis.curves import Flags, Floats
from tfa_monitor.analysis.layers.periods import Period, Span, span_of
from tfa_monitor.errors import NoData
from tfa_monitor.options import require_choice, require_count
from tfa_monitor.store import layout
from tfa_monitor.store.read.tables import Tables

MAX_NODES = 64
_FOCUS_BINS = 30

_EDGE_KEYS = ["head", "node", "neighbour"]
# `call` tells apart arrays that were recorded at the same moment.
_SOFTMAX_KEYS = [*frames.STEP_KEYS, "call", "head", "node"]


class MeanAttention(NamedTuple):
    """A layer's mean attention among its first MAX_NODES nodes.

    A mean is over the steps that had the node. An edge that is absent from one of them counts as 0.

    weight: [head, node, neighbour], and NaN where there never was an edge.
    excess: the weight less an equal share for each neighbour that the node had at that step.
    node_count: of the largest graph.
    """

    weight: Floats
    excess: Floats
    node_count: int
    span: Span

    @property
    def has_edge(self) -> Flags:
        """[node, neighbour]: whether any head has that edge."""
        return np.asarray(~np.isnan(self.weight).all(axis=0))

    @property
    def excess_scale(self) -> float:
        """The end of a colour scale for `excess`, on which rounding errors show no pattern."""
        return max(float(np.nanmax(np.abs(self.excess))), 0.01)

    def of_head(self, head: int | None) -> tuple[Floats, Floats]:
        """Returns one head's weight and excess; for None, their means over the heads."""
        if head is None:
            heads = np.where(self.has_edge, len(self.weight), np.nan)
            return np.nansum(self.weight, 0) / heads, np.nansum(self.excess, 0) / heads
        require_count("head", head, minimum=0)
        require_choice("head", head, range(len(self.weight)))  # type: ignore[arg-type]
        return self.weight[int(head)], self.excess[int(head)]


@lru_cache(maxsize=16)
def mean_attention(tables: Tables, name: str, period: Period) -> MeanAttention:
    """Averages the layer `name` over a period."""
    span = span_of(tables, layout.ATTENTION, name, period)
    node_count = 0
    sums = []
    for edges in _read_edges(tables, name, span):
        highest_node = edges.select(pl.max_horizontal("node", "neighbour").max()).item()
        node_count = max(node_count, highest_node + 1)
        shown = edges.filter(pl.col("node") < MAX_NODES)
        shown = shown.with_columns(visits=pl.struct(_SOFTMAX_KEYS).is_first_distinct())
        sums.append(shown.group_by(_EDGE_KEYS).agg(pl.sum("weight", "excess", "visits")))
    if not any((part["neighbour"] < MAX_NODES).any() for part in sums):
        raise NoData(f"{name!r} has no finite weights among its first {MAX_NODES} nodes")
    means = (
        pl.concat(sums)
        .group_by(_EDGE_KEYS)
        .sum()
        .with_columns(pl.col("weight", "excess") / pl.sum("visits").over("head", "node"))
        .filter(pl.col("neighbour") < MAX_NODES)
    )
    size = min(node_count, MAX_NODES)
    weight = _as_array(means, "weight", size)
    excess = _as_array(means, "excess", size)
    return MeanAttention(weight, excess, node_count, span)


@lru_cache(maxsize=16)
def distance_from_uniform(tables: Tables, name: str) -> pl.DataFrame:
    """Returns rows of `head`, `env_steps` and `distance`, in up to 30 bins for each head.

    The distance is the total variation: the share of a node's attention that would have to move to
    make it uniform. Nodes with one neighbour have no choice, and are left out.
    """
    span = span_of(tables, layout.ATTENTION, name, "all")
    bin_number = (pl.col("env_steps") - span.first) * _FOCUS_BINS // (span.last - span.first + 1)
    sums = [
        edges.group_by(_SOFTMAX_KEYS)
        .agg(pl.col("excess", "weight").abs().sum(), neighbours=pl.len())
        .filter(pl.col("neighbours") > 1, pl.col("weight") > 0)
        .with_columns(distance=pl.col("excess") / pl.col("weight") / 2, bin=bin_number)
        .group_by("head", "bin")
        .agg(pl.sum("distance", "env_steps"), count=pl.len())
        for edges in _read_edges(tables, name, span)
    ]
    if not any(part.height for part in sums):
        raise NoData(f"no node of {name!r} has finite weights for two neighbours")
    totals = pl.concat(sums).group_by("head", "bin").sum().sort("head", "bin")
    # Threads add in any order. Rounding makes the same table give the same frame each time.
    return totals.select("head", (pl.col("env_steps", "distance") / pl.col("count")).round(10))


def head_count(tables: Tables, name: str) -> int:
    """Counts the heads of the layer `name`."""
    batches = tables.batches(layout.named_table(layout.ATTENTION, name), ["head"])
    return 1 + max((batch.select(pl.max("head")).item() or 0 for batch in batches), default=0)


def _as_array(edges: pl.DataFrame, column: str, size: int) -> Floats:
    heads = edges["head"].to_numpy()
    array = np.full((heads.max() + 1, size, size), np.nan)
    array[heads, edges["node"].to_numpy(), edges["neighbour"].to_numpy()] = edges[column].to_numpy()
    return array


def _read_edges(tables: Tables, name: str, span: Span) -> Iterator[pl.DataFrame]:
    """Reads batches of the finite edges in a span, and adds their `call` and `excess`."""
    table = layout.named_table(layout.ATTENTION, name)
    keys = [*frames.STEP_KEYS, *_EDGE_KEYS]
    batches = frames.batches(tables, table, [*keys, "weight"])
    in_span = (batch.filter(pl.col("env_steps").is_between(*span)) for batch in batches)
    for batch in frames.whole_steps(in_span):
        # Numbering the repeats of an edge is slow, and most layers have none.
        has_repeats = batch.n_unique(keys) < batch.height
        edges = (
            batch.with_columns(pl.col("head").fill_null(0), pl.col("weight").cast(pl.Float64))
            .with_columns(call=pl.int_range(pl.len()).over(keys) if has_repeats else 0)
            .with_columns(excess=pl.col("weight") - pl.mean("weight").over(_SOFTMAX_KEYS))
            .filter(pl.col("excess").is_finite())
        )
        if edges.height:
            yield edges
