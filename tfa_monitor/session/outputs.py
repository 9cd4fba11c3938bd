"""All that one open run writes as it goes, and the counters that follow from it."""

import copy
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from tfa_monitor.capture.buffer import StepBuffer, StepCounts
from tfa_monitor.capture.python_buffer import PythonBuffer
from tfa_monitor.checkpoints.retention import Score
from tfa_monitor.checkpoints.state import State
from tfa_monitor.errors import RunFolderError
from tfa_monitor.rows.recorder import Recorded, Recorder, Seen
from tfa_monitor.rows.scalars import ScalarQueue
from tfa_monitor.rows.time_spent import MONITOR, TimeSpent
from tfa_monitor.session.settings import Settings
from tfa_monitor.sinks import MLflow
from tfa_monitor.sinks.csv import CsvSink, require_same_specs
from tfa_monitor.sinks.non_finite import NonFiniteCheck
from tfa_monitor.sinks.tensorboard.mirror import TensorBoardMirror
from tfa_monitor.sinks.user import UserSink
from tfa_monitor.sinks.writer_thread import WriterThread
from tfa_monitor.store import layout, schema
from tfa_monitor.store.log import Log
from tfa_monitor.store.offsets import take_offsets
from tfa_monitor.store.read.workers import WorkerEpisodes
from tfa_monitor.store.rows import Rows
from tfa_monitor.store.schema import Counters
from tfa_monitor.store.status import WriterStatus

if TYPE_CHECKING:
    from tfa_monitor.sinks.mlflow.mirror import MLflowMirror

_TRACKING = "Mirroring to MLflow"


