"""Who attends to whom, as a matrix."""

import math
from functools import partial

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from tfa_monitor.analysis.figures.attention import heatmap_frame
from tfa_monitor.analysis.layers.attention import mean_attention
from tfa_monitor.analysis.layers.periods import Period, choose_layer
from tfa_monitor.plots import style
from tfa_monitor.plots.chart import Chart, plot
from tfa_monitor.plots.shared import series
from tfa_monitor.plots.shared.layer_labels import attention_title, node_labels
from tfa_monitor.store import layout
from tfa_monitor.store.read.run import RunLike, RunReader, as_run

_MAX_LABELS = 22
_NO_EDGE_COLOUR = "#D5D5D5"


def attention_heatmap(
    run: RunLike,
    ax: Axes | None = None,
    *,
    name: str | None = None,
    head: int | None = None,
    period: Period = "late",
    against_uniform: bool = False,
) -> Axes:
    """Plots an attention layer's mean weights as a matrix. Its heads share one colour scale.

    run: a run folder, a `Run`, or one of its evaluations, such as `run.eval`.
    ax: the axes to plot on, which are returned. By default, those of a new pyplot figure.
    name: the name under which the layer was recorded. By default, the first in the alphabet.
    head: which head, from 0. By default, the mean of all.
    period: "early" or "late" for the first or last fifth of the run, "all", or an env step for the
        samples near it.
    against_uniform: subtract what each neighbour would get if all got the same. Without that, the
        picture mostly shows how many neighbours each node has.
    """
    run = as_run(run)
    panel = partial(attention_heatmap_chart, run, name, head, period)
    return plot(partial(panel, against_uniform=against_uniform), ax)


def attention_heatmap_chart(
    run: RunReader,
    name: str | None,
    head: int | None,
    period: Period = "late",
    *,
    against_uniform: bool = False,
) -> Chart:
    name = choose_layer(run.tables, layout.ATTENTION, name)
    attention = mean_attention(run.tables, name, period)
    frame = heatmap_frame(run, name, attention, head, against_uniform=against_uniform)
    if against_uniform:
        subject = "weight − uniform"
        limits = (-attention.excess_scale, attention.excess_scale)
    else:
        subject = "weight"
        limits = (min(0, float(np.nanmin(attention.weight))), float(np.nanmax(attention.weight)))
    title = attention_title(run, name, head, subject, attention)
    return Chart(frame, partial(_draw, title=title, limits=limits))


def _draw(ax: Axes, frame: pl.DataFrame, *, title: str, limits: tuple[float, float]) -> None:
    names = node_labels(frame)
    matrix = series.plottable(frame["value"]).reshape(len(names), len(names))
    is_weight = frame["quantity"][0] == "weight"
    colours = style.SEQUENTIAL if is_weight else style.DIVERGING
    image = ax.imshow(matrix, colours, interpolation="none")
    image.set_clim(*limits)
    ax.patch.set(hatch="////", edgecolor=_NO_EDGE_COLOUR)  # a flat grey would look like a value
    label = "share of the node's attention" if is_weight else "weight − uniform"
    bar = ax.figure.colorbar(image, cax=ax.inset_axes((1.04, 0, 0.045, 1)), label=label)
    bar.outline.set_visible(False)
    _label_nodes(ax, list(names.values()))
    ax.set_title(title)


def _label_nodes(ax: Axes, names: list[str]) -> None:
    stride = math.ceil(len(names) / _MAX_LABELS)
    nodes = range(0, len(names), stride)
    shown = names[::stride]
    ax.set_xticks(nodes, shown, rotation=0 if sum(map(len, shown)) <= 20 else 90, size=8)
    ax.set_yticks(nodes, shown, size=8)
    ax.tick_params(length=0)
    ax.grid(False)
    ax.spines[:].set_visible(False)
    ax.set(xlabel="Neighbour", ylabel="Node")
