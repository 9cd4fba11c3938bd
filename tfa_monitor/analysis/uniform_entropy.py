"""The entropy of choosing at random among the actions that are allowed."""

import re
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from tfa_monitor.analysis import actions, cached, progress
from tfa_monitor.analysis.bins import Bins
from tfa_monitor.analysis.curves import Floats
from tfa_monitor.store import layout
from tfa_monitor.store.read.run import Run

_COLUMN = "mean_uniform_entropy"
_CHUNK_STEPS = 64
_ROUNDING_NATS = 1e-5


class Uniform(NamedTuple):
    """In nats, at points on the x axis; a single value if it never changes.

    `among` says which actions: "all", those that a mask "allowed", or those that were "possible"
    for the policy, where the run did not record its mask.
    """

    among: str
    at: Floats
    nats: Floats


def over_training(run: Run, x: str) -> Uniform | None:
    """None for continuous actions, and if the policy's mask cannot be seen."""
    unmasked = actions.uniform_entropy(actions.dimensions(run))
    if not unmasked:
        return None
    among = "allowed"
    rows = _of_episodes(run)
    if not rows.height:
        among = "possible"
        rows = _of_probabilities(run)
    if not rows.height or ((rows["nats"] - unmasked).abs() < _ROUNDING_NATS).all():
        return Uniform("all", np.empty(0), np.array([unmasked]))
    nats = rows["nats"].to_numpy()
    if not nats.any():
        return None  # a greedy policy's probabilities say nothing of the other actions
    if np.ptp(nats) < _ROUNDING_NATS:
        return Uniform(among, np.empty(0), nats[:1])
    at = progress.from_env_steps(run, rows["env_steps"], x)
    bins = Bins(at)
    return Uniform(among, bins.mean(at), bins.mean(nats, rows["steps"].to_numpy()))


def lately(run: Run, episodes: int) -> float | None:
    """The mean over the agent's last episodes; of all actions, if the run did not record it."""
    recorded = cached.only_own(run, _recorded(run))
    if recorded.height:
        return float(recorded["value"].tail(episodes).to_numpy().mean())
    return actions.uniform_entropy(actions.dimensions(run))


@cached.once_per_run
def _recorded(run: Run) -> pl.DataFrame:
    """The episodes that have a uniform entropy, which is their `value`."""
    if _COLUMN not in run.tables.columns(layout.EPISODES):
        return pl.DataFrame()
    return cached.episode_quantity(run, _COLUMN).drop_nulls("value")


def _of_episodes(run: Run) -> pl.DataFrame:
    """`nats` is the mean over so many `steps`, around `env_steps`."""
    rows = _recorded(run)
    if not rows.height:
        return rows
    # The envs of a batch take turns, so an episode spans more env steps than its length.
    span = (pl.col("episode_length") - 1) * (pl.max("env_index") + 1)
    middle = (pl.col("env_steps") - span / 2).clip(lower_bound=1)
    return rows.select(env_steps=middle, steps="episode_length", nats="value")


def _of_probabilities(run: Run) -> pl.DataFrame:
    """As `_of_episodes`, from how many actions had a probability above 0.

    It has no rows if every action had at first, which spares an unmasked run the pass.
    """
    columns = [c for c in run.tables.columns(layout.STEPS) if re.fullmatch(r"probability_\d+", c)]
    if not columns or len(actions.dimensions(run)) > 1:
        return pl.DataFrame()
    possible = pl.sum_horizontal(pl.col(columns) > 0)
    batches = (
        batch.select("env_steps", possible=possible).filter(pl.col("possible") > 0)
        for batch in run.tables.batches(layout.STEPS, ["env_steps", *columns])
    )
    first = next(batches, None)
    if first is None or (first["possible"] == len(columns)).all():
        return pl.DataFrame()
    return pl.concat(
        batch.group_by(chunk=pl.col("env_steps") // _CHUNK_STEPS).agg(
            pl.mean("env_steps"), steps=pl.len(), nats=pl.col("possible").log().mean()
        )
        for batch in chain([first], batches)
    )
