"""How often the targets are met, over training."""

from itertools import cycle

import numpy as np
from matplotlib.axes import Axes

from tfa_monitor.analysis.bins import binned
from tfa_monitor.analysis.episode_ends import targets_reached
from tfa_monitor.plots import series, style
from tfa_monitor.store.read.run import RunLike, as_run


def targets_met(run: RunLike, ax: Axes | None = None, *, x: str = "env_steps") -> Axes:
    """The share of episodes that end with each target met, and with all of them."""
    run = as_run(run)
    with style.panel(ax) as ax:
        at, met = targets_reached(run, x)
        if len(met) > 1:
            for (name, reached), colour in zip(met.items(), cycle(style.COLOURS[:-1])):
                label = style.plain(name, 20) if len(met) < len(style.COLOURS) else None
                ax.plot(*binned(at, reached), color=colour, lw=1, label=label)
        feasible = binned(at, np.all(list(met.values()), axis=0))
        ax.plot(*feasible, "o-", color=style.INK, ms=2.5, lw=2, label="every target")
        style.share_axis(ax)
        series.finish(ax, run, x, "Targets met at an episode's end", "Share of episodes")
        style.legend(ax, columns=3)
    return ax
