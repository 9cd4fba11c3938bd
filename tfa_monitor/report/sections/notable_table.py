"""Builds the table of a run's notable episodes, with the command that replays each."""

import shlex

import polars as pl

from tfa_monitor.analysis import cached, evaluations
from tfa_monitor.report.table import Table
from tfa_monitor.store import layout, notable
from tfa_monitor.store.best import phase_in_words
from tfa_monitor.store.read.run import RunReader

_MAX_ROWS_PER_REASON = 10
_COMMAND = "tfa-monitor replay RUN_DIR {} MODULE:FUNCTION"


def notable_table(run: RunReader) -> Table:
    """Lists the notable episodes of training, and then those of each evaluation."""
    rows = []
    hidden = 0
    for phase in [run, *evaluations.by_name(run).values()]:
        listed = cached.notable(phase)
        shown = listed.filter(pl.int_range(pl.len()).over("reason") < _MAX_ROWS_PER_REASON)
        hidden += listed.height - shown.height
        for _, reasons in shown.group_by("worker", "episode_id", maintain_order=True):
            rows.append(_row(phase, reasons))
    caption = "To plot one of training's, run tfa-monitor report RUN_DIR --episode ID."
    if hidden:
        caption += f" Run.notable_episodes lists {hidden:,} more."
    header = ["Episode", "Of", "Reason", "What was seen", "To replay it"]
    if not any(command for *_, command in rows):
        header.pop()
        rows = [row[:-1] for row in rows]
        caption += (
            f" {_COMMAND.format('ID')} steps the env through an episode again, if the run was "
            "trained with Monitor(replay=True). None of these has a snapshot of its env."
        )
    return Table("Notable episodes", header, rows, caption)


def _row(run: RunReader, reasons: pl.DataFrame) -> tuple[str, ...]:
    """`reasons` has the rows of `notable_episodes` for one episode."""
    episode = reasons.row(0, named=True)
    worker = episode["worker"]
    whose = phase_in_words(run.tables.phase)
    if worker is not None:
        whose += f", worker {worker!r}"
    seen = "; ".join(reasons["detail"].unique(maintain_order=True))
    if episode["left_out"]:
        seen += f". {episode['left_out']}"
    # An exception came after the last recorded step, and stops the replay by itself.
    steps = reasons.filter(pl.col("reason") != notable.EXCEPTION)["episode_step"].drop_nulls()
    command = _replay_command(run, worker, episode["episode_id"], next(iter(steps), None))
    return str(episode["episode_id"]), whose, ", ".join(reasons["reason"]), seen, command


def _replay_command(run: RunReader, worker: str | None, episode_id: int, step: int | None) -> str:
    """Returns "" if the episode has no snapshot of its env."""
    phase = run.tables.phase
    source = next(source for source in run.sources if source.worker == worker)
    if not (layout.notable_folder(source.folder, phase, episode_id) / layout.REPLAY).is_file():
        return ""
    options = []
    if worker is not None:
        options += ["--worker", worker]
    if phase != "train":
        options += ["--phase", layout.EVAL]
    if name := layout.evaluation_name(phase):
        options += ["--name", name]
    if step is not None:
        options += ["--break-at", str(step)]
    return f"{_COMMAND.format(episode_id)} {shlex.join(options)}".rstrip()
