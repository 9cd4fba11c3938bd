"""Shows what `evaluate` found: the checkpoints' scores, and how the agent evolved."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import polars as pl

from tfa_monitor.analysis import checkpoint_scores as scored
from tfa_monitor.errors import NoData
from tfa_monitor.options import UNITS
from tfa_monitor.plots.checkpoint_actions import checkpoint_actions_chart
from tfa_monitor.plots.checkpoint_change import checkpoint_change_chart
from tfa_monitor.plots.checkpoint_scores import checkpoint_scores_chart
from tfa_monitor.plots.checkpoint_values import checkpoint_values_chart
from tfa_monitor.report.facts import Fact
from tfa_monitor.report.page import ReportFigure, Section
from tfa_monitor.report.table import Table
from tfa_monitor.store import quantities
from tfa_monitor.store.kept import RETURN, Ledger
from tfa_monitor.store.read.evaluations import Evaluation
from tfa_monitor.store.read.run import RunReader
from tfa_monitor.wording import counted, number

if TYPE_CHECKING:
    import pandas as pd

_MAX_QUANTITIES = 8

_figure = partial(ReportFigure, section=Section.CHECKPOINTS)


def checkpoint_figures(run: RunReader, x: str) -> Iterator[ReportFigure]:
    """Yields the scores, the outputs on fixed observations, and the video."""
    try:
        evaluation = scored.shown_evaluation(run)
    except NoData as reason:
        yield _figure("checkpoint-scores", "Checkpoints, scored", left_out_because=str(reason))
        return
    yield _scores_figure(run, evaluation, x)
    yield _figure(
        "evolution",
        "How the agent evolved",
        "On one set of observations, sampled from those episodes. Probabilities are those of the "
        "policy that collects. A recurrent agent meets each observation with no memory.",
        [
            partial(checkpoint_actions_chart, run),
            partial(checkpoint_change_chart, run, x),
            partial(checkpoint_values_chart, run, x),
        ],
    )
    description = evaluation.description
    output = "probabilities while collecting" if description.output == "probability" else "action"
    yield _figure(
        "episodes",
        "One episode of each checkpoint",
        f"The first of those episodes, on one clock. Beside each are its value, and its {output}.",
        video=evaluation.video,
        left_out_because=description.no_video or "no video was made: see evaluate(video=True)",
    )


def score_table(run: RunReader, episodes: "pd.DataFrame") -> Table:
    """Formats each checkpoint's mean return, and its mean of the quantity that `Keep` judges by.

    episodes: what `evaluate` returned. A quantity that it lacks, such as a loss, is left out.
    """
    returns = _scores_of(episodes, RETURN)
    by_title = {"Mean return": returns}
    ledger = Ledger.read(run.path)
    if ledger and ledger.quantity not in (RETURN, None):
        column = quantities.name_of(*quantities.parse(ledger.quantity))
        if ledger.quantity != "episode_length" and f"metric_{column}" in episodes:
            column = f"metric_{column}"  # the info key has the name of another column
        if column in episodes:
            by_title[f"Mean {ledger.quantity}"] = _scores_of(episodes, column)
    header = ["Checkpoint", "Env steps"]
    rows = [[name, f"{steps:,}"] for name, steps in returns["checkpoint", "env_steps"].rows()]
    for title, scores in by_title.items():
        header += [title, f"{scored.CONFIDENCE:.0%} interval"]
        for row in rows:
            row += _score_texts(scores.filter(checkpoint=row[0]))
    return Table("Checkpoints' scores", header, rows)


def _scores_of(episodes: "pd.DataFrame", column: str) -> pl.DataFrame:
    rows = pl.DataFrame({name: episodes[name].tolist() for name in ("checkpoint", *UNITS)})
    # For a key of the info, NaN stands for an episode that did not report it.
    values = pl.Series(episodes[column].to_numpy(float), nan_to_null=column != RETURN)
    rows = rows.with_columns(value=values)
    return scored.scores(rows, is_share=scored.is_share(column, rows))


def _score_texts(score: pl.DataFrame) -> list[str]:
    if not score.height:
        return ["none", "none"]
    row = score.row(0, named=True)
    interval = f"{number(row['low'])} to {number(row['high'])}" if row["count"] > 1 else "none"
    return [number(row["mean"]), interval]


def highest_score_facts(run: RunReader) -> list[Fact]:
    """Names the checkpoint that `evaluate` scored highest, unless that made it the run's best."""
    if scored.best_by_evaluate(run) is not None:
        return []
    try:
        scores = scored.scores(scored.episode_values(run, "episode_return"))
    except NoData:
        return []
    finite = scores.filter(pl.col("mean").is_finite())
    highest = finite.filter(pl.col("mean") == pl.max("mean"))
    if not highest.height:
        return []
    first = highest.row(0, named=True)
    episodes = counted(scored.shown_evaluation(run).description.episodes, "episode")
    text = f"{first['checkpoint']}, with a mean return of {number(first['mean'])} over {episodes}"
    if highest.height > 1:
        text += f", as have {highest.height - 1} more"
    return [Fact("Highest when tested", text)]


def _scores_figure(run: RunReader, evaluation: Evaluation, x: str) -> ReportFigure:
    description = evaluation.description
    episodes = counted(description.episodes, "episode")
    if description.same_starts:
        episodes = f"the same {episodes}"
    policy = f" with {description.policy}" if description.policy else ""
    folder = evaluation.folder.relative_to(run.path).as_posix()
    caption = f"Each played {episodes}{policy} (seed {description.seed}, in {folder})."
    if not description.same_starts:
        caption += " They did not begin alike: the env could not be seeded."

    labels = run.info.labels.metrics
    parameters = [name for name, label in labels.items() if "direction" not in label]
    parameters_last = sorted(scored.quantities(run), key=lambda name: name in parameters)
    panels = [
        partial(checkpoint_scores_chart, run, quantity, x)
        for quantity in parameters_last[:_MAX_QUANTITIES]
    ]
    return _figure("checkpoint-scores", "Checkpoints, scored", caption, panels)
