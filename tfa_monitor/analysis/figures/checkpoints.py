"""The frames of what `evaluate` found: scores, and outputs on a fixed set of observations."""

import numpy as np
import polars as pl

from tfa_monitor.analysis import checkpoint_scores as scored
from tfa_monitor.analysis import progress, tidy
from tfa_monitor.analysis.metrics import metric_of
from tfa_monitor.errors import NoData
from tfa_monitor.options import require_choice
from tfa_monitor.store import layout
from tfa_monitor.store.read.run import RunReader

_UNITS = {"episode_return": "reward", "episode_length": "steps"}


def scores_frame(run: RunReader, quantity: str, x: str) -> pl.DataFrame:
    """Returns each checkpoint's mean with its interval, and its episodes unless it is a share."""
    progress.require_axis(x)
    episodes = scored.episode_values(run, quantity).drop_nulls("value")
    if not episodes.height:
        raise NoData(f"no scored episode has a {quantity}")
    is_share = scored.is_share(quantity, episodes)
    scores = scored.scores(episodes, is_share=is_share).rename({"mean": "value"})
    scores = scores.with_columns(pl.col("low", "high").fill_nan(None))
    parts = [_series(run, "mean", scores, x, "value", "low", "high", "count")]
    if not is_share:
        parts.append(_series(run, "episode", episodes, x, "episode", "value"))
    if quantity == "episode_return":
        parts.append(_top(run, scores, x))
    unit = "share" if is_share else _UNITS.get(quantity, metric_of(run, quantity).unit)
    return tidy.over_training(run, x, quantity, unit, parts)


def actions_frame(run: RunReader, index: int | None) -> pl.DataFrame:
    """Returns one action's probability, or one dimension, for each checkpoint and observation.

    index: which of them. None chooses the one that moved most.
    """
    rows = scored.probes(run)
    description = scored.shown_evaluation(run).description
    if not description.width:
        raise NoData("the action has too many choices or dimensions to be stored")
    if index is None:
        table = rows.select(rf"^{description.output}_\d+$").to_numpy()
        outputs = table.reshape(rows["checkpoint"].n_unique(), -1, description.width)
        movement = np.nan_to_num(outputs).std(axis=0).mean(axis=0)
        index = int(movement.round(6).argmax())
    require_choice("index", index, range(description.width))  # type: ignore[arg-type]
    names = run.info.labels.actions
    name = names[index] if len(names) == description.width else f"action {index}"
    unit = "share" if description.output == "probability" else metric_of(run, name).unit
    columns: dict[str, tidy.Column] = {
        "name": name,
        "checkpoint": rows["checkpoint"],
        "observation": rows["observation"],
        "value": rows[f"{description.output}_{int(index)}"],
    }
    return tidy.table(description.output, unit, [tidy.rows("observation", columns)])


def change_frame(run: RunReader, x: str) -> pl.DataFrame:
    """Returns the mean and the greatest change of the policy since the checkpoint before."""
    progress.require_axis(x)
    rows = scored.probes(run).drop_nulls("change")
    if not rows.height:
        raise NoData("only one checkpoint was scored")
    by_checkpoint = rows.group_by("checkpoint", x, maintain_order=True)
    parts = [
        _series(run, "mean", by_checkpoint.agg(value=pl.mean("change")), x, "value"),
        _series(run, "greatest", by_checkpoint.agg(value=pl.max("change")), x, "value"),
    ]
    is_share = scored.shown_evaluation(run).description.output == "probability"
    return tidy.over_training(run, x, "change", "share" if is_share else "", parts)


def values_frame(run: RunReader, x: str) -> pl.DataFrame:
    """Returns each checkpoint's value of each observation, and their mean."""
    progress.require_axis(x)
    rows = scored.probes(run)
    if not rows["value"].count():
        raise NoData("the agent has no value")
    means = rows.group_by("checkpoint", x, maintain_order=True).agg(pl.mean("value"))
    parts = [
        _series(run, "observation", rows, x, "observation", "value"),
        _series(run, "mean", means, x, "value"),
    ]
    return tidy.over_training(run, x, "value", "reward", parts)


def _series(run: RunReader, name: str, rows: pl.DataFrame, x: str, *columns: str) -> pl.DataFrame:
    """Makes a series of `columns`, beside each row's checkpoint and its position on `x`."""
    place = {"checkpoint": rows["checkpoint"], x: pl.Series(progress.on_axis(run, rows[x], x))}
    return tidy.rows(name, place | {column: rows[column] for column in columns})


def _top(run: RunReader, scores: pl.DataFrame, x: str) -> pl.DataFrame:
    """Makes a row for the run's best checkpoint if these scores decided it, or else the highest."""
    best = scored.best_by_evaluate(run)
    if best is not None:
        row = scores.filter(checkpoint=layout.checkpoint_name(best.number))
        return _series(run, "best", row, x, "value")
    finite = scores.filter(pl.col("value").is_finite())
    row = finite.filter(pl.col("value") == pl.max("value")).head(1)
    return _series(run, "highest", row, x, "value")
