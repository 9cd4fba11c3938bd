"""One open run: its parts, and how it closes."""

import sys
import traceback
from contextlib import ExitStack
from dataclasses import dataclass, field

from tfa_monitor.checkpoints.saving import schedule
from tfa_monitor.recording.losses import Losses
from tfa_monitor.session import checkpointer_hooks, open_runs
from tfa_monitor.session.attaching.attachments import Attachments
from tfa_monitor.session.attaching.evaluator import Evaluator
from tfa_monitor.session.loop import Loop
from tfa_monitor.session.loop_state import LoopState
from tfa_monitor.session.run_guard import RunGuard
from tfa_monitor.session.saves import Saves
from tfa_monitor.session.script_checkpointers import ScriptCheckpointers
from tfa_monitor.session.settings import Settings
from tfa_monitor.session.signals.held import SIGNALS
from tfa_monitor.session.status_file import StatusFile
from tfa_monitor.session.user_records import UserRecords
from tfa_monitor.session.writing.counters import RunCounters
from tfa_monitor.session.writing.outputs import Outputs
from tfa_monitor.session.writing.recent import RecentEpisodes
from tfa_monitor.store.log import Log


def _last_uncaught_error() -> BaseException | None:
    error: BaseException | None = getattr(sys, "last_value", None)
    return error


@dataclass(eq=False, kw_only=True)
class Session:
    """Owns the parts of a run, and closes them: once, and at the latest at exit.

    `opening.build.open_session` builds it. No part knows the session.

    cleanup: undoes what opening did to the script's objects, and releases the folder's lock.
    earlier_crash: an uncaught exception from before the run opened, as in a notebook.
    """

    settings: Settings
    resumed_from: str | None
    log: Log
    outputs: Outputs
    counters: RunCounters
    recent: RecentEpisodes
    loop_state: LoopState
    status: StatusFile
    guard: RunGuard
    saves: Saves
    attachments: Attachments
    evaluator: Evaluator
    records: UserRecords
    losses: Losses
    loop: Loop
    script_checkpointers: ScriptCheckpointers | None
    cleanup: ExitStack
    earlier_crash: BaseException | None = field(default_factory=_last_uncaught_error)

    @property
    def is_closed(self) -> bool:
        return self.counters.final is not None

    def close(self) -> None:
        """Ends the run. If the script calls this while it handles an exception, that ends it."""
        error = sys.exception()
        self.end(None if error is self.loop_state.handled_error else error)

    def close_at_exit(self) -> None:
        """Ends a run that the script has left open."""
        crash = _last_uncaught_error()
        self.end(None if crash is self.earlier_crash else crash)

    def close_for_takeover(self) -> None:
        """Pauses the run, because a newer Monitor opens its folder."""
        # Unless the run stands at a safe point, a notebook's cell may have died anywhere.
        state = self.loop_state
        is_at_safe_point = state.last_safe_point is not None and not state.is_mid_iteration
        self._close("takeover", "paused", in_a_crash=not is_at_safe_point)

    def pause(self, reason: str) -> None:
        """Saves and closes at a safe point. `reason` goes into checkpoints.csv."""
        self._close(reason, "paused")

    def end(self, error: BaseException | None) -> None:
        """Closes the run as finished, as paused by a signal, or as failed with `error`."""
        is_clean = error is None or (isinstance(error, SystemExit) and not error.code)
        if is_clean and not self.is_closed:
            open_runs.obey_pending_signal(self.settings.folder)
        if open_runs.all_runs() == [self]:
            SIGNALS.pending = None  # or it would pause the next run of this process
        stopped_by = SIGNALS.stopped_by(error)
        if stopped_by is not None:
            self._close(stopped_by.name, "paused", None if is_clean else error, in_a_crash=True)
        elif is_clean:
            self._close("exit", "finished")
        else:
            self._close("exception", "failed", error, in_a_crash=True)

    def _close(
        self,
        reason: str,
        state: str,
        error: BaseException | None = None,
        *,
        in_a_crash: bool = False,
    ) -> None:
        """Saves for `reason`, and leaves the run in `state`. It never raises on top of `error`."""
        if not open_runs.remove(self):
            return
        self.loop.close_bar()
        # The callbacks run from the last to the first, each even if another has failed.
        with SIGNALS.postponed(), ExitStack() as finally_:
            finally_.callback(self.outputs.mlflow.finish)
            finally_.callback(open_runs.update_signal_guard)
            finally_.callback(self.cleanup.close)
            if self.saves.mirror:  # while the folder is still locked
                finally_.callback(self.saves.mirror.finish)
            finally_.callback(checkpointer_hooks.update)
            finally_.callback(self.settings.objects.hyperparameters.remember)
            try:
                if state == "failed":
                    self.outputs.writer.call(self.outputs.mark_exception)
                self._save_and_stop_writing(reason, in_a_crash)
            except BaseException as failure:
                self._report_end("failed", error or failure)
                if error is None:
                    raise
                error.add_note(f"While closing, tfa_monitor failed too: {failure!r}")
            else:
                self._report_end(state, error)

    def _save_and_stop_writing(self, reason: str, in_a_crash: bool) -> None:
        writer = self.outputs.writer
        with ExitStack() as finally_:
            finally_.callback(self.counters.freeze)
            finally_.callback(writer.stop)
            finally_.callback(writer.call, self.outputs.close)
            finally_.callback(writer.call, self.attachments.close)
            was_overdue = self.saves.is_overdue()
            if in_a_crash:
                self.loop_state.fail_iteration()
            else:
                self.loop_state.leave_iteration()
            self.saves.save_if_changed(reason, in_a_crash=in_a_crash)
        if reason == "exit":
            if was_overdue:
                self.log.warn(schedule.OVERDUE)
            self.attachments.warn_at_end(is_resumed=self.resumed_from is not None)
            self.saves.warn_at_end()

    def _report_end(self, state: str, error: BaseException | None) -> None:
        now = self.counters.read()
        cause = None
        if state == "failed" and error is not None:
            self.log.info("".join(traceback.format_exception(error)), "ERROR")
            cause = f"{type(error).__name__}: {error}"
            self.attachments.explain(error)
        self.status.write(state, cause)
        say = self.log.announce if state == "paused" else self.log.info
        say(f"{state.capitalize()} at {now.episodes:,} episodes and {now.env_steps:,} env steps.")
