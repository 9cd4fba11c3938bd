"""Keeps checkpoints/ and its kept.json in step with the ledger of kept checkpoints."""

from dataclasses import replace
from pathlib import Path

from tfa_monitor.checkpoints.directory import CheckpointDirectory
from tfa_monitor.checkpoints.saving import retention
from tfa_monitor.options import Keep, Labels
from tfa_monitor.store import best, evaluations, layout
from tfa_monitor.store.kept import KeptCheckpoint, Ledger
from tfa_monitor.store.log import Log
from tfa_monitor.store.read.evaluations import joint_evaluations


class KeptCheckpoints:
    """The checkpoints that one run keeps. The ledger's last entry is where the run stands.

    earlier: the ledger of the checkpoint that the run resumes from.
    """

    def __init__(
        self, run_dir: Path, earlier: Ledger, keep: Keep, labels: Labels, log: Log
    ) -> None:
        self._run_dir = run_dir
        self.keep = keep
        self._log = log
        self.directory = CheckpointDirectory(run_dir)
        self._evaluation_folders: list[Path] = []
        self._contests: list[best.JointEvaluation] = []
        self.ledger = retention.ledger_at_start(self._without_deleted(earlier), keep, labels)
        if self.ledger.kept:
            self.ledger.write(run_dir)

    def _without_deleted(self, ledger: Ledger) -> Ledger:
        self.directory.listing.refresh()
        committed = self.directory.listing.committed
        return replace(ledger, kept=[entry for entry in ledger.kept if entry.number in committed])

    def update_scores(self, ledger: Ledger) -> None:
        """Takes a ledger with the same checkpoints, and perhaps new scores."""
        if ledger != self.ledger and ledger.kept:
            with self._log.best_effort("Noting an evaluation's score"):
                ledger.write(self._run_dir)
        self.ledger = ledger

    def ledger_with(self, entry: KeptCheckpoint) -> Ledger:
        """Returns the ledger as it will be once `entry` is saved, less what that pushes out."""
        ledger = self._without_deleted(self.ledger)
        ledger = replace(ledger, kept=[*ledger.kept, entry])
        self._read_contests()
        return replace(ledger, kept=retention.survivors(ledger, self.keep, self._contests))

    def _read_contests(self) -> None:
        """Reads the results of `evaluate` if there are new ones. A result never changes."""
        with self._log.best_effort(f"Reading {layout.EVALUATIONS}/"):
            folders = evaluations.folders(self._run_dir)
            if folders != self._evaluation_folders:
                self._contests = joint_evaluations(self._run_dir)
                self._evaluation_folders = folders

    def best(self) -> best.Best | None:
        return best.best(self.ledger, self._contests)

    def publish(self, ledger: Ledger) -> None:
        """Takes the ledger of a checkpoint that is now on disk, and makes that the latest."""
        self.ledger = ledger
        self.directory.publish([entry.number for entry in ledger.kept])

    def prune(self, *, drops_latest_large_file: bool) -> None:
        """Writes kept.json, and then deletes the files that it no longer needs."""
        self.ledger.write(self._run_dir)
        kept = self.ledger.kept
        numbers = [entry.number for entry in kept]
        needed = [layout.checkpoint_number(name) or 0 for entry in kept for name in entry.needs]
        resumable = kept[:-1] if drops_latest_large_file else kept
        with_large_file = retention.with_large_files(resumable, self.keep)
        self.directory.prune([*numbers, *needed], [*with_large_file, *needed])
