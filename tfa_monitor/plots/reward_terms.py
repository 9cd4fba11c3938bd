"""What each term of the reward adds to the return."""

import numpy as np
from matplotlib.axes import Axes

from tfa_monitor.analysis import progress
from tfa_monitor.analysis import reward_terms as analysis
from tfa_monitor.analysis.bins import Bins
from tfa_monitor.analysis.curves import Floats
from tfa_monitor.analysis.findings.finding import some
from tfa_monitor.plots import series, style
from tfa_monitor.store.read.run import RunLike, as_run

_COLOURS = [colour for colour in style.COLOURS if colour != style.INK]


def reward_terms(run: RunLike, ax: Axes | None = None, *, x: str = "env_steps") -> Axes:
    """What each of `Labels.reward_terms` adds to the mean return: gains above 0, and costs below.

    Any part of the return that the terms do not explain is hatched.
    """
    run = as_run(run)
    progress.require_axis(x)
    with style.panel(ax) as ax:
        terms = analysis.reward_terms(run, x)
        bins = Bins(terms.at)
        stack = _Stack(ax, bins)
        for (label, sums), colour in zip(_named(terms.sums), _COLOURS, strict=False):
            stack.add(sums, label, colour)
        if count := np.count_nonzero(terms.unexplained):
            label = f"unexplained, in {count:,} of {len(terms.at):,} episodes"
            stack.add(terms.unexplained, label, "white", hatch="/////")
        means = series.drawable(bins.mean(terms.returns))
        ax.plot(bins.middles, means, "o-", color=style.INK, ms=2.5, label="return")
        ax.axhline(0, color=style.INK, lw=0.6)
        ax.use_sticky_edges = False  # or the foot of a stacked bar could become the axis' end
        if terms.never_reported:
            label = style.plain(f"never reported: {some(terms.never_reported, 2)}")
            ax.plot([], [], " ", label=label)
        series.mark_non_finite(ax, terms.not_finite_at)
        series.finish(ax, run, x, "What each term adds to the return", "Return (reward)")
    return ax


class _Stack:
    """Bars of each bin's mean, which grow up from 0 if positive and down if negative."""

    def __init__(self, ax: Axes, bins: Bins) -> None:
        self._ax = ax
        self._bins = bins
        self._top = np.zeros(len(bins.middles))
        self._bottom = np.zeros(len(bins.middles))

    def add(self, values: Floats, label: str, colour: str, hatch: str | None = None) -> None:
        means = series.drawable(self._bins.mean(values))
        self._ax.bar(
            self._bins.middles,
            means,
            0.92 * self._bins.width,
            np.where(means < 0, self._bottom, self._top),
            color=colour,
            edgecolor=style.GREY,
            linewidth=0.4 if hatch else 0,
            hatch=hatch,
            label=label,
        )
        self._top += means.clip(min=0)
        self._bottom += means.clip(max=0)


def _named(sums: dict[str, Floats]) -> list[tuple[str, Floats]]:
    """Of more terms than there are colours, the smallest share one."""
    if len(sums) <= len(_COLOURS):
        return [(style.plain(key, 24), values) for key, values in sums.items()]
    largest_first = sorted(sums, key=lambda key: -np.abs(sums[key]).mean())
    rest = largest_first[len(_COLOURS) - 1 :]
    own = _named({key: values for key, values in sums.items() if key not in rest})
    return [*own, (f"{len(rest)} other terms", np.sum([sums[key] for key in rest], axis=0))]
