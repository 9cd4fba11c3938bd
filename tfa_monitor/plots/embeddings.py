"""An embedding in two dimensions."""

from functools import partial

import polars as pl
from matplotlib.axes import Axes

from tfa_monitor.analysis.curves import Floats
from tfa_monitor.analysis.figures.embeddings import embedding_frame
from tfa_monitor.analysis.layers.periods import Period, choose_layer, span_of
from tfa_monitor.analysis.layers.projection import Method
from tfa_monitor.analysis.metrics import Metric
from tfa_monitor.options import require_count
from tfa_monitor.plots import style
from tfa_monitor.plots.chart import Chart, plot
from tfa_monitor.plots.shared import series
from tfa_monitor.plots.shared.layer_labels import layer_label, node_labels, span_label
from tfa_monitor.store import layout
from tfa_monitor.store.read.run import RunLike, RunReader, as_run

_COLOURS = (*style.COLOURS, "#999999")
_MARKERS = "o^"
_MAX_GROUPS = len(_COLOURS) * len(_MARKERS)


def embeddings(
    run: RunLike,
    ax: Axes | None = None,
    *,
    name: str | None = None,
    method: Method = "pca",
    period: Period = "late",
    colour: str | None = None,
    seed: int = 0,
) -> Axes:
    """Plots a sample of one embedding, projected to two dimensions.

    run: a run folder, a `Run`, or one of its evaluations, such as `run.eval`.
    ax: the axes to plot on, which are returned. By default, those of a new pyplot figure.
    name: the name under which the layer was recorded. By default, the first in the alphabet.
    method: "pca" or "tsne".
    period: "early" or "late" for the first or last fifth of the run, "all", or an env step for the
        samples near it.
    colour: what colours the points: "node", a metric's name, or a column of steps.csv, episodes.csv
        or losses.csv. By default the node, or `env_steps` if there is none.
    seed: seeds the sample and the projection.
    """
    run = as_run(run)
    require_count("seed", seed, minimum=0)
    return plot(partial(embeddings_chart, run, name, method, period, colour, int(seed)), ax)


def embeddings_chart(
    run: RunReader,
    name: str | None,
    method: Method,
    period: Period,
    colour: str | None,
    seed: int = 0,
) -> Chart:
    name = choose_layer(run.tables, layout.EMBEDDINGS, name)
    frame = embedding_frame(run, name, method, period, colour, seed)
    title = layer_label(run, layout.EMBEDDINGS, name)
    if period in ("early", "late"):
        title += f", {period}"
    span = span_of(run.tables, layout.EMBEDDINGS, name, period)
    title = style.with_phase(run, f"{title}: {span_label(span)}")
    return Chart(frame, partial(_draw, title=title))


def _draw(ax: Axes, frame: pl.DataFrame, *, title: str) -> None:
    size = 10 if frame.height > 200 else 22
    if frame["name"].count():
        names = frame["name"].drop_nulls().unique().sort().head(_MAX_GROUPS).to_list()
        _draw_groups(
            ax, frame, "name", dict(zip(names, style.labels(names, 24), strict=True)), size
        )
    elif frame["quantity"][0] == "node" and frame["node"].drop_nulls().n_unique() <= _MAX_GROUPS:
        _draw_groups(ax, frame, "node", node_labels(frame), size)
    else:
        _draw_on_colour_scale(ax, frame, size)
    if frame["series"][0] == "tsne":
        ax.set(xticks=[], yticks=[], xlabel="t-SNE 1", ylabel="t-SNE 2")
    else:
        first, second = frame["variance_share_1", "variance_share_2"].row(0)
        ax.set(xlabel=f"PC 1 ({first:.0%} of variance)", ylabel=f"PC 2 ({second:.0%})")
    ax.set_title(title)


def _draw_groups(
    ax: Axes, frame: pl.DataFrame, column: str, labels: dict[int, str] | dict[str, str], size: int
) -> None:
    """Gives each value of `column` that has a label a colour of its own."""
    for index, (group, label) in enumerate(labels.items()):
        marker = _MARKERS[index // len(_COLOURS)]
        colour = _COLOURS[index % len(_COLOURS)]
        dots = _places(frame.filter(frame[column] == group))
        ax.scatter(*dots, size, colour, marker=marker, alpha=0.8, lw=0, label=label)
    is_labelled = frame[column].is_in(list(labels)).fill_null(False)
    _draw_uncoloured(ax, frame.filter(~is_labelled), size, "other")
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), markerscale=1.6, handletextpad=0)


def _draw_on_colour_scale(ax: Axes, frame: pl.DataFrame, size: int) -> None:
    metric = Metric(frame["quantity"][0], frame["unit"][0] or "")
    is_known = frame["value"].is_finite().fill_null(False)
    known = frame.filter(is_known)
    if known.height:
        values = series.plottable(known["value"])
        dots = ax.scatter(*_places(known), size, values, cmap=style.SEQUENTIAL, lw=0)
        bar = ax.figure.colorbar(dots, ax=ax)
        style.metric_axis(bar.ax.yaxis, metric)
        bar.outline.set_visible(False)
    _draw_uncoloured(ax, frame.filter(~is_known), size, f"no {style.escape(metric.name, 24)}")
    style.legend(ax)


def _draw_uncoloured(ax: Axes, rows: pl.DataFrame, size: int, label: str) -> None:
    if rows.height:
        ax.scatter(*_places(rows), size, "#CCCCCC", marker="x", lw=0.7, zorder=0.9, label=label)


def _places(rows: pl.DataFrame) -> tuple[Floats, Floats]:
    return series.points(rows, "component_1", "component_2")
