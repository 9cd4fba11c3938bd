"""How far attention is from uniform, over training."""

from itertools import cycle

import polars as pl
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from tfa_monitor.analysis import layer_tables, progress
from tfa_monitor.analysis.attention import focus
from tfa_monitor.plots import series, style
from tfa_monitor.store import layout
from tfa_monitor.store.read.run import RunLike, as_run


def attention_focus(
    run: RunLike, ax: Axes | None = None, *, name: str | None = None, x: str = "env_steps"
) -> Axes:
    """For each head of a layer, the share of attention that would have to move to make it even.

    0 is equal weights for all of a node's neighbours; all on one of n neighbours is 1 − 1/n.
    """
    progress.require_axis(x)
    with style.panel(ax) as ax:
        run = as_run(run)
        name = layer_tables.choose_layer(run.tables, layout.ATTENTION, name)
        curves = focus(run.tables, name)
        heads = curves["head"].unique().sort()
        for head, colour in zip(heads, cycle(style.COLOURS)):
            curve = curves.filter(pl.col("head") == head)
            label = f"head {head}" if len(heads) <= len(style.COLOURS) else None
            at = progress.from_env_steps(run, curve["env_steps"], x)
            ax.plot(at, curve["distance"], "o-", ms=3, color=colour, label=label)
        ax.set_ylim(0, max(0.01, 1.1 * curves["distance"].to_numpy().max()))
        ax.yaxis.set_major_formatter(PercentFormatter(1))
        title = f"{style.plain(name, 24)}: difference from uniform attention"
        series.finish(ax, run, x, title, "Attention moved from uniform")
    return ax
