"""An env's info, reduced to one value for each episode."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tfa_monitor.analysis import cached, layer_tables, progress
from tfa_monitor.analysis.curves import Floats
from tfa_monitor.analysis.objectives import (
    Objective,
    labelled,
    labelled_objective,
    worst_margin,
)
from tfa_monitor.errors import NoData
from tfa_monitor.options import require_choice
from tfa_monitor.store import layout, quantities
from tfa_monitor.store.read import episode_info
from tfa_monitor.store.read.run import Run

NO_INFO = "no env info was recorded: see attach(info=…)"
NO_TRADE_OFF = "a trade-off needs two metrics that have a direction in Labels"


class OverSteps(NamedTuple):
    """An info key over each episode's steps. NaN where an older run kept only the last step."""

    length: Floats  # how many steps reported it
    mean: Floats
    least: Floats
    greatest: Floats


class EpisodeEnds(NamedTuple):
    """Arrays over the finished episodes that have a finite value of a quantity, in order."""

    objective: Objective
    statistic: str  # of `quantities.STATISTICS`
    at: Floats  # on the x axis
    values: Floats
    over_steps: OverSteps
    target: Floats
    feasible: NDArray[np.bool_]  # the episode ended with every target met
    is_own: NDArray[np.bool_]  # the agent played it
    lacking: int  # how many other episodes have no such value
    is_sparse: bool  # some steps did not report it

    @property
    def is_flag(self) -> bool:
        """Whether it is true or false. A number that is always 0, or always 1, need not be."""
        if self.objective.unit or self.statistic in ("sum", "mean"):
            return False
        seen = np.concatenate([self.values, self.over_steps.least, self.over_steps.greatest])
        levels = set(np.unique(seen[~np.isnan(seen)])[:3].tolist())
        return levels == {0, 1} or (levels < {0, 1} and quantities.is_success(self.objective.name))


@cached.once_per_run
def info_keys(run: Run) -> list[str]:
    """Until an episode has finished, only the steps in metrics.csv can tell."""
    if cached.episodes(run).height:
        return cached.reported_info_keys(run)
    batches = run.tables.batches(layout.METRICS, ["episode_id", "name"])
    names = (batch.drop_nulls(["episode_id", "name"])["name"] for batch in batches)
    return list(dict.fromkeys(name for own in names for name in own.unique(maintain_order=True)))


def info_metrics(run: Run) -> list[Objective]:
    """The recorded keys of the env's info, labelled ones first, without those that are targets."""
    labels = labelled(run)
    names = info_keys(run)
    targets = {label.target for name, label in labels.items() if name in names}
    return [
        *(label for name, label in labels.items() if name in names),
        *(Objective(name) for name in names if name not in labels and name not in targets),
    ]


def labelled_statistics(run: Run) -> list[Objective]:
    """The labels of quantities such as "sum(KEY)", whose key is recorded."""
    keys = info_keys(run)
    labels = labelled(run).items()
    return [label for name, label in labels if name not in keys and _parse(run, name)[1] in keys]


def objectives(run: Run) -> list[Objective]:
    """The metrics that have a direction."""
    return [metric for metric in info_metrics(run) if metric.direction]


def info_values(run: Run, quantity: str, episodes: pl.DataFrame) -> pl.Series:
    """For each row's episode, an info key's last value, or its "sum(KEY)" and so on; or null."""
    ids = episodes.select(cached.episode_keys(run))
    quantity = quantities.name_of(*_parse(run, quantity))
    return episode_info.joined(ids, cached.info_summaries(run), quantity)["value"]


def finite_values(run: Run, quantity: str, episodes: pl.DataFrame) -> Floats:
    return finite(info_values(run, quantity, episodes))


def finite(column: pl.Series) -> Floats:
    """NaN for whatever cannot be drawn or ranked."""
    values = column.cast(pl.Float64).to_numpy()
    return np.where(np.isfinite(values), values, np.nan)


def episode_targets(run: Run, objective: Objective, episodes: pl.DataFrame) -> Floats:
    if isinstance(objective.target, str):
        return finite_values(run, objective.target, episodes)
    return np.full(episodes.height, np.nan if objective.target is None else objective.target, float)


def episode_ends(run: Run, quantity: str | None, x: str) -> EpisodeEnds:
    metrics = info_metrics(run)
    if not metrics:
        raise NoData(NO_INFO)
    if quantity is None:
        quantity = metrics[0].name
    statistic, key = _parse(run, quantity)
    require_choice("name", key, [metric.name for metric in metrics])
    objective = labelled_objective(run, quantity)
    finished = episodes_on_axis(run, x)
    episodes = finished.filter(~np.isnan(finite_values(run, quantity, finished)))
    if not episodes.height:
        raise NoData(f"no finished episode has a finite {quantity}")
    goals = objectives(run)
    if objective not in goals:
        goals.append(objective)
    values = np.column_stack([finite_values(run, goal.name, episodes) for goal in goals])
    targets = np.column_stack([episode_targets(run, goal, episodes) for goal in goals])
    over_steps = _over_steps(run, key, episodes)
    return EpisodeEnds(
        objective,
        statistic,
        progress.on_axis(run, finite(episodes[x]), x),
        values[:, goals.index(objective)],
        over_steps,
        targets[:, goals.index(objective)],
        worst_margin(goals, values, targets) >= 0,
        episodes["policy"]
        .is_in(cached.own_episodes(run)["policy"].implode(), nulls_equal=True)
        .to_numpy(),
        finished.height - episodes.height,
        bool((over_steps.length < finite(episodes["episode_length"])).any()),
    )


def targets_reached(run: Run, x: str) -> tuple[Floats, dict[str, NDArray[np.bool_]]]:
    """When each episode that reported a targeted metric ended, and whether it met each target."""
    goals = [goal for goal in objectives(run) if goal.target is not None]
    if not goals:
        raise NoData("no key of the env's info has a target in Labels")
    reported = cached.info_summaries(run).filter(
        pl.col("name").is_in([g.name for g in goals]), pl.col("last").is_not_null()
    )
    episodes = episodes_on_axis(run, x).join(
        reported, cached.episode_keys(run), "semi", nulls_equal=True, maintain_order="left"
    )
    if not episodes.height:
        raise NoData("no finished episode has a metric with a target")
    excess = {
        goal.name: goal.sign
        * (finite_values(run, goal.name, episodes) - episode_targets(run, goal, episodes))
        for goal in goals
    }
    return progress.on_axis(run, finite(episodes[x]), x), {
        name: each >= 0 for name, each in excess.items()
    }


def best_so_far(values: Floats, objective: Objective) -> Floats:
    """NaN until there is a first value."""
    best: Floats = objective.sign * np.fmax.accumulate(objective.sign * values)
    return best


def episodes_on_axis(run: Run, x: str) -> pl.DataFrame:
    """The finished episodes that have an `x`."""
    progress.require_axis(x)
    return layer_tables.with_worker(run.tables, cached.finished_episodes(run).drop_nulls(x))


def _parse(run: Run, quantity: str) -> tuple[str, str]:
    """The statistic and the key. An env's own key may be called "max(x)"."""
    return ("last", quantity) if quantity in info_keys(run) else quantities.parse(quantity)


def _over_steps(run: Run, key: str, episodes: pl.DataFrame) -> OverSteps:
    ids = cached.episode_keys(run)
    summaries = cached.info_summaries(run).filter(name=key).unique(ids, keep="last")
    rows = episodes.select(ids).join(
        summaries, ids, "left", nulls_equal=True, maintain_order="left"
    )
    return OverSteps(*(finite(rows[name]) for name in ("steps", "mean", "min", "max")))
