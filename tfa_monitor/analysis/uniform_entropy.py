"""The entropy of choosing at random among the allowed actions: the most that a policy can have."""

import math
import re
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from tfa_monitor.analysis import actions, cached, progress, pruned_steps
from tfa_monitor.analysis.bins import Bins
from tfa_monitor.analysis.curves import Floats
from tfa_monitor.store import layout
from tfa_monitor.store.read.run import RunReader

_COLUMN = "mean_uniform_entropy"
_CHUNK_STEPS = 64
_ROUNDING_NATS = 1e-5

Among = Literal["all", "allowed", "possible"]


class UniformEntropy(NamedTuple):
    """The uniform entropy over training.

    among: which actions count: "all", those that a mask "allowed", or, if the run did not record
        its mask, those that were "possible" for the policy.
    positions: on the x axis. Empty if the entropy never changes.
    nats: the entropy at each position, or its one value.
    """

    among: Among
    positions: Floats
    nats: Floats


def over_training(run: RunReader, x: str) -> UniformEntropy | None:
    """Follows the uniform entropy along `x`. None for continuous actions, or an unseen mask."""
    unmasked = _of_all_actions(run)
    if not unmasked:
        return None
    among: Among = "allowed"
    rows = _from_episodes(run)
    if not rows.height:
        among = "possible"
        rows = _from_probabilities(run)
    if not rows.height or ((rows["nats"] - unmasked).abs() < _ROUNDING_NATS).all():
        return UniformEntropy("all", np.empty(0), np.array([unmasked]))
    nats = rows["nats"].to_numpy()
    if not nats.any():
        return None  # a greedy policy's probabilities say nothing of the other actions
    if np.ptp(nats) < _ROUNDING_NATS:
        return UniformEntropy(among, np.empty(0), nats[:1])
    positions = progress.from_env_steps(run, rows["env_steps"], x)
    bins = Bins(positions)
    return UniformEntropy(among, bins.mean(positions), bins.mean(nats, rows["steps"].to_numpy()))


def recent(run: RunReader, episodes: int) -> float | None:
    """Averages it over the agent's last episodes. If it was not recorded, all actions count."""
    recorded = cached.only_own(run, _recorded(run))
    if recorded.height:
        return float(recorded["value"].tail(episodes).to_numpy().mean())
    return _of_all_actions(run)


def _of_all_actions(run: RunReader) -> float | None:
    dimensions = actions.dimensions(run)
    if not dimensions or not all(action.choices for action in dimensions):
        return None
    return sum(math.log(len(action.choices)) for action in dimensions)


@cached.once_per_run
def _recorded(run: RunReader) -> pl.DataFrame:
    """Returns the episodes that have a uniform entropy, which is their `value`."""
    if _COLUMN not in run.tables.columns(layout.EPISODES):
        return pl.DataFrame()
    return cached.episode_quantity(run, _COLUMN).drop_nulls("value")


def _from_episodes(run: RunReader) -> pl.DataFrame:
    """Returns rows in which `nats` is the mean over so many `steps`, around `env_steps`."""
    rows = _recorded(run)
    if not rows.height:
        return rows
    # The envs of a batch take turns, so an episode spans more env steps than its length.
    span = (pl.col("episode_length") - 1) * (pl.max("env_index") + 1)
    middle = (pl.col("env_steps") - span / 2).clip(lower_bound=1)
    return rows.select(env_steps=middle, steps="episode_length", nats="value")


def _from_probabilities(run: RunReader) -> pl.DataFrame:
    """Returns rows like `_from_episodes`, from how many actions had a probability above 0.

    It has no rows if every action had at first, which spares an unmasked run a whole read.
    """
    recorded = run.tables.columns(layout.STEPS)
    columns = [name for name in recorded if re.fullmatch(r"probability_\d+", name)]
    if not columns or len(actions.dimensions(run)) > 1:
        return pl.DataFrame()
    possible = pl.sum_horizontal(pl.col(columns) > 0)
    stored = run.tables.batches(layout.STEPS, ["env_steps", *columns])
    counted = (pruned_steps.counted(run, batch) for batch in stored)
    batches = (
        batch.select("env_steps", possible=possible).filter(pl.col("possible") > 0)
        for batch in counted
        if batch.height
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
