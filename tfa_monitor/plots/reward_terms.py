"""What each term of the reward adds to the return."""

from functools import partial

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from tfa_monitor.analysis.curves import Floats
from tfa_monitor.analysis.figures.rewards import reward_terms_frame
from tfa_monitor.plots import style
from tfa_monitor.plots.chart import Chart, plot
from tfa_monitor.plots.shared import series
from tfa_monitor.store.read.run import RunLike, RunReader, as_run
from tfa_monitor.wording import listed

_COLOURS = [colour for colour in style.COLOURS if colour != style.INK]


def reward_terms(run: RunLike, ax: Axes | None = None, *, x: str = "env_steps") -> Axes:
    """Plots what each of `Labels.reward_terms` adds to the mean return, as stacked bars.

    Gains stack above 0, and costs below. Any part of the return that the terms do not explain is
    hatched.

    run: a run folder, a `Run`, or one of its evaluations, such as `run.eval`.
    ax: the axes to plot on, which are returned. By default, those of a new pyplot figure.
    x: the x axis: "env_steps", "episodes", "train_steps" or "seconds".
    """
    return plot(partial(reward_terms_chart, as_run(run), x), ax)


def reward_terms_chart(run: RunReader, x: str) -> Chart:
    title = style.with_phase(run, "What each term adds to the return")
    return Chart(reward_terms_frame(run, x), partial(_draw, x=x, title=title))


def _draw(ax: Axes, frame: pl.DataFrame, *, x: str, title: str) -> None:
    returns = series.of(frame, "return")
    starts, ends = series.points(returns, x, f"{x}_end")
    bars = _StackedBars(ax, starts, ends)
    for (label, means), colour in zip(_labelled_terms(frame), _COLOURS, strict=False):
        bars.add(means, label, colour)
    unexplained = series.of(frame, "unexplained")
    if unexplained.height:
        count, total = unexplained.select("unexplained_episodes", "episodes_in_bin").sum().row(0)
        label = f"unexplained, in {count:,} of {total:,} episodes"
        bars.add(series.plottable(unexplained["value"]), label, "white", hatch="/////")
    means = series.plottable(returns["value"])
    ax.plot((starts + ends) / 2, means, "o-", color=style.INK, ms=2.5, label="return")
    ax.axhline(0, color=style.INK, lw=0.6)
    if never_reported := series.of(frame, "never reported")["name"].to_list():
        names = listed(style.labels(never_reported, 20), 2)
        style.add_legend_note(ax, f"never reported: {names}")
    ax.set_ylabel("Return (reward)")
    series.mark_and_label(ax, frame, x, title)


class _StackedBars:
    """A bar for each bin, which stack up from 0 if positive and down if negative."""

    def __init__(self, ax: Axes, starts: Floats, ends: Floats) -> None:
        self._ax = ax
        gaps = 0.04 * (ends - starts)
        self._left = starts + gaps
        self._right = ends - gaps
        self._top = np.zeros(len(starts))
        self._bottom = np.zeros(len(starts))

    def add(self, heights: Floats, label: str, colour: str, hatch: str | None = None) -> None:
        feet = np.where(heights < 0, self._bottom, self._top)
        xs = [self._left, self._right, self._right, self._left]
        ys = [feet, feet, feet + heights, feet + heights]
        bars = PolyCollection(  # one artist draws far sooner than one for each bar
            list(np.transpose([xs, ys])),
            facecolor=colour,
            edgecolor=style.GREY,
            linewidth=0.4 if hatch else 0,
            hatch=hatch,
            label=label,
        )
        self._ax.add_collection(bars)
        self._top += heights.clip(min=0)
        self._bottom += heights.clip(max=0)


def _labelled_terms(frame: pl.DataFrame) -> list[tuple[str, Floats]]:
    """Labels each term. Of more terms than there are colours, the smallest are added up as one."""
    terms = series.by_name(series.of(frame, "term"))
    means = {name: series.plottable(rows["value"]) for name, rows in terms.items()}
    smallest = []
    if len(means) > len(_COLOURS):
        largest_first = sorted(means, key=lambda name: -np.abs(means[name]).mean())
        smallest = [means.pop(name) for name in largest_first[len(_COLOURS) - 1 :]]
    labelled = list(zip(style.labels(means, 24), means.values(), strict=True))
    if smallest:
        labelled.append((f"{len(smallest)} other terms", np.sum(smallest, axis=0)))
    return labelled
