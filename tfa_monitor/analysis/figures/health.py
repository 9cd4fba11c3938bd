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
    seconds = {name: _seconds_spent(run, name) for name in ACTIVITIES}
    if not seconds["collecting"] + seconds["training"] > 0:
        raise NoData("collecting and training could not be told apart (train.log says why)")
    rest = round(progress.latest_counters(run)["seconds"] - sum(seconds.values()), 6)
    if rest > 0:
        seconds[NOT_MEASURED] = rest
    parts = [tidy.rows("activity", {"name": list(seconds), "value": list(seconds.values())})]
    return tidy.table("running_time", "s", parts)


def _seconds_spent(run: RunReader, activity: str) -> float:
    """Adds up an activity's rows. Since the latest start, status.json goes beyond the last row."""
    rows = health.require_rows(run)
    seconds = rows[f"{activity}_seconds"]
    started = run.info.starts[-1].seconds if run.info.starts else 0
    earlier = float(seconds.filter(rows["seconds"] <= started).sum())
    in_status = max(source.status.time_spent.get(activity, 0.0) for source in run.sources)
    return round(max(float(seconds.sum()), earlier + in_status), 6)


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
