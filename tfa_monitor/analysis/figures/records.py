"""The frames of a loss and of a logged metric."""

import polars as pl

from tfa_monitor.analysis import cached, progress, tidy
from tfa_monitor.analysis.metrics import Metric
from tfa_monitor.errors import NoData
from tfa_monitor.options import require_choice
from tfa_monitor.store import layout
from tfa_monitor.store.read.run import RunReader

_USUAL_LOSSES = ("loss", "actor_loss", "critic_loss")


def loss_frame(run: RunReader, name: str, x: str, window: int | None) -> pl.DataFrame:
    """Returns a column of losses.csv, and its trailing mean."""
    progress.require_axis(x)
    if not cached.losses(run).height:
        raise NoData(f"{layout.LOSSES} has no rows: see record_losses")
    reported = cached.loss_names(run)
    require_choice("name", name, list(dict.fromkeys([*_USUAL_LOSSES, *reported])))
    if name not in reported:
        raise NoData(f"the agent reported no {name}")
    rows = cached.losses(run).select(x, value=name)
    return _smoothed(run, rows, Metric(name, "share" if name == "clip_fraction" else ""), x, window)


def metric_frame(run: RunReader, metric: Metric, x: str, window: int | None) -> pl.DataFrame:
    """Returns the records of one of the `logged_metrics`, and their trailing mean."""
    progress.require_axis(x)
    rows = cached.logged_metrics(run).filter(name=metric.name).select(x, "value")
    return _smoothed(run, rows, metric, x, window)


def _smoothed(
    run: RunReader, rows: pl.DataFrame, metric: Metric, x: str, window: int | None
) -> pl.DataFrame:
    rows = rows.drop_nulls()
    positions = progress.on_axis(run, rows[x], x)
    parts = tidy.smoothed("record", x, positions, rows["value"].to_numpy(), window)
    return tidy.over_training(run, x, metric.name, metric.unit, parts)
