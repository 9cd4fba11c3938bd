"""Who attends to whom, shown on the graph."""

from functools import partial

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import EllipseCollection, PolyCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize

from tfa_monitor.analysis.curves import Floats
from tfa_monitor.analysis.figures.attention import graph_frame
from tfa_monitor.analysis.layers.attention import mean_attention
from tfa_monitor.analysis.layers.graph_layout import place_nodes
from tfa_monitor.analysis.layers.periods import Period, choose_layer
from tfa_monitor.plots.chart import Chart, plot
from tfa_monitor.plots.shared import series
from tfa_monitor.plots.shared.layer_labels import attention_title, node_labels
from tfa_monitor.store import layout
from tfa_monitor.store.read.run import RunLike, RunReader, as_run

_MAX_ARROWS = 200
_WIDEST_POINTS = 4.5
_POINTS_PER_UNIT = 78  # of the axes, at the size that the report gives them
_BEND = 0.13  # so that the two arrows between a pair of nodes stay apart
_SHAFT_POINTS = 8
# Grey in the middle, where the heatmap's white would hide an edge.
_COLOURS = LinearSegmentedColormap.from_list("excess", ["#2166AC", "#C8C8C8", "#B2182B"])


def attention_graph(
    run: RunLike,
    ax: Axes | None = None,
    *,
    name: str | None = None,
    head: int | None = None,
    period: Period = "late",
) -> Axes:
    """Plots an attention layer as a graph, with an arrow from each neighbour to its node.

    An arrow's width is the mean weight, and its colour is the difference from uniform. A node's
    ring is its attention to itself. Of more than 200 arrows, the heaviest are shown.

    run: a run folder, a `Run`, or one of its evaluations, such as `run.eval`.
    ax: the axes to plot on, which are returned. By default, those of a new pyplot figure.
    name: the name under which the layer was recorded. By default, the first in the alphabet.
    head: which head, from 0. By default, the mean of all.
    period: "early" or "late" for the first or last fifth of the run, "all", or an env step for the
        samples near it.
    """
    return plot(partial(attention_graph_chart, as_run(run), name, head, period), ax)


def attention_graph_chart(
    run: RunReader, name: str | None, head: int | None, period: Period = "late"
) -> Chart:
    name = choose_layer(run.tables, layout.ATTENTION, name)
    attention = mean_attention(run.tables, name, period)
    frame = graph_frame(run, name, attention, head)
    is_cut = series.of(frame, "edge").height > _MAX_ARROWS
    subject = f"{_MAX_ARROWS} heaviest edges" if is_cut else "graph"
    title = attention_title(run, name, head, subject, attention)
    heaviest = float(np.nanmax(np.abs(attention.weight))) or 1
    draw = partial(_draw, title=title, heaviest=heaviest, excess_scale=attention.excess_scale)
    return Chart(frame, draw)


def _draw(
    ax: Axes, frame: pl.DataFrame, *, title: str, heaviest: float, excess_scale: float
) -> None:
    """Draws the graph. `heaviest` and `excess_scale` end the scales that all heads share."""
    colour_scale = ScalarMappable(Normalize(-excess_scale, excess_scale), _COLOURS)
    frame = frame.with_columns(
        pl.col("above_uniform").fill_null(0),
        width=0.3 + _WIDEST_POINTS * pl.col("value").fill_null(0).abs() / heaviest,
    )
    nodes = series.of(frame, "node")
    edges = series.of(frame, "edge")
    has_edge = np.zeros((nodes.height, nodes.height), bool)
    has_edge[edges["node"].to_numpy(), edges["neighbour"].to_numpy()] = True
    places = place_nodes(has_edge)
    radius_points = min(10.0, 34 / np.sqrt(nodes.height))
    radius = radius_points / _POINTS_PER_UNIT

    edges = edges.sort("width", maintain_order=True).tail(_MAX_ARROWS)
    arrows = _arrow_outlines(
        places[edges["neighbour"].to_numpy()],
        places[edges["node"].to_numpy()],
        edges["width"].to_numpy() / _POINTS_PER_UNIT,
        radius,
    )
    colours = colour_scale.to_rgba(edges["above_uniform"].to_numpy())
    ax.add_collection(PolyCollection(list(arrows), facecolors=colours, linewidths=0))
    rings = EllipseCollection(
        2 * radius,
        2 * radius,
        0,
        units="xy",
        offsets=places,
        offset_transform=ax.transData,
        facecolors="white",
        edgecolors=colour_scale.to_rgba(nodes["above_uniform"].to_numpy()),
        linewidths=nodes["width"].to_numpy(),
    )
    ax.add_collection(rings)
    for (x, y), name in zip(places, node_labels(nodes).values(), strict=True):
        ax.text(x, y, name, ha="center", va="center", size=max(5, 0.8 * radius_points))

    bar = ax.figure.colorbar(colour_scale, cax=ax.inset_axes((1.02, 0.1, 0.04, 0.8)))
    bar.set_label("weight − uniform")
    bar.outline.set_visible(False)
    ax.set(xlim=(-1.2, 1.2), ylim=(-1.2, 1.2), xticks=[], yticks=[], aspect="equal")
    ax.set_axis_off()
    ax.set_title(title)


def _arrow_outlines(starts: Floats, ends: Floats, widths: Floats, node_radius: float) -> Floats:
    """Returns [arrow, corner, 2]: bent arrows from one node's rim to another's.

    They are drawn as one collection, which is far quicker than a `FancyArrowPatch` for each.
    """
    # As complex numbers, multiplying by 1j turns a direction to the left.
    start = (starts @ [1, 1j])[:, None]
    chord = (ends @ [1, 1j])[:, None] - start
    width = widths[:, None]
    first = np.minimum(node_radius / np.abs(chord), 0.3)  # as shares of the way
    last = np.maximum(1 - 1.25 * first, 0.7)
    neck = last - np.minimum((0.045 + 1.3 * width) / np.abs(chord), 0.25)
    shares = np.hstack([first + (neck - first) * np.linspace(0, 1, _SHAFT_POINTS), last])
    curve = start + chord * shares * (1 - 2j * _BEND * (1 - shares))
    direction = chord * (1 - 2j * _BEND * (1 - 2 * shares[:, :-1]))
    left = 1j * direction / np.abs(direction)
    shaft = curve[:, :-1]
    wing = left[:, -1:] * (0.02 + 0.8 * width)
    one_side = [shaft + left * width / 2, shaft[:, -1:] + wing]
    other_side = [shaft[:, -1:] - wing, (shaft - left * width / 2)[:, ::-1]]
    outlines = np.hstack([*one_side, curve[:, -1:], *other_side])
    return np.stack([outlines.real, outlines.imag], axis=-1)
