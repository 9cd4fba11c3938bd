"""Each checkpoint's score, from `evaluate`."""

from functools import partial

import polars as pl
from matplotlib.axes import Axes

from tfa_monitor.analysis import checkpoint_scores as scored
from tfa_monitor.analysis.figures.checkpoints import scores_frame
from tfa_monitor.analysis.metrics import Metric, metric_of
from tfa_monitor.plots import style
from tfa_monitor.plots.chart import Chart, plot
from tfa_monitor.plots.shared import series
from tfa_monitor.store.read.run import RunLike, RunReader, as_run

_TITLES = {
    "episode_return": "Return",
    "episode_length": "Episode length",
    scored.TARGETS_MET: "Every target met",
}
_Y_LABELS = {
    "episode_return": "Return (reward)",
    "episode_length": "Length (steps)",
    scored.TARGETS_MET: "Share of episodes",
}


def checkpoint_scores(
    run: RunLike, ax: Axes | None = None, *, quantity: str = "episode_return", x: str = "env_steps"
) -> Axes:
    """Plots each checkpoint's mean over the episodes of `evaluate`, with its 95% interval.

    run: a run folder or a `Run`, whose checkpoints `evaluate` has scored.
    ax: the axes to plot on, which are returned. By default, those of a new pyplot figure.
    quantity: "episode_return", "episode_length", "targets_met", or a key of the env's info, bare or
        as in "sum(KEY)".
    x: the x axis: "env_steps", "episodes", "train_steps" or "seconds".
    """
    return plot(partial(checkpoint_scores_chart, as_run(run), quantity, x), ax)


def checkpoint_scores_chart(run: RunReader, quantity: str, x: str) -> Chart:
    frame = scores_frame(run, quantity, x)
    others = scored.quantities(run)
    name = _TITLES.get(quantity, style.escape(quantity, 30, others))
    title = style.with_phase(run, f"{name}, by checkpoint")
    metric = metric_of(run, quantity)
    return Chart(frame, partial(_draw, x=x, title=title, metric=metric, others=others))


def _draw(
    ax: Axes, frame: pl.DataFrame, *, x: str, title: str, metric: Metric, others: list[str]
) -> None:
    episodes = series.of(frame, "episode")
    if episodes.height:
        dots = series.points(episodes, x)
        ax.plot(*dots, "o", color=style.SKY, ms=3, mew=0, alpha=0.5, label="each episode")
    else:
        style.share_axis(ax)

    means = series.of(frame, "mean")
    high = series.plottable(means["high"])
    label = f"{scored.CONFIDENCE:.0%} interval"
    ax.vlines(*series.points(means, x, "low"), high, color=style.BLUE, lw=1.2, label=label)
    ax.plot(*series.points(means, x), "o-", color=style.BLUE, ms=4, label="mean")
    for name in ("best", "highest"):
        top = series.of(frame, name)
        if top.height:
            label = f"{name}: {style.escape(top['checkpoint'][0])}"
            if ties := (means["value"] == top["value"][0]).sum() - 1:
                label += f" (tied with {ties} more)"
            ax.plot(*series.points(top, x), "*", color=style.VERMILION, ms=12, label=label)

    if metric.name in _Y_LABELS:
        ax.set_ylabel(_Y_LABELS[metric.name])
    elif episodes.height:
        style.metric_axis(ax.yaxis, metric, others)
    else:
        ax.set_ylabel("Success rate")
    series.mark_and_label(ax, frame, x, title)
