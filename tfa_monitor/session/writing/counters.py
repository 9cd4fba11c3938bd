"""The run's counters as of now, read without waiting for the writer thread."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter

from tfa_monitor.health.time_spent import MONITOR, TimeSpent
from tfa_monitor.recording.counts import CountsNow
from tfa_monitor.recording.rows.counts import WrittenCounts
from tfa_monitor.session.writing.outputs import Outputs
from tfa_monitor.store.schema import Counters

_OLDEST_READING_SECONDS = 0.001  # other threads may be moving the counts


class _LatestReading(threading.local):
    """The counts that this thread last read in `enter`, and when it then left the monitor."""

    counts: CountsNow
    read_at = -math.inf
    left_at = -math.inf


class RunCounters:
    """Adds up the written steps, the buffered ones and the workers'. Any thread may call it.

    It also tells `time_spent` when the script enters and leaves the monitor, since that needs the
    same reading.

    at_start: the counters as the run opened.
    final: the counters as it closed, or None while it is open.
    """

    def __init__(self, outputs: Outputs, time_spent: TimeSpent | None) -> None:
        self._outputs = outputs
        self._recorder = outputs.recorder
        self._step_counts = outputs.step_counts
        self._workers = outputs.workers
        self._time_spent = time_spent
        self._quickest_op_seconds = outputs.step_counts.quickest_op_seconds()
        self._latest = _LatestReading()
        self.at_start = outputs.at_start
        self.final: Counters | None = None

    def read(self, *, may_lag: bool = False) -> Counters:
        """Returns the counters.

        may_lag: lets the workers' share be a moment old, for a call that comes in each iteration.
        """
        if self.final is not None:
            return self.final
        written = (
            self._recorder.written_counts
        )  # first, so that it is never ahead of the steps taken
        return self._add_up(written, self._step_counts.read(), may_lag)

    def enter(self, taken: CountsNow | None = None) -> Counters:
        """Notes that the script has called the monitor, and returns the counters.

        taken: the counts, if a graph has just read them.
        """
        written = self._recorder.written_counts
        if taken is None:
            taken = self._read_unless_just_read()
        else:  # the graph may go on to move them
            self._latest.read_at = -math.inf
        if self._time_spent and not self._outputs.is_called_by_a_sink():
            self._time_spent.enter(taken.sequence_number, taken.train_steps)
        return self._add_up(written, taken, may_lag=True)

    def _read_unless_just_read(self) -> CountsNow:
        """Reads the counts, unless the script has had no time for an op since it left the monitor.

        Most iterations end with `record_losses`, and then its reading serves the safe point too.
        """
        latest = self._latest
        now = perf_counter()
        has_had_time = now - latest.left_at >= self._quickest_op_seconds
        if has_had_time or now - latest.read_at > _OLDEST_READING_SECONDS:
            latest.counts = self._step_counts.read()
            latest.read_at = now
        return latest.counts

    def leave(self, activity: int = MONITOR) -> None:
        """Notes that the call is over, and that its time went to `activity`."""
        if self._time_spent and not self._outputs.is_called_by_a_sink():
            self._time_spent.leave(activity)
        self._latest.left_at = perf_counter()

    @contextmanager
    def timed(self, activity: int = MONITOR) -> Iterator[Counters]:
        """Does `enter` and `leave`. It costs more than they do, so keep it off hot paths."""
        now = self.enter()
        try:
            yield now
        finally:
            self.leave(activity)

    def has_moved(self) -> bool:
        """Says whether a step or an update was taken since the run opened."""
        return self.read().counts != self.at_start.counts

    def raw_counts(self) -> object:
        """Returns a value that changes with each step and update. Unlike `read`, it never waits."""
        return self._step_counts.read()

    def expire_workers(self) -> None:
        """Makes the next reading look at the workers' files, even if it may lag."""
        self._workers.expire()

    def freeze(self) -> None:
        """Sets `final`, which `read` returns from now on."""
        self.final = self.read()

    def _add_up(self, written: WrittenCounts, taken: CountsNow, may_lag: bool) -> Counters:
        own = written.including_buffered(taken.step_types)
        if own is None:  # the steps' types alone do not say which of them count
            drained = self._outputs.writer.call(self._outputs.drain)
            return drained._replace(train_steps=taken.train_steps)
        episodes, env_steps = own
        worker_episodes, worker_env_steps = self._workers.totals(may_lag=may_lag)
        return Counters(
            episodes + worker_episodes,
            env_steps + worker_env_steps,
            taken.train_steps,
            self._outputs.seconds(),
        )
