"""Keeps status.json up to date."""

import time
from dataclasses import asdict
from functools import partial

from tfa_monitor.checkpoints.saving.saver import Saver
from tfa_monitor.health.time_spent import TimeSpent
from tfa_monitor.session import open_runs
from tfa_monitor.session.loop_state import LoopState
from tfa_monitor.session.settings import Settings
from tfa_monitor.session.writing.counters import RunCounters
from tfa_monitor.session.writing.outputs import Outputs
from tfa_monitor.store import layout
from tfa_monitor.store.log import Log
from tfa_monitor.store.schema import Counters
from tfa_monitor.store.status import WriterStatus


class StatusFile:
    """Writes how the run is doing, for `tfa-monitor status` and for a worker's learner."""

    def __init__(
        self,
        settings: Settings,
        outputs: Outputs,
        counters: RunCounters,
        loop_state: LoopState,
        saver: Saver | None,
        log: Log,
        time_spent: TimeSpent | None,
    ) -> None:
        self._settings = settings
        self._outputs = outputs
        self._counters = counters
        self._loop_state = loop_state
        self._saver = saver
        self._log = log
        self._time_spent = time_spent

    def write(self, state: str = "running", error: str | None = None) -> None:
        """Writes the file, and waits until that is done. Any thread may call it."""
        self._outputs.writer.call(partial(self._write, self._counters.read(), state, error))
        if self._settings.worker is None:
            return
        # If a worker and its learner take turns in one process, no clock may decide the counts.
        learner = open_runs.find(self._settings.root)
        if learner is not None:
            learner.counters.expire_workers()

    def _write(self, now: Counters, state: str, error: str | None) -> None:
        consistent = self._outputs.last_consistent
        status = WriterStatus(**asdict(consistent.progress), lengths=consistent.lengths)
        status.seconds = now.seconds
        status.train_steps = now.train_steps
        status.wall_time = time.time()
        status.state = state
        status.error = error
        status.limits = self._loop_state.limits
        status.next_checkpoint = self._saver.due if self._saver else {}
        status.iterations = self._outputs.recorder.progress.iterations
        status.first_non_finite = self._outputs.non_finite.first
        status.time_spent = self._time_spent.totals() if self._time_spent else {}
        # A worker restarts from its counts, so they must be those of its rows.
        if self._settings.worker is None:
            status.episodes = now.episodes
            status.env_steps = now.env_steps
        with self._log.best_effort(f"Writing {layout.STATUS}"):
            status.write(self._settings.folder)