class Outputs:
    """Belongs to the writer thread, but for the counters, the timing, `append` and `snapshot`.

    After a `failure` nothing more is written, and no driver waits for room in its buffer.
    """

    def __init__(self, settings: Settings, state: State, tables: CsvSink, log: Log) -> None:
        self._settings, self.tables, self._log = settings, tables, log
        self._origin = time.monotonic() - state.progress.seconds
        self.failure: BaseException | None = None
        self.writer = WriterThread(self._fail, time.monotonic)
        self.counts = StepCounts(getattr(settings.agent, "train_step_counter", None))
        self.buffers: list[StepBuffer | PythonBuffer] = []
        self.recorder = Recorder(state.progress, self.write, log.warn)
        self.scalars = ScalarQueue(schema.loss_fields(settings.adapter.other_losses))
        self.workers = WorkerEpisodes(settings.folder, state.workers, log, time.monotonic)
        self.tensorboard = TensorBoardMirror(
            settings.root, settings.worker, state.counters, settings.labels.nodes, log
        )
        self.non_finite = NonFiniteCheck(log, state.first_non_finite)
        # These see the workers' episodes too, which are in no table of this process.
        self.followers: list[Callable[[Rows], None]] = [self.tensorboard.write]
        self.after_drain: list[Callable[[int], None]] = []  # each gets the tick
        self.time_spent: TimeSpent | None = None
        self._user_sinks = {
            f"sinks[{index}] ({type(sink).__name__})": UserSink(sink)
            for index, sink in enumerate(settings.sinks)
            if not isinstance(sink, MLflow)
        }
        self._trackers: list[MLflowMirror] = []
        self._drained_tick, self._keeps_order = 0, False
        self._note_whole()

    def start_trackers(self) -> None:
        settings, as_side_job = self._settings, self._log.side_job(_TRACKING)
        for given in (sink for sink in settings.sinks if isinstance(sink, MLflow)):
            from tfa_monitor.sinks.mlflow.mirror import MLflowMirror

            where = settings.root, settings.folder, settings.worker
            self._trackers.append(
                mirror := MLflowMirror(given, *where, self.tables.manifest, self._log)
            )
            self.followers.append(as_side_job(mirror.write))

    def finish_trackers(self) -> None:
        while self._trackers:
            with self._log.side_job(_TRACKING, "and the run's folder is whole"):
                self._trackers.pop().finish()

    def _note_whole(self) -> None:
        """Where all tables last agreed: a failure may leave a block in some and not in others."""
        self._whole_progress = copy.deepcopy(self.recorder.progress)
        self._whole_lengths = dict(self.tables.lengths)

    def _fail(self, error: BaseException) -> None:
        if self.failure is None:
            self.failure = error
            for buffer in self.buffers:
                buffer.close()

    def counters(self, *, may_lag: bool = False) -> Counters:
        """`may_lag` lets the workers' share be a moment old, for a call that comes in each pass."""
        done = self.recorder.recorded
        return self._counters(done, self.counts.read(), may_lag=may_lag)

    def enter(self) -> Counters:
        """The loop has called the monitor. It gives the counters, whose reading it needs anyway."""
        done = self.recorder.recorded
        train_steps, tick, _ = counts = self.counts.read()
        if self.time_spent:
            self.time_spent.enter(tick, train_steps)
        return self._counters(done, counts, may_lag=True)

    def leave(self, activity: int = MONITOR) -> None:
        if self.time_spent:
            self.time_spent.leave(activity)

    @contextmanager
    def timed(self, activity: int = MONITOR) -> Iterator[Counters]:
        """`enter` and `leave`, for a call that does not come at every step."""
        now = self.enter()
        try:
            yield now
        finally:
            self.leave(activity)

    def _counters(
        self, done: Recorded, counts: tuple[int, int, Seen], *, may_lag: bool
    ) -> Counters:
        train_steps, _, seen = counts
        if (own := done.ahead_to(seen)) is None:
            return self.writer.call(self.drain)
        episodes, env_steps = self.workers.totals(may_lag=may_lag)
        return Counters(own[0] + episodes, own[1] + env_steps, train_steps, self._seconds())

    def _seconds(self) -> float:
        return round(time.monotonic() - self._origin, 6)

    def require_sound(self) -> None:
        if self.failure is not None:
            raise RunFolderError(f"recording has failed: {self.failure!r}") from self.failure

    def write(self, rows: Rows) -> None:
        if len(rows):
            for sink in (self.tables.write, self.non_finite.write, *self.followers):
                sink(rows)
            self._to_user_sinks("write", rows)

    def _to_user_sinks(self, method: str, *args: Any) -> None:
        for name, sink in self._user_sinks.items():
            with self._log.side_job(name):
                getattr(sink, method)(*args)

    def drain(self, *last: Rows) -> Counters:
        """Writes every step so far, then `last`. Returns the counters that the tables stand at."""
        train_steps, self._drained_tick, _ = self.counts.read()
        outside = Counters(*self.workers.totals(), train_steps, self._seconds())
        try:
            if self.failure is None:
                queued = list(self.scalars.take(self._drained_tick, self.tables.loss_fields))
                for tick, rows in queued:
                    self.recorder.drain(tick if self._keeps_order else self._drained_tick, outside)
                    self.write(rows)
                self.recorder.drain(self._drained_tick, outside)
                for rows in last:
                    self.write(rows)
                for follow in self.after_drain:
                    follow(self._drained_tick)
                self._note_whole()
        except BaseException as error:
            self._fail(error)
        done = self._whole_progress
        return Counters(done.episodes + outside[0], done.env_steps + outside[1], *outside[2:])

    def keep_metrics_in_order(self) -> None:
        """Otherwise the clock decides how an env's info and other metrics take turns in a table."""
        self.scalars.tick, self._keeps_order = lambda: self.counts.read()[1], True

    def drain_if_crowded(self) -> bool:
        moved = self.counts.read()[1] != self._drained_tick
        crowded = moved and any(4 * b.size() >= b.capacity > 0 for b in self.buffers)
        return bool(crowded and self.drain())

    def catch_up(self, *, at_once: bool = False) -> Counters:
        """Drains, and brings everything that mirrors the tables level with them."""
        now = self.drain()
        try:
            self.tables.require_intact()
        except RunFolderError as error:
            self._fail(error)
        if (rows := self.workers.new_episodes(may_lag=not at_once)) is not None:
            for sink in self.followers:
                sink(rows)
        if self.failure is None:
            self.tensorboard.keep_up(now, at_once=at_once)
        for tracker in self._trackers:
            tracker.evaluations.show_all_before(now[1:3])
        return now

    def flush(self) -> Counters:
        now = self.catch_up(at_once=True)
        self._to_user_sinks("flush")
        return now

    def append(self, rows: Rows) -> None:
        """Rows that do not fit their table are the caller's error, and no failure of the run."""
        self.writer.call(lambda: require_same_specs(self.tables.manifest, rows.table, rows.fields))
        self.writer.call(lambda: self.drain(rows))

    def snapshot(self, score: Score) -> tuple[State, float | None]:
        """Where everything stands, for a checkpoint. Rows that follow are its future."""
        return self.writer.call(lambda: (self._state(), score.take()))

    def _state(self) -> State:
        now, folder = self.flush(), self._settings.folder
        self._log_unrecorded_episodes()
        progress = copy.deepcopy(self._whole_progress)
        progress.seconds, progress.iterations = now.seconds, self.recorder.progress.iterations
        self.tensorboard.is_whole &= self.failure is None  # it may have rows that the tables lack
        return State(
            counters=now,
            progress=progress,
            tables=take_offsets(folder, self._whole_lengths),
            events=take_offsets(folder, self.tensorboard.flush()),
            workers=self.workers.position,
            first_non_finite=self.non_finite.first,
        )

    def write_status(
        self,
        now: Counters,
        state: str,
        error: str | None,
        limits: dict[str, float],
        due: dict[str, float],
    ) -> None:
        status = WriterStatus(**asdict(self._whole_progress), lengths=self._whole_lengths)
        status.seconds, status.train_steps, status.wall_time = (
            now.seconds,
            now.train_steps,
            time.time(),
        )
        status.state, status.error, status.limits, status.next_checkpoint = (
            state,
            error,
            limits,
            due,
        )
        status.iterations = self.recorder.progress.iterations
        status.first_non_finite = self.non_finite.first
        if (
            self._settings.worker is None
        ):  # a worker restarts from its counts, so they are its rows'
            status.episodes, status.env_steps = now[:2]
        with self._log.side_job(f"Writing {layout.STATUS}"):
            status.write(self._settings.folder)

    def _log_unrecorded_episodes(self) -> None:
        counts = [f"{n} ({why})" for why, n in self.recorder.unrecorded_episodes.items() if n]
        if counts:
            self._log.once(f"Episodes with steps but no row, since the start: {', '.join(counts)}.")

    def close(self) -> None:
        self.scalars.is_open = False
        self._to_user_sinks("close")
        self.tensorboard.flush(for_the_last_time=True)
        self.recorder.close()
        self.buffers.clear()
        self._log_unrecorded_episodes()
