"""`Monitor.iterations` and `Monitor.end_iteration`."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from tfa_monitor.adapters.envs.signal_guard import WorkerSignalGuard
from tfa_monitor.session import open_runs
from tfa_monitor.session.loop_state import LoopState
from tfa_monitor.session.progress_bar import ProgressBar
from tfa_monitor.session.safe_point import SafePoint
from tfa_monitor.session.saves import Saves
from tfa_monitor.session.signals.held import SIGNALS
from tfa_monitor.session.writing.counters import RunCounters
from tfa_monitor.store import layout
from tfa_monitor.store.schema import Counters

PAUSED_STATUS = 75  # EX_TEMPFAIL: not done, run it again


class Loop:
    """Runs the script's iterations. A signal or a pause request takes effect between two of them.

    drain_soon: asks for the buffered steps to be written, and does not wait.
    recent_return: gives the return that the progress bar shows.
    """

    def __init__(
        self,
        folder: Path,
        state: LoopState,
        counters: RunCounters,
        safe_point: SafePoint,
        saves: Saves,
        *,
        drain_soon: Callable[[], None],
        recent_return: Callable[[], float | None],
    ) -> None:
        self._folder = folder
        self._state = state
        self._counters = counters
        self._safe_point = safe_point
        self._saves = saves
        self._drain_soon = drain_soon
        self._recent_return = recent_return
        self._bar: ProgressBar | None = None  # only while `iterations` runs
        self._has_delayed_pause = False
        self._pause_request = folder / layout.PAUSE_REQUEST
        self._pause_request_name = os.fspath(self._pause_request)  # it is looked for often
        self._env_workers = WorkerSignalGuard(folder)
        # An earlier process may have left both of these files.
        self._pause_request.unlink(missing_ok=True)
        self._env_workers.deactivate()

    def iterations(self, limits: dict[str, float]) -> Iterator[int]:
        """Returns an iterator over the iterations' numbers, which ends at the first of `limits`."""
        self._state.handled_error = sys.exception()
        now = self._counters.read()
        if not _has_reached(limits, self._state.by_unit(now)):
            self._saves.warn_if_never_due(limits, now)
        return self._iterate(limits)

    def end_iteration(self, hold_signals: bool) -> None:
        """Ends one iteration of the script's own loop."""
        self._state.has_safe_points = True
        if self._bar is None:  # inside `iterations` it only adds a safe point
            self._state.finish_iteration()
            if hold_signals:
                SIGNALS.hold(self._env_workers.mark_pausing)
        self._between_iterations()

    def close_bar(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def close(self) -> None:
        """Lets signals take their usual course again, in the envs' processes too."""
        try:
            self._env_workers.deactivate()
        finally:
            self._stop()

    def _iterate(self, limits: dict[str, float]) -> Iterator[int]:
        state = self._state
        state.limits = limits
        state.has_safe_points = True
        state.thread = threading.current_thread()
        position = state.by_unit(self._safe_point.before_first_iteration())
        bar = ProgressBar(limits, position, self._recent_return)
        self._bar = bar
        SIGNALS.hold(self._env_workers.mark_pausing)
        try:
            while not _has_reached(limits, position):
                yield state.begin_iteration()
                state.finish_iteration()
                position = state.by_unit(self._between_iterations())
                bar.show(position)
            self.close_bar()
            if self._counters.final is None:
                self._saves.save_if_changed("exit")
            open_runs.obey_pending_signal(self._folder)
        except GeneratorExit:  # a `break`, which cannot be told from an exception in the body
            state.leave_iteration()
            self._drain_soon()
            raise
        finally:
            self._stop()

    def _between_iterations(self) -> Counters:
        now = self._safe_point.after_iteration()
        if SIGNALS.pending:
            self._pause(SIGNALS.pending.name)
        elif os.access(self._pause_request_name, os.F_OK):
            self._pause("pause")
        return now

    def _pause(self, reason: str) -> None:
        # Another run of this thread gets one iteration in which to come to its own safe point.
        if not self._has_delayed_pause and open_runs.another_is_mid_iteration(self._folder):
            self._has_delayed_pause = True
            self._saves.save_if_changed(reason)
            return
        open_runs.obey_pending_signal(self._folder)
        self._pause_request.unlink()
        open_runs.pause_together(self._folder, reason)
        raise SystemExit(PAUSED_STATUS)

    def _stop(self) -> None:
        self._state.is_in_body = False
        self.close_bar()
        SIGNALS.release(self._env_workers.mark_pausing)


def _has_reached(limits: dict[str, float], position: dict[str, float]) -> bool:
    for unit, limit in limits.items():  # noqa: SIM110 (quicker than any(), and runs each iteration)
        if position[unit] >= limit:
            return True
    return False
