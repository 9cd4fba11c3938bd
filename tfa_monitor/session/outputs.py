"""All that one open run writes as it goes, and the counters that follow from it."""

import copy
import time
from collections.abc import Callable
from typing import Any

from tfa_monitor.capture.buffer import StepBuffer, StepCounts
from tfa_monitor.checkpoints.retention import Score
from tfa_monitor.checkpoints.state import State
from tfa_monitor.errors import RunFolderError
from tfa_monitor.rows.recorder import Recorder
from tfa_monitor.rows.scalars import ScalarQueue
from tfa_monitor.session.settings import Settings
from tfa_monitor.sinks.csv import CsvSink
from tfa_monitor.sinks.non_finite import NonFiniteCheck
from tfa_monitor.sinks.tensorboard.projector import Projector
from tfa_monitor.sinks.tensorboard.sink import TensorBoardSink
from tfa_monitor.sinks.user import UserSink
from tfa_monitor.sinks.writer_thread import WriterThread
from tfa_monitor.store import layout
from tfa_monitor.store.log import Log
from tfa_monitor.store.offsets import take_offsets
from tfa_monitor.store.read.workers import WorkerEpisodes
from tfa_monitor.store.rows import Rows
from tfa_monitor.store.schema import Counters


class Outputs:
    """Belongs to the writer thread, but for `counters`, `append`, `snapshot` and `scalars`.

    After a failure nothing more is written, and no driver waits for room in its buffer.
    """

    def __init__(self, settings: Settings, state: State, tables: CsvSink, log: Log) -> None:
        self._settings, self.tables, self._log = settings, tables, log
        self._origin = time.monotonic() - state.progress.seconds
        self.writer = WriterThread()
        self.counts = StepCounts(getattr(settings.agent, "train_step_counter", None))
        self.buffers: list[StepBuffer] = []
        self.recorder = Recorder(state.progress, self.write)
        self.scalars = ScalarQueue(tables.manifest.tables[layout.LOSSES])
        self.workers = WorkerEpisodes(settings.folder, state.workers)
        self.tensorboard_folder = folder = layout.tensorboard_folder(settings.root, settings.worker)
        self.tensorboard = TensorBoardSink(folder, state.counters, time.monotonic)
        self.projector = Projector(settings.folder, folder, settings.labels.nodes)
        self.non_finite = NonFiniteCheck(log, state.first_non_finite)
        # These see the workers' episodes too, which are in no table of this process.
        self.followers: list[Callable[[Rows], None]] = [self.tensorboard.write]
        self._user_sinks = {
            f"sinks[{index}] ({type(sink).__name__})": UserSink(sink)
            for index, sink in enumerate(settings.sinks)
        }
        self._drained_tick = 0

    def counters(self) -> Counters:
        done = self.recorder.recorded
        train_steps, _, endings, steps = self.counts.read()
        if endings > done.endings_seen and done.next_ending_may_not_count:
            self.writer.call(self.drain)
            done, endings, steps = self.recorder.recorded, 0, 0
        worker_episodes, worker_steps = self.workers.totals()
        return Counters(
            done.episodes + max(endings - done.endings_seen, 0) + worker_episodes,
            done.env_steps + max(steps - done.steps_seen, 0) + worker_steps,
            train_steps,
            self._seconds(),
        )

    def _seconds(self) -> float:
        return round(time.monotonic() - self._origin, 6)

    def require_sound(self) -> None:
        if (failure := self.writer.failure) is not None:
            raise RunFolderError(f"recording has failed: {failure!r}") from failure

    def write(self, rows: Rows) -> None:
        if len(rows):
            for sink in (
                self.tables.write,
                self.non_finite.write,
                self.projector.write,
                *self.followers,
            ):
                sink(rows)
            self._to_user_sinks("write", rows)

    def _to_user_sinks(self, method: str, *args: Any) -> None:
        for name, sink in self._user_sinks.items():
            with self._log.side_job(name):
                getattr(sink, method)(*args)

    def drain(self) -> Counters:
        """Writes every step so far, and returns the counters that the tables then stand at."""
        train_steps, self._drained_tick, _, _ = self.counts.read()
        outside = Counters(*self.workers.totals(), train_steps, self._seconds())
        try:
            if self.writer.failure is None:
                self.recorder.drain(self._drained_tick, outside)
                for rows in self.scalars.take():
                    self.write(rows)
        except BaseException as error:
            self.writer.failure = error
        for buffer in self.buffers if self.writer.failure else ():
            buffer.close()
        done = self.recorder.recorded
        return Counters(done.episodes + outside[0], done.env_steps + outside[1], *outside[2:])

    def drain_if_crowded(self) -> bool:
        moved = self.counts.read()[1] != self._drained_tick
        crowded = moved and any(4 * b.size() >= b.capacity > 0 for b in self.buffers)
        return bool(crowded and self.drain())

    def follow_workers(self) -> None:
        if (rows := self.workers.new_episodes()) is not None:
            for sink in self.followers:
                sink(rows)

    def flush(self) -> Counters:
        now = self.drain()
        self.require_sound()
        self.follow_workers()
        self.tensorboard.flush()
        self._to_user_sinks("flush")
        return now

    def append(self, rows: Rows) -> None:
        """Writes `rows` after every step so far."""
        self.writer.call(self.drain)
        self.writer.call(lambda: self.write(rows))

    def snapshot(self, score: Score) -> tuple[State, float | None]:
        """Where everything stands, for a checkpoint. Rows that follow are its future."""
        return self.writer.call(lambda: (self._state(), score.take()))

    def _state(self) -> State:
        now, folder = self.flush(), self._settings.folder
        self.log_unrecorded_episodes()
        self.projector.export(unless_fresh=True)
        self.recorder.progress.seconds = now.seconds
        return State(
            counters=now,
            progress=copy.deepcopy(self.recorder.progress),
            tables=take_offsets(folder, layout.table_files(folder)),
            events=take_offsets(folder, layout.event_files(self.tensorboard_folder)),
            workers=self.workers.position,
            first_non_finite=self.non_finite.first,
        )

    def log_unrecorded_episodes(self) -> None:
        counts = [f"{n} ({why})" for why, n in self.recorder.unrecorded_episodes.items() if n]
        if counts:
            self._log.once(f"Episodes with steps but no row, since the start: {', '.join(counts)}.")

    def close(self) -> None:
        self._to_user_sinks("close")
        self.projector.export()
        self.recorder.close()
        self.log_unrecorded_episodes()
