"""The labels that the figures of embeddings and attention share."""

import polars as pl

from tfa_monitor.analysis.layers.attention import MAX_NODES, MeanAttention
from tfa_monitor.analysis.layers.periods import Span
from tfa_monitor.plots import style
from tfa_monitor.store import layout
from tfa_monitor.store.read.run import RunReader


def node_labels(frame: pl.DataFrame) -> dict[int, str]:
    """Labels each `node` of a frame, in order, with its `node_name`."""
    nodes = frame.select("node", "node_name").drop_nulls().unique().sort("node")
    return dict(zip(nodes["node"], style.labels(nodes["node_name"], 16), strict=True))


def layer_label(run: RunReader, folder: str, name: str) -> str:
    """Labels a layer of embeddings/ or attention/, so that it is not mistaken for another."""
    return style.escape(name, 24, run.tables.names(folder))


def span_label(span: Span) -> str:
    if span.first == span.last:
        return f"step {span.first:,}"
    return f"steps {span.first:,}–{span.last:,}"


def attention_title(
    run: RunReader, name: str, head: int | None, subject: str, attention: MeanAttention
) -> str:
    """Names the layer, the head and the `subject`; on a second line, the steps and the nodes."""
    layer = layer_label(run, layout.ATTENTION, name)
    if len(attention.weight) > 1:
        layer += ", mean of heads" if head is None else f", head {head}"
    scope = span_label(attention.span)
    if attention.node_count > MAX_NODES:
        scope += f", first {MAX_NODES} of {attention.node_count} nodes"
    return style.with_phase(run, f"{layer}: {subject}\n{scope}")
