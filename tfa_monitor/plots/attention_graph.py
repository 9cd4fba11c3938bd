"""Who attends to whom, drawn on the graph."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.patches import FancyArrowPatch

from tfa_monitor.analysis import layer_tables
from tfa_monitor.analysis.attention import mean_attention
from tfa_monitor.analysis.graph_layout import place_nodes
from tfa_monitor.plots import style
from tfa_monitor.plots.layer_labels import attention_title, node_names
from tfa_monitor.store import layout
from tfa_monitor.store.read.run import RunLike, as_run

_MAX_ARROWS = 200
_WIDEST_POINTS = 4.5
_SMALLEST_SCALE = 0.01
# Grey in the middle, where the heatmap's white would hide an edge.
_COLOURS = LinearSegmentedColormap.from_list("excess", ["#2166AC", "#C8C8C8", "#B2182B"])


def attention_graph(
    run: RunLike,
    ax: Axes | None = None,
    *,
    name: str | None = None,
    head: int | None = None,
    period: layer_tables.Period = "late",
) -> Axes:
    """The graph, with an arrow from each neighbour to the node that attends to it.

    Width is the mean weight, and colour its difference from uniform. A node's ring is its attention
    to itself. Of more than 200 arrows, the heaviest are drawn.
    """
    with style.panel(ax) as ax:
        run = as_run(run)
        name = layer_tables.choose_layer(run.tables, layout.ATTENTION, name)
        attention = mean_attention(run.tables, name, period)
        weight, excess = attention.of_head(head)
        places = place_nodes(attention.joined)
        top = max(np.nanmax(np.abs(attention.excess)), _SMALLEST_SCALE)
        shades = ScalarMappable(Normalize(-top, top), _COLOURS)
        colours = shades.to_rgba(np.nan_to_num(excess))
        heaviest = np.nanmax(np.abs(attention.weight)) or 1
        widths = 0.3 + _WIDEST_POINTS * np.abs(np.nan_to_num(weight)) / heaviest
        radius = min(10.0, 34 / np.sqrt(len(places)))

        edges = np.argwhere(~np.isnan(weight) & ~np.eye(len(places), dtype=bool))
        edges = edges[np.argsort(widths[tuple(edges.T)], kind="stable")]
        for node, neighbour in edges[-_MAX_ARROWS:]:
            arrow = FancyArrowPatch(
                tuple(places[neighbour]),
                tuple(places[node]),
                arrowstyle="-|>",
                connectionstyle="arc3,rad=0.13",
                mutation_scale=7,
                shrinkA=radius,
                shrinkB=radius + 2,
                linewidth=widths[node, neighbour],
                color=colours[node, neighbour],
                joinstyle="miter",
            )
            ax.add_artist(arrow)
        own = np.diag_indices(len(places))
        x, y = places.T
        ax.scatter(
            x, y, (2 * radius) ** 2, "white", edgecolors=[*colours[own]], lw=widths[own], zorder=3
        )
        for place, label in zip(places, node_names(run, len(places)), strict=True):
            ax.annotate(label, tuple(place), ha="center", va="center", size=max(5, 0.8 * radius))

        bar = ax.figure.colorbar(shades, cax=ax.inset_axes((1.02, 0.1, 0.04, 0.8)))
        bar.set_label("weight − uniform")
        bar.outline.set_visible(False)
        ax.set(xlim=(-1.2, 1.2), ylim=(-1.2, 1.2), aspect="equal")
        ax.set_axis_off()
        what = "graph" if len(edges) <= _MAX_ARROWS else f"{_MAX_ARROWS} heaviest edges"
        ax.set_title(style.titled(run, attention_title(name, head, what, attention)))
    return ax
