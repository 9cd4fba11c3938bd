"""How much the policy explores."""

from functools import partial

import polars as pl
from matplotlib.axes import Axes

from tfa_monitor.analysis.figures.entropy import entropy_frame
from tfa_monitor.plots import style
from tfa_monitor.plots.chart import Chart, plot
from tfa_monitor.plots.shared import series
from tfa_monitor.store.read.run import RunLike, RunReader, as_run


def entropy(run: RunLike, ax: Axes | None = None, *, x: str = "env_steps") -> Axes:
    """Plots the behaviour policy's entropy, and for discrete actions that of a uniform policy.

    If no step was recorded, it plots each episode's mean.

    run: a run folder, a `Run`, or one of its evaluations, such as `run.eval`.
    ax: the axes to plot on, which are returned. By default, those of a new pyplot figure.
    x: the x axis: "env_steps", "episodes", "train_steps" or "seconds".
    """
    return plot(partial(entropy_chart, as_run(run), x), ax)


def entropy_chart(run: RunReader, x: str) -> Chart:
    title = style.steps_title(run, "Policy entropy")
    return Chart(entropy_frame(run, x), partial(_draw, x=x, title=title))


def _draw(ax: Axes, frame: pl.DataFrame, *, x: str, title: str) -> None:
    if series.of(frame, "bin").height:
        series.draw_step_bins(ax, frame, x)
    else:
        series.draw_episodes(ax, frame, x)
    uniform = series.of(frame, "uniform")
    if uniform.height:
        _draw_uniform(ax, uniform, x)
    ax.set_ylabel("Entropy (nats)")
    series.mark_and_label(ax, frame, x, title)


def _draw_uniform(ax: Axes, rows: pl.DataFrame, x: str) -> None:
    positions, nats = series.points(rows, x)
    label = rows["name"][0]
    if len(nats) == 1:
        ax.axhline(nats[0], color=style.INK, ls="--", lw=1, label=label)
    else:
        ax.plot(positions, nats, color=style.INK, ls="--", lw=1, label=label)
    ax.set_ylim(bottom=-0.03 * nats.max())
