"""The frame of an embedding in two dimensions."""

import polars as pl

from tfa_monitor.analysis import cached, tidy
from tfa_monitor.analysis.layers.colouring import quantity_at
from tfa_monitor.analysis.layers.node_names import node_name
from tfa_monitor.analysis.layers.periods import Period
from tfa_monitor.analysis.layers.projection import Method, project
from tfa_monitor.analysis.metrics import metric_of
from tfa_monitor.store.read.run import RunReader

_IN_REWARD_UNITS = ("value", "reward", "episode_return")


def embedding_frame(
    run: RunReader, name: str, method: Method, period: Period, colour: str | None, seed: int
) -> pl.DataFrame:
    """Returns a row for each sampled point, with its step, its node and its two components.

    The frame's quantity is what colours the points. It is in `value`, or in `name` if it is text.
    """
    projection = project(run.tables, name, method, period, seed)
    keys = projection.keys
    if colour is None:
        colour = "node" if keys["node"].count() else "env_steps"
    colours = quantity_at(run.tables, keys, colour)
    is_text = colours.dtype == pl.String
    shares = (None, None) if projection.variance_shares is None else projection.variance_shares
    rows = keys.select(
        pl.lit(method).alias("series"),
        pl.lit(name).alias("layer"),
        pl.lit(str(period)).alias("period"),
        *cached.episode_keys(run),
        "episode_step",
        "env_steps",
        "node",
        node_name=node_name(run, "node"),
        name=colours if is_text else pl.lit(None, pl.String),
        value=pl.lit(None, pl.Float64) if is_text else colours.cast(pl.Float64),
        component_1=projection.points[:, 0],
        component_2=projection.points[:, 1],
        variance_share_1=pl.lit(shares[0], pl.Float64),
        variance_share_2=pl.lit(shares[1], pl.Float64),
    )
    unit = "reward" if colour in _IN_REWARD_UNITS else ""
    return tidy.table(colour, metric_of(run, colour).unit or unit, [rows])
