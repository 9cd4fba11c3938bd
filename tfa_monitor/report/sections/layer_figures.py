"""Chooses the figures of the recorded embeddings and attention layers."""

from collections.abc import Callable, Iterator
from functools import partial

from tfa_monitor.analysis import evaluations
from tfa_monitor.analysis.layers.attention import head_count
from tfa_monitor.analysis.layers.periods import Period
from tfa_monitor.analysis.layers.projection import Method, has_key
from tfa_monitor.plots.attention_focus import attention_focus_chart
from tfa_monitor.plots.attention_graph import attention_graph_chart
from tfa_monitor.plots.attention_heatmap import attention_heatmap_chart
from tfa_monitor.plots.embeddings import embeddings_chart
from tfa_monitor.plots.style import with_phase
from tfa_monitor.report.page import Panel, ReportFigure, Section
from tfa_monitor.report.sections.captions import limit_note
from tfa_monitor.store import layout
from tfa_monitor.store.read.run import RunReader

_MAX_LAYERS = 6
_MAX_HEADS = 4
_METHODS: tuple[Method, ...] = ("pca", "tsne")
_PERIODS: tuple[Period, ...] = ("early", "late")

_figure = partial(ReportFigure, section=Section.LAYERS)


def layer_figures(run: RunReader, x: str) -> Iterator[ReportFigure]:
    """Yields each layer's figures for training, or for an evaluation if only that recorded it."""
    yield from _for_each_layer(run, layout.EMBEDDINGS, _embedding_figures)
    yield from _for_each_layer(run, layout.ATTENTION, partial(_attention_figures, x=x))


def _for_each_layer(
    run: RunReader, folder: str, figures_of: Callable[[RunReader, str], Iterator[ReportFigure]]
) -> Iterator[ReportFigure]:
    phase_by_name: dict[str, RunReader] = {}
    for phase in (run, *evaluations.by_name(run).values()):
        for name in phase.tables.names(folder):
            phase_by_name.setdefault(name, phase)
    names = list(phase_by_name)
    if not names:
        reason = f"no layer was recorded: see attach({folder}=…)"
        yield _figure(folder, folder.capitalize(), left_out_because=reason)
    for name in names[:_MAX_LAYERS]:
        yield from figures_of(phase_by_name[name], name)
    if len(names) > _MAX_LAYERS:
        reason = f"the page holds {_MAX_LAYERS} layers; tfa_monitor.plots can plot the others"
        title = f"{folder.capitalize()}: {', '.join(names[_MAX_LAYERS:])}"
        yield _figure(folder, title, left_out_because=reason)


def _embedding_figures(run: RunReader, name: str) -> Iterator[ReportFigure]:
    colour = _embedding_colour(run, name)
    yield _figure(
        f"embeddings-{name}",
        with_phase(run, f"Embeddings: {name}"),
        "The first and the last fifth of the run, by PCA and by t-SNE. Each panel has a "
        "fit of its own, so compare shapes and not positions.",
        [
            partial(embeddings_chart, run, name, method, period, colour)
            for method in _METHODS
            for period in _PERIODS
        ],
        panel_inches=(5.0, 3.5),
        in_pairs=True,
    )


def _embedding_colour(run: RunReader, name: str) -> str:
    """Chooses the most telling quantity that the embedding's points can be matched to."""
    if has_key(run.tables, name, "node"):
        return "node"
    if not has_key(run.tables, name, "episode_id"):
        return "env_steps"
    has_values = run.info.value_kind and run.info.sampling.steps_every_episodes
    return "value" if has_values else "episode_step"


def _attention_figures(run: RunReader, name: str, x: str) -> Iterator[ReportFigure]:
    heads = head_count(run.tables, name)
    panels: list[Panel] = []
    for head in range(min(heads, _MAX_HEADS)):
        heatmap = partial(attention_heatmap_chart, run, name, head)
        graph = partial(attention_graph_chart, run, name, head)
        panels += [heatmap, partial(heatmap, against_uniform=True), graph]
    yield _figure(
        f"attention-{name}",
        with_phase(run, f"Attention: {name}"),
        "Mean weights over the last fifth of the run; a hatched square has no edge. Uniform "
        "is an equal share for each of a node's neighbours. An arrow runs from a neighbour to the "
        "node that attends to it, and is as wide as its weight; a ring is a node's attention to "
        "itself." + limit_note(_MAX_HEADS, heads, "heads"),
        panels,
        columns=3,
        panel_inches=(3.7, 3.4),
    )
    yield _figure(
        f"focus-{name}",
        with_phase(run, f"Attention over training: {name}"),
        "The share of a node's attention that would have to move to make it even, averaged over "
        "the nodes that have a choice of neighbours.",
        [partial(attention_focus_chart, run, name, x)],
    )
