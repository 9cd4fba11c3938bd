"""How far attention is from uniform, over training."""

from functools import partial
from itertools import cycle

import polars as pl
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from tfa_monitor.analysis.figures.attention import focus_frame
from tfa_monitor.plots import style
from tfa_monitor.plots.chart import Chart, plot
from tfa_monitor.plots.shared import series
from tfa_monitor.plots.shared.layer_labels import layer_label
from tfa_monitor.store import layout
from tfa_monitor.store.read.run import RunLike, RunReader, as_run


def attention_focus(
    run: RunLike, ax: Axes | None = None, *, name: str | None = None, x: str = "env_steps"
) -> Axes:
    """Plots how far each head of an attention layer is from uniform attention, over training.

    The measure is the share of a node's attention that would have to move to make it uniform. It is
    0 for equal weights, and 1 − 1/n if one of n neighbours gets all.

    run: a run folder, a `Run`, or one of its evaluations, such as `run.eval`.
    ax: the axes to plot on, which are returned. By default, those of a new pyplot figure.
    name: the name under which the layer was recorded. By default, the first in the alphabet.
    x: the x axis: "env_steps", "episodes", "train_steps" or "seconds".
    """
    return plot(partial(attention_focus_chart, as_run(run), name, x), ax)


def attention_focus_chart(run: RunReader, name: str | None, x: str) -> Chart:
    frame = focus_frame(run, name, x)
    layer = layer_label(run, layout.ATTENTION, frame["layer"][0])
    title = style.with_phase(run, f"{layer}: difference from uniform attention")
    return Chart(frame, partial(_draw, x=x, title=title))


def _draw(ax: Axes, frame: pl.DataFrame, *, x: str, title: str) -> None:
    distances = series.of(frame, "mean")
    by_head = distances.partition_by("head")
    for rows, colour in zip(by_head, cycle(style.COLOURS)):
        label = f"head {rows['head'][0]}" if len(by_head) <= len(style.COLOURS) else None
        ax.plot(*series.points(rows, x), "o-", ms=3, color=colour, label=label)
    ax.set_ylim(0, max(0.01, 1.1 * distances["value"].to_numpy().max()))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set_ylabel("Attention moved from uniform")
    series.mark_and_label(ax, frame, x, title)
