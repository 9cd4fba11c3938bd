"""Reads what `evaluate` found: a score for each checkpoint, with its interval."""

from statistics import NormalDist

import numpy as np
import polars as pl

from tfa_monitor.analysis import cached, metrics
from tfa_monitor.analysis.curves import Floats
from tfa_monitor.errors import NoData
from tfa_monitor.options import UNITS, require_choice
from tfa_monitor.store import evaluations, layout
from tfa_monitor.store.best import Best
from tfa_monitor.store.kept import Ledger
from tfa_monitor.store.quantities import is_success, parse
from tfa_monitor.store.read.evaluations import Evaluation
from tfa_monitor.store.read.run import RunReader

CONFIDENCE = 0.95
TARGETS_MET = "targets_met"


@cached.once_per_run
def best_by_evaluate(run: RunReader) -> Best | None:
    """Returns the best checkpoint, if a call of `evaluate` decided it."""
    best = run.best()
    if best is None or not best.phase.startswith(layout.EVALUATIONS):
        return None
    return best


@cached.once_per_run
def shown_evaluation(run: RunReader) -> Evaluation:
    """Chooses the call of `evaluate` that the figures show.

    It is the one that decided the best checkpoint; else the latest that scored several
    checkpoints; else the latest.
    """
    best = best_by_evaluate(run)
    if best is not None:
        return Evaluation(run.path / best.phase)
    folders = evaluations.folders(run.path)
    if not folders:
        raise NoData("no checkpoint has been scored: see tfa_monitor.evaluate")
    for folder in reversed(folders):
        evaluation = Evaluation(folder)
        if len(evaluation.description.checkpoints) > 1:
            return evaluation
    return Evaluation(folders[-1])


@cached.once_per_run
def quantities(run: RunReader) -> list[str]:
    """Lists the quantities that the report plots: the labelled metrics first, and no target.

    Of a key of the info it plots the last value, a reward term's sum, and what `Labels` or `Keep`
    names.
    """
    labels = run.info.labels
    scored = _scored_metrics(run)
    targets = [metric.target for metric in scored]
    named: list[str | None] = list(labels.metrics)
    if ledger := Ledger.read(run.path):
        named.append(ledger.quantity)
    of_info = []
    for name in _info_names(shown_evaluation(run)):
        statistic, key = parse(name)
        usual = "sum" if key in labels.reward_terms else "last"
        if name not in targets and (statistic == usual or name in named):
            of_info.append(name)
    of_info.sort(key=lambda name: name not in named)
    if metrics.any_has_target(scored):
        of_info.insert(0, TARGETS_MET)
    return list(dict.fromkeys(["episode_return", *of_info, "episode_length"]))


def episode_values(run: RunReader, quantity: str) -> pl.DataFrame:
    """Returns each `episode`'s `value`, beside its `checkpoint` and that one's counters."""
    evaluation = shown_evaluation(run)
    info_names = _info_names(evaluation)
    require_choice("quantity", quantity, list(dict.fromkeys([*quantities(run), *info_names])))
    if quantity in ("episode_return", "episode_length"):
        values = evaluation.episodes[quantity]
    elif quantity in info_names:
        values = _info_values(evaluation, quantity)
    else:
        values = _meets_every_target(run)
    return evaluation.episodes.select(
        "checkpoint", *UNITS, "episode", value=values.cast(pl.Float64)
    )


def is_share(quantity: str, rows: pl.DataFrame) -> bool:
    """Says whether each episode's value is yes or no, so that their mean is a rate."""
    levels = set(rows["value"].drop_nulls())
    is_flag = quantity == TARGETS_MET or is_success(quantity)
    return is_flag and bool(levels) and levels <= {0, 1}


def scores(rows: pl.DataFrame, *, is_share: bool = False) -> pl.DataFrame:
    """Reduces `episode_values` to each checkpoint's `mean`, `count`, `low` and `high`.

    The interval is Student's, or Wilson's for a share.
    """
    table = (
        rows.drop_nulls("value")
        .group_by("checkpoint", *UNITS, maintain_order=True)
        .agg(mean=pl.mean("value"), std=pl.std("value"), count=pl.len())
        .sort("seconds", "env_steps", maintain_order=True)
    )
    means = table["mean"].to_numpy()
    counts = table["count"].cast(pl.Float64).to_numpy()
    if is_share:
        low, high = _wilson_interval(means, counts)
    else:
        low, high = _student_interval(means, table["std"].to_numpy(), counts)
    return table.drop("std").with_columns(low=pl.Series(low), high=pl.Series(high))


def _student_interval(means: Floats, deviations: Floats, counts: Floats) -> tuple[Floats, Floats]:
    from scipy.special import stdtrit  # `status` needs no SciPy, and scipy.stats is slower still

    margins = stdtrit(counts - 1, (1 + CONFIDENCE) / 2) * deviations / np.sqrt(counts)
    return means - margins, means + margins


def _wilson_interval(shares: Floats, counts: Floats) -> tuple[Floats, Floats]:
    pull = NormalDist().inv_cdf((1 + CONFIDENCE) / 2) ** 2 / counts
    middles = (shares + pull / 2) / (1 + pull)
    margins = np.sqrt(pull * shares * (1 - shares) + pull**2 / 4) / (1 + pull)
    return np.clip(middles - margins, 0, shares), np.clip(middles + margins, shares, 1)


@cached.once_per_run
def probes(run: RunReader) -> pl.DataFrame:
    """Returns each checkpoint's outputs on the fixed observations, in the order of training."""
    evaluation = shown_evaluation(run)
    counters = evaluation.episodes.select("checkpoint", *UNITS).unique("checkpoint")
    rows = evaluation.probes.join(counters, "checkpoint")
    if not rows.height:
        raise NoData("the checkpoints were pruned before they were run on the fixed observations")
    return rows.sort("seconds", "env_steps", "observation")


def _info_names(evaluation: Evaluation) -> list[str]:
    return evaluation.metrics["name"].unique(maintain_order=True).to_list()


def _info_values(evaluation: Evaluation, name: str) -> pl.Series:
    keys = ["checkpoint", "episode"]
    rows = evaluation.metrics.filter(name=name).unique(keys)
    return evaluation.episodes.join(rows, keys, "left", maintain_order="left")["value"]


def _scored_metrics(run: RunReader) -> list[metrics.Metric]:
    names = _info_names(shown_evaluation(run))
    return [metric for metric in metrics.labelled_metrics(run).values() if metric.name in names]


def _meets_every_target(run: RunReader) -> pl.Series:
    evaluation = shown_evaluation(run)
    targeted = [metric for metric in _scored_metrics(run) if metric.target is not None]
    values = [_info_values(evaluation, metric.name).to_numpy() for metric in targeted]
    targets = [_targets(evaluation, metric) for metric in targeted]
    return pl.Series(metrics.worst_margin(targeted, values, targets) >= 0)


def _targets(evaluation: Evaluation, metric: metrics.Metric) -> Floats:
    if isinstance(metric.target, str):
        return _info_values(evaluation, metric.target).to_numpy()
    return np.full(evaluation.episodes.height, metric.target, np.float64)
