"""How often the targets are met, over training."""

from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from tfa_monitor.analysis.episode_ends import binned, targets_reached
from tfa_monitor.plots import style
from tfa_monitor.store.run import RunLike, as_run


def targets_met(run: RunLike, ax: Axes | None = None) -> Axes:
    """The share of episodes that end with each target met, and with all of them."""
    with style.panel(ax) as ax:
        env_steps, met = targets_reached(as_run(run))
        if len(met) > 1:
            for (name, reached), colour in zip(met.items(), cycle(style.COLOURS[:-1])):
                label = style.plain(name, 20) if len(met) < len(style.COLOURS) else None
                ax.plot(*binned(env_steps, reached), color=colour, lw=1, label=label)
        feasible = binned(env_steps, np.all(list(met.values()), axis=0))
        ax.plot(*feasible, "o-", color=style.INK, ms=2.5, lw=2, label="every target")
        ax.set(xlabel="env steps", ylabel="share of episodes", ylim=(-0.03, 1.03))
        ax.set_title("Targets met at an episode's end")
        ax.yaxis.set_major_formatter(PercentFormatter(1))
        style.count_ticks(ax.xaxis)
        style.legend(ax, columns=3)
    return ax
