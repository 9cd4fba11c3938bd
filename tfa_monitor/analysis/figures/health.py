"""The frames of health.csv: one of its quantities, and where the time went."""

import numpy as np
import polars as pl

from tfa_monitor.analysis import health, progress, tidy
from tfa_monitor.errors import NoData
from tfa_monitor.store import layout
from tfa_monitor.store.read.run import RunReader
from tfa_monitor.store.schema import ACTIVITIES

NOT_MEASURED = "not measured"
_UNITS = {"kl_divergence": "nats", "greedy_changed_share": "share", "dormant_share": "share"}


def health_frame(run: RunReader, quantity: str, x: str) -> pl.DataFrame:
    """Returns one quantity for each optimizer, or each network that is not a target."""
    progress.require_axis(x)
    parts = []
    for name, rows in _by_name(run, quantity).items():
        positions = progress.on_axis(run, rows[x], x)
        values = rows["value"].to_numpy()
        line = tidy.line("measurement", x, positions, values)
        marks = tidy.not_finite(x, positions[~np.isfinite(values)])
        named = pl.lit(name or None, pl.String)
        parts += [line.with_columns(name=named), marks.with_columns(name=named)]
    return tidy.over_training(run, x, quantity, _UNITS.get(quantity, ""), parts)


def time_frame(run: RunReader) -> pl.DataFrame:
    """Returns the seconds of each activity. With those not measured, they are the running time."""
    rows = health.require_rows(run)
    if not rows["training_seconds"].count():
        raise NoData("collecting and training could not be told apart (train.log says why)")
    seconds = {name: float(rows[f"{name}_seconds"].sum()) for name in ACTIVITIES}
    rest = progress.latest_counters(run)["seconds"] - sum(seconds.values())
    if rest > 0:
        seconds[NOT_MEASURED] = rest
    parts = [tidy.rows("activity", {"name": list(seconds), "value": list(seconds.values())})]
    return tidy.table("running_time", "s", parts)


def _by_name(run: RunReader, quantity: str) -> dict[str, pl.DataFrame]:
    health.require_rows(run)
    lines = health.series(run, quantity)
    if quantity == "gradient_norm":
        # An optimizer's norm is that of its networks together, and adds nothing beside theirs.
        networks = health.series(run, "weight_norm")
        if networks.keys() & lines.keys():
            lines = {name: rows for name, rows in lines.items() if name in networks}
    lines = {name: rows for name, rows in lines.items() if not health.is_target_network(name)}
    if not lines:
        raise NoData(f"{layout.HEALTH} has no {quantity}")
    return lines
