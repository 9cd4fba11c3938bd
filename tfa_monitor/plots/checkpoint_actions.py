"""How the choice of action moved from checkpoint to checkpoint."""

import math
from functools import partial

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from tfa_monitor.analysis.figures.checkpoints import actions_frame
from tfa_monitor.plots import style
from tfa_monitor.plots.chart import Chart, plot
from tfa_monitor.plots.shared import series
from tfa_monitor.store.read.run import RunLike, RunReader, as_run

_MAX_LABELS = 14


def checkpoint_actions(run: RunLike, ax: Axes | None = None, *, index: int | None = None) -> Axes:
    """Plots each checkpoint's probability of one action, on the fixed observations of `evaluate`.

    For a continuous action it plots one dimension's value. The observations are sorted by what the
    last checkpoint gives them.

    run: a run folder or a `Run`, whose checkpoints `evaluate` has scored.
    ax: the axes to plot on, which are returned. By default, those of a new pyplot figure.
    index: which action, or which dimension. By default, the one that moved most.
    """
    return plot(partial(checkpoint_actions_chart, as_run(run), index), ax)


def checkpoint_actions_chart(run: RunReader, index: int | None = None) -> Chart:
    frame = actions_frame(run, index)
    action = style.escape(frame["name"][0], 24, run.info.labels.actions)
    return Chart(frame, partial(_draw, action=action))


def _draw(ax: Axes, frame: pl.DataFrame, *, action: str) -> None:
    checkpoints = frame["checkpoint"].unique(maintain_order=True).to_list()
    outputs = series.plottable(frame["value"]).reshape(len(checkpoints), -1)
    shown = outputs[:, np.argsort(outputs[-1], kind="stable")].T
    image = ax.imshow(shown, style.SEQUENTIAL, aspect="auto", origin="lower", interpolation="none")
    if frame["quantity"][0] == "probability":
        image.set_clim(0, 1)
        label = f"Probability of {action}"
        ax.set_title("Action probabilities, by checkpoint")
    else:
        unit = frame["unit"][0]
        label = f"{action} ({style.escape(unit, 12)})" if unit else action
        ax.set_title("Actions, by checkpoint")
    ax.figure.colorbar(image, ax=ax, label=label, pad=0.02).outline.set_visible(False)
    _label_checkpoints(ax, checkpoints)
    ax.set(yticks=[], ylabel=f"{len(shown)} fixed observations")
    ax.grid(False)


def _label_checkpoints(ax: Axes, checkpoints: list[str]) -> None:
    stride = math.ceil(len(checkpoints) / _MAX_LABELS)
    numbers = [name.removeprefix("ckpt-") for name in checkpoints[::stride]]
    ax.set_xticks(range(0, len(checkpoints), stride), numbers)
    ax.set_xlabel("Checkpoint")
