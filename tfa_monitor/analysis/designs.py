"""Each step's env info as a design: which are feasible, which are best, and their trade-offs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tfa_monitor.analysis import layer_tables, steps
from tfa_monitor.analysis.curves import Floats
from tfa_monitor.analysis.episode_ends import NO_INFO, episode_targets, finite, info_metrics
from tfa_monitor.analysis.objectives import Objective, worst_margin
from tfa_monitor.errors import NoData
from tfa_monitor.store import layout
from tfa_monitor.store.read.run import Run

SAMPLE_SIZE = 4000
BEST_COUNT = 10


@dataclass(frozen=True)
class Designs:
    """What is left of any number of designs.

    Frames have a step's keys, `worst_margin`, `feasible`, and each objective's `value_…` and
    `target_…`. `sample` is uniform. `fronts` holds every design on a front of two objectives, among
    all designs or among the feasible.
    """

    objectives: Sequence[Objective]
    count: int
    feasible_count: int
    sample: pl.DataFrame
    fronts: pl.DataFrame
    best: pl.DataFrame

    @property
    def has_targets(self) -> bool:
        return any(objective.target is not None for objective in self.objectives)


@lru_cache(maxsize=2)
def designs(run: Run) -> Designs:
    metrics = info_metrics(run)
    goals = [metric for metric in metrics if metric.direction]
    if not goals:
        raise NoData("no key of the env's info has a direction in Labels" if metrics else NO_INFO)
    count = feasible_count = 0
    sample = fronts = best = pl.DataFrame()
    for batch in _batches(run, goals):
        count += batch.height
        feasible_count += int(batch["feasible"].sum())
        sample = steps.stacked(sample, batch).sort(layer_tables.lottery(layer_tables.STEP))
        sample = sample.head(SAMPLE_SIZE)
        fronts = _on_any_front(steps.stacked(fronts, batch), goals)
        best = ranked(steps.stacked(best, batch), goals).head(BEST_COUNT)
    return Designs(goals, count, feasible_count, sample, fronts, best)


def values(frame: pl.DataFrame, objective: int) -> Floats:
    return finite(frame[f"value_{objective}"])


def front(x: Floats, y: Floats) -> NDArray[np.intp]:
    """The points that no other beats in both, by falling x. More is better; NaN takes no part."""
    known = np.flatnonzero(~np.isnan(x + y))
    order = known[np.lexsort((-y[known], -x[known]))]
    highest_before = np.maximum.accumulate(np.concatenate([[-np.inf], y[order]]))[:-1]
    return np.asarray(order[y[order] > highest_before])


def _batches(run: Run, goals: Sequence[Objective]) -> Iterator[pl.DataFrame]:
    names = {f"value_{i}": goal.name for i, goal in enumerate(goals)}
    targets = {f"target_{i}": g.target for i, g in enumerate(goals) if isinstance(g.target, str)}
    parts = layer_tables.batches(run.tables, layout.METRICS, [*layer_tables.STEP, "name", "value"])
    for long in layer_tables.whole_steps(part.drop_nulls("episode_id") for part in parts):
        wide = (
            long.with_columns(
                pl.when(pl.col("name") == name).then("value").alias(column)
                for column, name in (names | targets).items()
            )
            .group_by(layer_tables.STEP, maintain_order=True)
            .agg(pl.col(*names, *targets).max())
            .filter(pl.any_horizontal(pl.col(*names).is_finite()))
        )
        found = [values(wide, i) for i in range(len(goals))]
        wanted = [_targets(run, wide, goal, i) for i, goal in enumerate(goals)]
        margin = worst_margin(goals, np.column_stack(found), np.column_stack(wanted))
        yield wide.select(
            *layer_tables.STEP,
            *(
                pl.Series(f"{kind}_{i}", column, nan_to_null=True)
                for kind, columns in (("value", found), ("target", wanted))
                for i, column in enumerate(columns)
            ),
            worst_margin=pl.Series(margin),
            feasible=pl.Series(margin >= 0),
        )


def _targets(run: Run, wide: pl.DataFrame, goal: Objective, index: int) -> Floats:
    """The step's own, or else its episode's, which an env may report only once."""
    of_episode = episode_targets(run, goal, wide)
    if not isinstance(goal.target, str):
        return of_episode
    own = pl.col(f"target_{index}").fill_nan(None)
    nearby = (
        own.drop_nulls().last().over(layer_tables.EPISODE)
    )  # for an episode that did not finish
    target = pl.coalesce(own, pl.Series(of_episode, nan_to_null=True), nearby)
    return finite(wide.select(target).to_series())


def _on_any_front(frame: pl.DataFrame, goals: Sequence[Objective]) -> pl.DataFrame:
    scores = [goal.sign * values(frame, i) for i, goal in enumerate(goals)]
    feasible = frame["feasible"].to_numpy()
    kept = np.zeros(frame.height, bool)
    for x, y in combinations(scores, 2):
        kept[front(x, y)] = True
        kept[front(np.where(feasible, x, np.nan), y)] = True
    return frame.filter(kept)


def ranked(frame: pl.DataFrame, goals: Sequence[Objective]) -> pl.DataFrame:
    """Feasible designs first, by the metrics that have no target; then by the worst margin."""
    columns = [f"value_{i}" for i in range(len(goals))]
    free = [
        pl.when("feasible").then(goal.sign * pl.col(column))
        for goal, column in zip(goals, columns, strict=True)
        if goal.target is None
    ]
    order = [pl.col("feasible"), *free, pl.col("worst_margin"), -pl.col("env_steps")]
    ranked = frame.sort(order, descending=True, nulls_last=True, maintain_order=True)
    return ranked.unique(columns, keep="first", maintain_order=True)
