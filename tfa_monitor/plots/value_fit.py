"""Each value estimate against the return that followed."""

from functools import partial

import polars as pl
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable

from tfa_monitor.analysis.figures.values import fit_frame
from tfa_monitor.plots import style
from tfa_monitor.plots.chart import Chart, plot
from tfa_monitor.plots.shared import series
from tfa_monitor.store.read.run import RunLike, RunReader, as_run


def value_fit(run: RunLike, ax: Axes | None = None) -> Axes:
    """Plots a sample of the critic's estimates against the discounted returns that followed.

    A perfect critic's dots lie on the diagonal.

    run: a run folder, a `Run`, or one of its evaluations, such as `run.eval`.
    ax: the axes to plot on, which are returned. By default, those of a new pyplot figure.
    """
    return plot(partial(value_fit_chart, as_run(run)), ax)


def value_fit_chart(run: RunReader) -> Chart:
    title = style.steps_title(run, "Value estimates against returns")
    return Chart(fit_frame(run), partial(_draw, title=title))


def _draw(ax: Axes, frame: pl.DataFrame, *, title: str) -> None:
    rows = series.of(frame, "step")
    realised, estimates = series.points(rows, "realised_return", "estimate")
    dots = ax.scatter(
        realised,
        estimates,
        s=5 if rows.height > 200 else 18,
        c=rows["env_steps"],
        cmap=style.SEQUENTIAL,
        alpha=0.6,
        linewidths=0,
        rasterized=True,
    )
    colour_scale = ScalarMappable(dots.norm, dots.cmap)  # opaque, unlike the dots
    bar = ax.figure.colorbar(colour_scale, ax=ax, label="Environment steps", pad=0.02)
    style.count_axis(bar.ax.yaxis)
    diagonal = [realised.min(), realised.max()]
    ax.plot(diagonal, diagonal, color=style.INK, ls="--", lw=1, label="estimate = return")
    for fifth in series.of(frame, "last fifth").rows(named=True):
        note = f"explained variance in the last fifth: {fifth['explained_variance']:.2g}"
        style.add_legend_note(ax, note)
    ax.set(xlabel="Realised discounted return (reward)", ylabel="Estimate (reward)")
    ax.set_title(title)
    style.legend(ax)
