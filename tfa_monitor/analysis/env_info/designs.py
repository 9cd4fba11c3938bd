"""Treats each step's env info as a design: which are feasible, which best, and their trade-offs.

A frame of designs has each design's keys, `worst_margin`, `feasible`, and for the i-th objective
`value_i` and `target_i`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations

import numpy as np
import polars as pl

from tfa_monitor.analysis import cached, frames
from tfa_monitor.analysis.curves import Floats
from tfa_monitor.analysis.env_info import keys
from tfa_monitor.analysis.env_info.dominance import as_scores, first_unbeaten, pareto_front
from tfa_monitor.analysis.metrics import Metric, worst_margin
from tfa_monitor.store import layout
from tfa_monitor.store.read.run import RunReader

VALUE_COLUMNS = r"^value_\d+$"
_SAMPLE_SIZE = 4000
_BEST_COUNT = 10
_CANDIDATE_COUNT = 2000


@dataclass(frozen=True)
class Designs:
    """A summary of all of a run's designs, whose size does not grow with their number.

    sample: a uniform sample.
    fronts: every design on a Pareto front of two objectives, among all or among the feasible.
    best: the best that no other beats, in order.
    """

    objectives: Sequence[Metric]
    count: int
    feasible_count: int
    sample: pl.DataFrame
    fronts: pl.DataFrame
    best: pl.DataFrame


@lru_cache(maxsize=2)
def read_designs(run: RunReader) -> Designs:
    """Summarises the designs of every step in metrics.csv."""
    objectives = keys.require_objectives(run)
    count = 0
    feasible_count = 0
    sample = pl.DataFrame()
    fronts = pl.DataFrame()
    candidates = pl.DataFrame()
    for batch in _design_batches(run, objectives):
        count += batch.height
        feasible_count += int(batch["feasible"].sum())
        shuffled = frames.stacked(sample, batch).sort(frames.shuffle_key(frames.STEP_KEYS))
        sample = shuffled.head(_SAMPLE_SIZE)
        fronts = _on_any_front(frames.stacked(fronts, batch), objectives)
        # Whatever beats a candidate comes before it in this order, so is a candidate too.
        ordered = best_first(run, frames.stacked(candidates, batch), by_own_targets=False)
        candidates = ordered.head(_CANDIDATE_COUNT)
    best = unbeaten(best_first(run, candidates), objectives, _BEST_COUNT) if count else candidates
    return Designs(objectives, count, feasible_count, sample, fronts, best)


def as_designs(
    ids: pl.DataFrame,
    objectives: Sequence[Metric],
    values: Sequence[Floats],
    targets: Sequence[Floats],
) -> pl.DataFrame:
    """Builds a frame of designs from their keys, and each objective's values and targets."""
    columns = []
    for index, (value, target) in enumerate(zip(values, targets, strict=True)):
        columns.append(pl.Series(f"value_{index}", value, nan_to_null=True))
        columns.append(pl.Series(f"target_{index}", target, nan_to_null=True))
    margin = worst_margin(objectives, values, targets)
    return ids.with_columns(*columns, worst_margin=margin, feasible=margin >= 0)


def values_of(designs: pl.DataFrame, objective_index: int) -> Floats:
    """Returns each design's value of one objective, or NaN."""
    return frames.finite_or_nan(designs[f"value_{objective_index}"])


def scores_of(designs: pl.DataFrame, objectives: Sequence[Metric]) -> Floats:
    """Returns the designs' values as the `scores` of `dominance`."""
    return as_scores(objectives, [values_of(designs, index) for index in range(len(objectives))])


def best_first(
    run: RunReader, designs: pl.DataFrame, *, by_own_targets: bool = True
) -> pl.DataFrame:
    """Ranks designs, and drops those that repeat another's values.

    Feasible ones come first, ordered by the objectives that have no target. Then the worst margin
    decides. It is taken against each target's median, so that an easy target flatters no design.

    by_own_targets: if false, or with one objective, the medians also decide what counts as
        feasible, and values break ties. No design then comes after one that it beats.
    """
    objectives = keys.objectives(run)
    values = [values_of(designs, index) for index in range(len(objectives))]
    medians = [np.full(designs.height, target) for target in _median_targets(run)]
    margin = pl.lit(pl.Series(worst_margin(objectives, values, medians)))
    by_own_targets = by_own_targets and len(objectives) > 1
    is_feasible = pl.col("feasible") if by_own_targets else margin >= 0
    scores = [each.sign * pl.col(f"value_{index}") for index, each in enumerate(objectives)]
    order = [is_feasible]
    for objective, score in zip(objectives, scores, strict=True):
        if objective.target is None:
            order.append(pl.when(is_feasible).then(score))
    order.append(margin)
    if not by_own_targets:
        order += [*scores, pl.col("feasible")]
    order.append(-pl.col("env_steps"))
    ranked = designs.sort(order, descending=True, nulls_last=True, maintain_order=True)
    value_columns = [f"value_{index}" for index in range(len(objectives))]
    return ranked.unique(value_columns, keep="first", maintain_order=True)


