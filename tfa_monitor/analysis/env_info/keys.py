"""The keys of the env's info that a run recorded, and their value for each episode."""

import numpy as np
import polars as pl

from tfa_monitor.analysis import cached, evaluations, frames, progress
from tfa_monitor.analysis.curves import Floats
from tfa_monitor.analysis.metrics import Metric, any_has_target, labelled_metrics
from tfa_monitor.errors import NoData
from tfa_monitor.store import layout, quantities
from tfa_monitor.store.read import episode_info
from tfa_monitor.store.read.run import RunReader

NO_INFO = "no env info was recorded: see attach(info=…)"
NO_TRADE_OFF = "a trade-off needs two metrics that have a direction in Labels"


@cached.once_per_run
def info_keys(run: RunReader) -> list[str]:
    """Lists the recorded keys of the env's info."""
    if cached.episodes(run).height:
        return cached.reported_info_keys(run)
    # Until an episode has finished, only the steps in metrics.csv can tell.
    names: list[str] = []
    for batch in run.tables.batches(layout.METRICS, ["episode_id", "name"]):
        of_steps = batch.drop_nulls(["episode_id", "name"])
        names.extend(of_steps["name"].unique(maintain_order=True))
    return list(dict.fromkeys(names))


def info_metrics(run: RunReader) -> list[Metric]:
    """Describes the recorded keys, labelled ones first, without those that only hold a target."""
    keys = info_keys(run)
    labels = labelled_metrics(run)
    labelled = [metric for metric in labels.values() if metric.name in keys]
    targets = {metric.target for metric in labelled}
    unlabelled = [Metric(key) for key in keys if key not in labels and key not in targets]
    return labelled + unlabelled


def labelled_statistics(run: RunReader) -> list[Metric]:
    """Lists the labelled quantities such as "sum(KEY)" whose key is recorded."""
    keys = info_keys(run)
    found = []
    for name, metric in labelled_metrics(run).items():
        _, key = parse_quantity(run, name)
        if name not in keys and key in keys:
            found.append(metric)
    return found


def objectives(run: RunReader) -> list[Metric]:
    """Lists the `info_metrics` that have a direction."""
    return [metric for metric in info_metrics(run) if metric.direction]


def is_design_task(run: RunReader) -> bool:
    """Says whether the info describes a design. A direction alone may just mark a cost."""
    return any_has_target(objectives(run))


def require_objectives(run: RunReader) -> list[Metric]:
    """Returns `objectives`, or raises NoData if there are none."""
    if not info_metrics(run):
        raise NoData(NO_INFO)
    if not objectives(run):
        raise NoData("no key of the env's info has a direction in Labels")
    return objectives(run)


def phase_with_info(run: RunReader) -> RunReader:
    """Returns training if it recorded the env's info, or else the first evaluation that did."""
    if run.tables.phase != "train":
        return run
    phases = [run, *evaluations.by_name(run).values()]
    return next((phase for phase in phases if info_metrics(phase)), run)


def parse_quantity(run: RunReader, quantity: str) -> tuple[str, str]:
    """Splits a quantity into its statistic and its key. An env's own key may be called "max(x)"."""
    if quantity in info_keys(run):
        return "last", quantity
    return quantities.parse(quantity)


def episodes_on_axis(run: RunReader, x: str) -> pl.DataFrame:
    """Returns the finished episodes that have an `x`, with their `position` on that axis."""
    progress.require_axis(x)
    episodes = frames.with_worker(run.tables, cached.require_episodes(run).drop_nulls(x))
    return episodes.with_columns(position=progress.on_axis(run, episodes[x], x))


def episode_values(run: RunReader, quantity: str, episodes: pl.DataFrame) -> pl.Series:
    """Looks up a key's last value, or "sum(KEY)" and so on, for each row's episode; else null."""
    ids = episodes.select(cached.episode_keys(run))
    name = quantities.name_of(*parse_quantity(run, quantity))
    return episode_info.joined(ids, cached.info_summaries(run), name)["value"]


def finite_values(run: RunReader, quantity: str, episodes: pl.DataFrame) -> Floats:
    """Returns `episode_values`, with NaN for those that are absent or not finite."""
    return frames.finite_or_nan(episode_values(run, quantity, episodes))


def episode_targets(run: RunReader, metric: Metric, episodes: pl.DataFrame) -> Floats:
    """Returns the metric's target for each row's episode, or NaN."""
    if isinstance(metric.target, str):
        return finite_values(run, metric.target, episodes)
    target = np.nan if metric.target is None else metric.target
    return np.full(episodes.height, target, np.float64)
