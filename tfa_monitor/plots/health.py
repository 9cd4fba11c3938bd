"""One quantity of health.csv, with a line for each optimizer or network."""

from functools import partial
from itertools import cycle
from typing import NamedTuple

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from tfa_monitor.analysis.curves import Floats
from tfa_monitor.analysis.figures.health import health_frame
from tfa_monitor.options import require_choice
from tfa_monitor.plots import style
from tfa_monitor.plots.chart import Chart, plot
from tfa_monitor.plots.shared import series
from tfa_monitor.store.read.run import RunLike, RunReader, as_run


class _Labels(NamedTuple):
    title: str
    y_axis: str


HEALTH_QUANTITIES = {
    "kl_divergence": _Labels("How far an update moved the policy", "KL(old ‖ new) (nats)"),
    "greedy_changed_share": _Labels(
        "Greedy actions that an update changed", "Share of observations"
    ),
    "mean_action_change": _Labels("How far an update moved the action", "Mean distance"),
    "explained_variance": _Labels(
        "The critic's explained variance", "1 is perfect, 0 a constant guess"
    ),
    "learning_rate": _Labels("Learning rate", "Rate"),
    "gradient_norm": _Labels("Gradient norm", "L2 norm"),
    "weight_norm": _Labels("Weight norm", "L2 norm"),
    "update_norm": _Labels("Size of an update", "L2 norm of the weights' change"),
    "dormant_share": _Labels("Dormant units", "Share of hidden units"),
}
_MAX_LINES = 8
_LINE_STYLES = ("-", "--", ":", "-.")


def health(
    run: RunLike, ax: Axes | None = None, *, quantity: str = "gradient_norm", x: str = "env_steps"
) -> Axes:
    """Plots one quantity of health.csv, with a line for each of up to eight networks or optimizers.

    Target networks are left out.

    run: a run folder or a `Run`.
    ax: the axes to plot on, which are returned. By default, those of a new pyplot figure.
    quantity: "kl_divergence", "greedy_changed_share", "mean_action_change", "explained_variance",
        "learning_rate", "gradient_norm", "weight_norm", "update_norm" or "dormant_share".
    x: the x axis: "env_steps", "episodes", "train_steps" or "seconds".
    """
    return plot(partial(health_chart, as_run(run), quantity, x), ax)


def health_chart(run: RunReader, quantity: str, x: str) -> Chart:
    require_choice("quantity", quantity, list(HEALTH_QUANTITIES))
    return Chart(health_frame(run, quantity, x), partial(_draw, quantity=quantity, x=x))


def _draw(ax: Axes, frame: pl.DataFrame, *, quantity: str, x: str) -> None:
    lines = series.by_name(series.of(frame, "measurement"))
    shown = list(lines.values())[:_MAX_LINES]
    for rows, label, dashes in zip(shown, style.labels(lines, 28), cycle(_LINE_STYLES)):
        marker = series.marker(rows.height)
        ax.plot(*series.points(rows, x), dashes, marker=marker, ms=3, label=label)
    values = pl.concat(shown)["value"].to_numpy()
    _scale_y_axis(ax, quantity, values[np.isfinite(values)])
    title, y_label = HEALTH_QUANTITIES[quantity]
    if len(lines) > len(shown):
        title += f": {len(shown)} of {len(lines)}"
    ax.set_ylabel(y_label)
    series.mark_and_label(ax, frame, x, title)


def _scale_y_axis(ax: Axes, quantity: str, values: Floats) -> None:
    if quantity == "explained_variance":
        if (values < -2).any():
            ax.set_yscale("symlog", linthresh=1, linscale=2)
        bottom, _ = ax.get_ylim()
        ax.set_ylim(min(0, bottom), 1.05)
    elif len(values) and 0 < 30 * values.min() < values.max() and "share" not in quantity:
        style.log_axis(ax)
    else:
        top = min(1.1 * values.max(initial=0), series.LARGEST_PLOTTABLE)
        ax.set_ylim(0, top if top > 0 else 1)
