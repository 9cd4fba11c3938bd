"""Compares steps that began alike, to see what their outcomes depend on.

It fits no model. If two steps have nearly the same observation and action, then whatever differs
in their rewards is owed to something else.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tfa_monitor.analysis import cached
from tfa_monitor.analysis.curves import Floats
from tfa_monitor.analysis.findings.sources.first_steps import as_floats, earliest_steps
from tfa_monitor.store.read.run import RunReader

MIN_STEPS = 400
_MAX_STEPS = 1500
_CLOSE_SQUARED_DISTANCE = 0.1  # for each column, in units of its variance


class Transitions(NamedTuple):
    """A sample of the first steps, all finite. Each array has a row for each step."""

    episode: Floats
    observation: Floats
    action: Floats
    reward: Floats
    next_observation: Floats
    previous_reward: Floats  # 0 at an episode's start
    previous_change: Floats  # of the observation; likewise
    is_last: Floats


class Pairs(NamedTuple):
    """For each step, the `nearest` one of another episode, and whether most are close."""

    nearest: NDArray[np.intp]
    are_close: bool


@cached.once_per_run
def transitions(run: RunReader) -> Transitions | None:
    """Returns the sample, or None if too few steps have small, numeric fields."""
    first = earliest_steps(run)
    if first is None or not first.observations or not first.actions:
        return None
    previous = {"previous_reward": pl.col("reward").shift()}
    changes = {
        f"change_{name}": pl.col(name).cast(pl.Float64).diff() for name in first.observations
    }
    rows = first.steps.with_columns(
        pl.when(pl.col("episode_step") > 0).then(value).otherwise(0).alias(name)
        for name, value in (previous | changes).items()
    )
    groups = [
        ["episode_id"],
        first.observations,
        first.actions,
        ["reward"],
        first.next_observations,
        ["previous_reward"],
        list(changes),
        ["is_last"],
    ]
    arrays = [as_floats(rows, columns) for columns in groups]
    usable = np.flatnonzero(np.isfinite(np.hstack(arrays)).all(axis=1))
    if len(usable) < MIN_STEPS:
        return None
    # The earliest, since a policy explores most then.
    chosen = np.random.default_rng(0).permutation(usable[: 3 * _MAX_STEPS])[:_MAX_STEPS]
    return Transitions(*(array[chosen] for array in arrays))


def pair_up(sample: Transitions, *inputs: Floats) -> Pairs:
    """Finds each step's nearest neighbour by `inputs`, whose columns all weigh the same."""
    points = np.hstack(inputs)
    deviations = points.std(axis=0)
    points = (points - points.mean(axis=0)) / np.where(deviations > 0, deviations, 1)
    squares = np.square(points).sum(axis=1)
    distances = np.round(squares[:, None] + squares - 2 * points @ points.T, 9)
    # Of equally near steps each takes the next one, so that they do not all take the same.
    order = np.arange(len(points))
    ranks = distances + (order - order[:, None] - 1) % len(points) * 1e-13
    np.fill_diagonal(ranks, np.inf)
    if len(np.unique(sample.episode)) > 2:
        ranks[sample.episode == sample.episode.T] = np.inf
    nearest = ranks.argmin(axis=1)
    typical = np.median(distances[order, nearest]) / points.shape[1]
    return Pairs(nearest, bool(typical <= _CLOSE_SQUARED_DISTANCE))


def unexplained_share(sample: Transitions, outcome: Floats, *inputs: Floats) -> float | None:
    """Returns the share of an outcome's variance that `inputs` leave, or None if it is unknown."""
    pairs = pair_up(sample, *inputs)
    if not pairs.are_close or not outcome.var() > 0:
        return None
    return float(np.square(outcome - outcome[pairs.nearest]).mean() / 2 / outcome.var())


@cached.once_per_run
def unexplained_reward_share(run: RunReader) -> float | None:
    """Returns the share of the reward's variance that the observation and the action leave."""
    sample = transitions(run)
    if sample is None:
        return None
    return unexplained_share(sample, sample.reward, sample.observation, sample.action)


def reward_noise(run: RunReader) -> float:
    """Estimates the standard deviation of the part of a step's reward that is luck.

    Luck is what the observation and the action do not explain, and what is new at each step.
    """
    first = earliest_steps(run)
    sample = transitions(run)
    if first is None:
        return 0.0
    estimates = []
    changes = first.steps.select(pl.col("reward").diff().abs().filter(pl.col("episode_step") > 0))
    finite_changes = changes.filter(pl.col("reward").is_finite())["reward"].to_numpy()
    if len(finite_changes):
        estimates.append(float(np.median(finite_changes)))  # for normal noise, 0.95 deviations
    share = unexplained_reward_share(run)
    if sample is not None and share is not None:
        estimates.append(float(np.sqrt(share * sample.reward.var())))
    elif not estimates:  # each episode has one step, and nothing tells luck from skill
        estimates.append(float(np.nan_to_num(as_floats(first.steps, ["reward"]).std())))
    return min(estimates)


def action_effect(sample: Transitions, pairs: Pairs, action: Floats, outcomes: Floats) -> float:
    """Returns how clearly any outcome differs with the action, in standard errors.

    It is NaN if steps that began alike took too few different actions to tell.
    """
    action_gaps = action - action[pairs.nearest]
    outcome_gaps = outcomes - outcomes[pairs.nearest]
    if np.count_nonzero(np.abs(action_gaps) > 0.2 * action.std()) < MIN_STEPS // 5:
        return np.nan
    signed = _correlations(action_gaps, outcome_gaps)
    unsigned = _correlations(np.abs(action_gaps), np.abs(outcome_gaps))
    # Two steps are often each other's nearest, so there are about half as many pairs as steps.
    return float(max(np.abs(signed).max(), unsigned.max()) * np.sqrt(len(sample.reward) / 2))


def _correlations(column: Floats, columns: Floats) -> Floats:
    centred = columns - columns.mean(axis=0)
    covariances = ((column - column.mean())[:, None] * centred).mean(axis=0)
    scales = column.std() * centred.std(axis=0)
    return np.asarray(covariances / np.where(scales > 0, scales, np.inf))
