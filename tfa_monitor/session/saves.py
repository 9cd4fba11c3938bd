"""Flushes an open run, and saves its checkpoints."""

import threading
from dataclasses import dataclass

import tensorflow as tf

from tfa_monitor.checkpoints.saving import schedule
from tfa_monitor.checkpoints.saving.manager import Manager
from tfa_monitor.checkpoints.saving.saver import Saver
from tfa_monitor.errors import RunFolderError
from tfa_monitor.health.time_spent import SAVING
from tfa_monitor.recording.metric_log import BuiltInMetrics
from tfa_monitor.session.loop_state import LoopState
from tfa_monitor.session.run_guard import RunGuard
from tfa_monitor.session.save_policy import SavePolicy
from tfa_monitor.session.signals.held import SIGNALS
from tfa_monitor.session.status_file import StatusFile
from tfa_monitor.session.writing.counters import RunCounters
from tfa_monitor.session.writing.outputs import Outputs
from tfa_monitor.sinks.mirror import Mirror
from tfa_monitor.store.log import Log
from tfa_monitor.store.schema import Counters
from tfa_monitor.wording import amounts


@dataclass(eq=False, kw_only=True)
class Saves:
    """Flushes and saves, when the script asks or `policy` says so.

    A worker has no `saver` and no `policy`. It only flushes.
    """

    saver: Saver | None
    policy: SavePolicy | None
    outputs: Outputs
    counters: RunCounters
    loop_state: LoopState
    metric_log: BuiltInMetrics
    status: StatusFile
    guard: RunGuard
    mirror: Mirror | None
    log: Log

    def flush(self) -> Counters:
        """Writes every row so far, and returns the counters that they lead to."""
        self.guard.require_open()
        self._log_metrics()
        now = self.outputs.writer.call(self.outputs.flush)
        self.status.write()
        self.guard.require_working()
        return now

    def catch_up(self) -> None:
        """Writes the rows that wait. It logs no metric, so looking at a run changes no table."""
        self.outputs.writer.call(self.outputs.catch_up)
        self.status.write()

    def each_second(self) -> None:
        """Does the writer thread's periodic work."""
        self.catch_up()
        if self.policy and not self.loop_state.has_safe_points:
            self.policy.warn_if_long_overdue(self.counters.read(), self.log)

    def save_manually(
        self, number: int = 0, options: tf.train.CheckpointOptions | None = None
    ) -> str:
        """Saves because the script asks, and returns the checkpoint's path."""
        self.guard.require_open()
        return self._save("manual", number, options)

    def save_if_changed(self, reason: str, *, in_a_crash: bool = False) -> None:
        """Flushes, and saves unless the newest checkpoint holds everything already."""
        now = self.flush()
        if self.saver is None or self.policy is None:
            return
        if self.saver.is_current(now, self.loop_state.iterations_to_save(), reason):
            return
        if not in_a_crash or self.policy.has_work_to_keep(now):
            self._save_unless_diverged(reason, in_a_crash=in_a_crash)

    def save_at_safe_point(self, now: Counters) -> None:
        """Saves if a save is due."""
        if self.policy and (reason := self.policy.reason_at_safe_point(now)):
            self._save_unless_diverged(reason)

    def save_without_safe_points(self, now: Counters) -> None:
        """Saves if a save is due and the script has no safe points at which to make it."""
        if self.policy is None or self.loop_state.has_safe_points:
            return
        # A save beside the thread that trains could catch its weights in mid-update.
        if threading.current_thread() is not self.loop_state.thread:
            return
        if reason := self.policy.reason_without_safe_points(now):
            self._save_unless_diverged(reason)

    def before_evaluating(self, *, trust_step_counter: bool = True) -> None:
        """Copies the weights that are about to be evaluated, in case they are the best so far."""
        if self.saver is not None and not self.outputs.is_called_by_a_sink():
            with self.log.best_effort("Copying the weights for an evaluation"):
                self.saver.records.before_evaluating(trust_step_counter=trust_step_counter)

    def checkpoint_manager(self) -> Manager:
        """Builds a `tf.train.CheckpointManager` that saves and restores through this run."""
        saver = self._require_saver()
        return Manager(
            saver, self.save_manually, lambda: saver.restore_latest(self.counters.read())
        )

    def is_overdue(self) -> bool:
        """Says whether a save is due in a script that has no safe points."""
        return self.policy is not None and self.policy.is_overdue(self.counters.read())

    def warn_if_never_due(self, limits: dict[str, float], now: Counters) -> None:
        """Warns if a loop with these limits will end before its first save."""
        if self.saver and schedule.never_due(self.saver.due, limits, now):
            self.log.warn(
                f"No save falls due before the loop ends at {amounts(limits, ' or ')}: the next is "
                f"at {amounts(self.saver.due, ' or ')}. A kill would lose all of it; lower "
                "checkpoint_every."
            )

    def warn_at_end(self) -> None:
        """Warns of saved state that the script never took, and of a score that it never logged."""
        if self.saver and self.counters.has_moved():
            self.saver.warn_at_close()

    def _save_unless_diverged(self, reason: str, *, in_a_crash: bool = False) -> None:
        try:
            self._save(reason, in_a_crash=in_a_crash)
        except FloatingPointError as error:
            self.log.warn(f"Training has diverged: {error}.")

    def _save(
        self,
        reason: str,
        number: int = 0,
        options: tf.train.CheckpointOptions | None = None,
        *,
        in_a_crash: bool = False,
    ) -> str:
        if self.outputs.is_called_by_a_sink():
            raise RuntimeError("a sink cannot save a checkpoint: its rows are still being written")
        self._log_metrics()
        with SIGNALS.postponed(), self.counters.timed(SAVING):
            path = self._require_saver().save(reason, number, options, in_a_crash=in_a_crash)
        self.status.write()
        if self.mirror:
            self.mirror.copy_soon()
        self.guard.after_save()
        return path

    def _require_saver(self) -> Saver:
        if self.saver is None:
            raise RunFolderError("a worker has no checkpoints: its learner saves them")
        return self.saver

    def _log_metrics(self) -> None:
        # For an exact resume, only the safe points may decide which rows there are.
        if not (self.metric_log.by_counts and self.loop_state.has_safe_points):
            self.metric_log.log(self.counters.read())