def unbeaten(ranked: pl.DataFrame, objectives: Sequence[Metric], count: int) -> pl.DataFrame:
    """Takes the first designs that no other beats. With one objective, the runners-up stay."""
    if len(objectives) == 1:
        return ranked.head(count)
    return ranked[first_unbeaten(scores_of(ranked, objectives), count), :]


def info_at_steps(run: RunReader, steps: pl.DataFrame, names: Sequence[str]) -> list[Floats]:
    """Looks up each of `names` in the env's info, at each of a few steps. NaN if it is absent."""
    ids = steps.select(frames.STEP_KEYS)
    batches = frames.batches(run.tables, layout.METRICS, [*frames.STEP_KEYS, "name", "value"])
    info = pl.concat(frames.join_in_order(batch, ids, ids.columns, "semi") for batch in batches)
    found = []
    for name in names:
        rows = frames.join_in_order(ids, info.filter(name=name).unique(ids.columns), ids.columns)
        found.append(frames.finite_or_nan(rows["value"]))
    return found


@cached.once_per_run
def _median_targets(run: RunReader) -> list[float]:
    """Returns each objective's median target over the finished episodes, or NaN."""
    episodes = cached.episodes(run)
    medians = []
    for objective in keys.objectives(run):
        if not isinstance(objective.target, str):
            medians.append(np.nan if objective.target is None else objective.target)
            continue
        targets = keys.episode_targets(run, objective, episodes) if episodes.height else np.empty(0)
        medians.append(np.nan if np.isnan(targets).all() else float(np.nanmedian(targets)))
    return medians


def _design_batches(run: RunReader, objectives: Sequence[Metric]) -> Iterator[pl.DataFrame]:
    batches = frames.batches(run.tables, layout.METRICS, [*frames.STEP_KEYS, "name", "value"])
    for info in frames.whole_steps(batch.drop_nulls("episode_id") for batch in batches):
        steps = _one_row_per_step(info, objectives)
        values = [values_of(steps, index) for index in range(len(objectives))]
        targets = [
            _step_targets(run, steps, objective, index)
            for index, objective in enumerate(objectives)
        ]
        yield as_designs(steps.select(frames.STEP_KEYS), objectives, values, targets)


def _one_row_per_step(info: pl.DataFrame, objectives: Sequence[Metric]) -> pl.DataFrame:
    """Pivots rows of metrics.csv, and keeps the steps that have a finite value."""
    key_by_column = {}
    for index, objective in enumerate(objectives):
        key_by_column[f"value_{index}"] = objective.name
        if isinstance(objective.target, str):
            key_by_column[f"target_{index}"] = objective.target
    columns = {column: pl.when(name=key).then("value") for column, key in key_by_column.items()}
    return (
        info.with_columns(**columns)
        .group_by(frames.STEP_KEYS, maintain_order=True)
        .agg(pl.max(*columns))
        .filter(pl.any_horizontal(pl.col(VALUE_COLUMNS).is_finite()))
    )


def _step_targets(run: RunReader, steps: pl.DataFrame, objective: Metric, index: int) -> Floats:
    """Returns each step's own target, or else its episode's, which an env may report only once."""
    of_episode = keys.episode_targets(run, objective, steps)
    if not isinstance(objective.target, str):
        return of_episode
    of_step = pl.col(f"target_{index}").fill_nan(None)
    of_unfinished_episode = of_step.drop_nulls().last().over(frames.EPISODE_KEYS)
    target = pl.coalesce(of_step, pl.Series(of_episode, nan_to_null=True), of_unfinished_episode)
    return frames.finite_or_nan(steps.select(target).to_series())


def _on_any_front(designs: pl.DataFrame, objectives: Sequence[Metric]) -> pl.DataFrame:
    scores = [
        objective.sign * values_of(designs, index) for index, objective in enumerate(objectives)
    ]
    is_feasible = designs["feasible"].to_numpy()
    is_on_front = np.zeros(designs.height, bool)
    for x, y in combinations(scores, 2):
        is_on_front[pareto_front(x, y)] = True
        is_on_front[pareto_front(np.where(is_feasible, x, np.nan), y)] = True
    return designs.filter(is_on_front)
