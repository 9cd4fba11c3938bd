"""Reads which checkpoints a run has on the disk, and which of them is the best."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from tfa_monitor.store import best, evaluations, layout, old_formats
from tfa_monitor.store.archive.contents import is_export
from tfa_monitor.store.kept import Ledger
from tfa_monitor.store.read.evaluations import joint_evaluations
from tfa_monitor.store.read.source import Source


def with_files(table: pl.DataFrame, run_dir: Path) -> pl.DataFrame:
    """Adds to checkpoints.csv each one's `path`, and whether its files are still `kept`."""
    if not table.width:
        return table
    folder = run_dir.resolve() / layout.CHECKPOINT_FOLDER
    kept = _on_disk(run_dir)
    names = table["checkpoint"].to_list()
    return table.with_columns(
        path=pl.Series([str(folder / str(name)) for name in names], dtype=pl.String),
        kept=pl.Series([name in kept for name in names], dtype=pl.Boolean),
    )


def _on_disk(run_dir: Path) -> set[str]:
    return {path.stem for path in (run_dir / layout.CHECKPOINT_FOLDER).glob("*.index")}


def candidates(run_dir: Path) -> Ledger:
    """Returns the checkpoints among which the best is chosen: those that are on the disk now."""
    on_disk = _on_disk(run_dir)
    if not on_disk:
        return Ledger()
    ledger = Ledger.read(run_dir)
    if ledger is None:
        source = Source(run_dir)
        ledger = old_formats.ledger_of_run(run_dir, source.manifest.best_by, source.table)
    if is_export(run_dir):  # it has only the winner's files, but the reason rests on its rivals
        return ledger
    kept = [entry for entry in ledger.kept if layout.checkpoint_name(entry.number) in on_disk]
    return replace(ledger, kept=kept)


def _find_best(run_dir: Path) -> best.Best | None:
    """Returns None if no checkpoint has a score."""
    ledger = candidates(run_dir)
    return best.best(ledger, joint_evaluations(run_dir)) if ledger.kept else None


class BestCheckpoint:
    """Finds a run's best checkpoint once, so that all who ask get the same answer.

    The answer is dropped when that checkpoint has been deleted, or `evaluate` has run since.
    """

    def __init__(self, run_dir: Path) -> None:
        self._run_dir = run_dir
        self._best: best.Best | None = None
        self._evaluations: list[Path] = []

    def get(self) -> best.Best | None:
        """Returns the best checkpoint, or None if none has a score."""
        evaluation_folders = evaluations.folders(self._run_dir)
        if evaluation_folders != self._evaluations or not self._is_on_disk():
            self._best = _find_best(self._run_dir)
            self._evaluations = evaluation_folders
        return self._best

    def _is_on_disk(self) -> bool:
        if self._best is None:
            return False
        return layout.checkpoint_name(self._best.number) in _on_disk(self._run_dir)
