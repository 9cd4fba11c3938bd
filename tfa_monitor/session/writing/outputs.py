"""Takes an open run's steps and scalars to its tables, and to everything that follows them."""

import copy
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from tfa_monitor.checkpoints.state import RunState
from tfa_monitor.errors import RunFolderError
from tfa_monitor.recording.attachment import Attachment
from tfa_monitor.recording.buffer import StepBuffer
from tfa_monitor.recording.counts import StepCounts
from tfa_monitor.recording.notable.keeper import NotableKeeper
from tfa_monitor.recording.rows.counts import WrittenCounts
from tfa_monitor.recording.rows.plan import Block, RowPlan
from tfa_monitor.recording.rows.preview import Preview
from tfa_monitor.recording.rows.recorder import Recorder
from tfa_monitor.recording.rows.scalars import ScalarQueue
from tfa_monitor.recording.rows.steps import BlockRows
from tfa_monitor.session.settings import Settings
from tfa_monitor.sinks.csv import CsvSink, require_same_specs
from tfa_monitor.sinks.mlflow.mirrors import MLflowMirrors
from tfa_monitor.sinks.non_finite import NonFiniteCheck
from tfa_monitor.sinks.tensorboard.mirror import TensorBoardMirror
from tfa_monitor.sinks.user import UserSinks
from tfa_monitor.sinks.writer_thread import WriterThread
from tfa_monitor.store import layout, policy_names, schema
from tfa_monitor.store.log import Log
from tfa_monitor.store.notable import SavedPhase
from tfa_monitor.store.read import notable
from tfa_monitor.store.read.source import Source
from tfa_monitor.store.read.workers import WorkerEpisodes
from tfa_monitor.store.rows import Rows
from tfa_monitor.store.schema import Counters
from tfa_monitor.store.status import Progress


class ConsistentPoint(NamedTuple):
    """A point at which all tables agree. A failure may leave steps in some and not in others."""

    progress: Progress
    lengths: dict[str, int]


class Outputs:
    """Drains the steps' buffers and the scalars' queue into rows, and hands the rows to each sink.

    Its methods belong to the writer thread, unless they say otherwise. After a `failure` nothing
    more is written. The steps are still counted, so that a last checkpoint has true counters, and
    no driver waits for room in its buffer.

    state: where the run continues from.
    on_first_progress: is called once, when the first step or update has been counted.
    """

    def __init__(
        self,
        settings: Settings,
        state: RunState,
        tables: CsvSink,
        tensorboard: TensorBoardMirror,
        mlflow: MLflowMirrors,
        log: Log,
        on_first_progress: Callable[[], None],
    ) -> None:
        self._log = log
        self._clock_origin = time.monotonic() - state.progress.seconds
        self._on_first_progress: Callable[[], None] | None = on_first_progress
        self.writer = WriterThread(self._stop_draining, time.monotonic)
        self.failure: BaseException | None = None
        self._can_drain = True
        self._drained_up_to = 0  # a sequence number
        self._keeps_metrics_in_order = False

        # Where rows come from.
        self.step_counts = StepCounts(settings.train_step_counter)
        self.recorder = Recorder(state.progress, self.write, log.warn)
        self.scalars = ScalarQueue(schema.loss_fields(settings.adapter.other_losses))
        self.workers = WorkerEpisodes(settings.folder, state.workers, log, time.monotonic)
        self._buffers: dict[StepBuffer, RowPlan] = {}

        # Where they go.
        self.tables = tables
        self.tensorboard = tensorboard
        self.mlflow = mlflow
        self.non_finite = NonFiniteCheck(log, state.first_non_finite)
        self.notable = NotableKeeper(
            settings.folder,
            tables.manifest,
            partial(_saved_notable, settings, state),
            self.recorder.open_episode_ids,
            log,
        )
        self.recorder.row_followers.append(self._look_for_notable)
        self._user_sinks = UserSinks(settings.sinks, log)
        self._row_subscribers: list[Callable[[Rows], None]] = [tensorboard.write, mlflow.write]
        self._drain_subscribers: list[Callable[[int], None]] = []

        self.last_consistent = self._consistent_point()
        train_steps = self.step_counts.read().train_steps
        self.at_start = _with_own_counts(self._outside_counters(train_steps), state.progress)

    def subscribe_to_steps(self, subscriber: Callable[[RowPlan, Block], None]) -> None:
        """Has `subscriber` called with each block of steps, before its rows are made."""
        self.recorder.followers.append(subscriber)

    def subscribe_to_rows(self, subscriber: Callable[[Rows], None]) -> None:
        """Has `subscriber` called with all rows that are written, and the workers' episodes."""
        self._row_subscribers.append(subscriber)

    def subscribe_to_drains(self, subscriber: Callable[[int], None]) -> None:
        """Has `subscriber` called after each drain, with the last step's sequence number."""
        self._drain_subscribers.append(subscriber)

    def connect(self, attachment: Attachment) -> None:
        """Drains an attachment's buffers from now on."""
        for buffer in attachment.buffers:
            self._buffers[buffer] = attachment.plan
            self.recorder.add(attachment.plan, buffer.take, buffer.written)

    def disconnect(self, attachment: Attachment) -> None:
        """Writes an attachment's last steps, and closes its observer."""
        self.drain()
        self.recorder.remove(attachment.plan)
        for buffer in attachment.buffers:
            del self._buffers[buffer]
        attachment.close()

    def keep_metrics_in_order(self) -> None:
        """Orders an env's info and other metrics by their steps, and not by the clock."""
        self.scalars.keep_in_order(lambda: self.step_counts.read().sequence_number)
        self._keeps_metrics_in_order = True

    def seconds(self) -> float:
        """Returns the running time, summed over resumes. Any thread may call it."""
        return round(time.monotonic() - self._clock_origin, 6)

    def is_called_by_a_sink(self) -> bool:
        """Says whether the caller is one of the user's sinks. Any thread may call it."""
        return self._user_sinks.is_calling and self.writer.is_this_thread()

    def append(self, rows: Rows) -> None:
        """Writes `rows` after every step so far, and waits. Any thread may call it."""
        # Rows that do not fit their table are the caller's error, and no failure of the run.
        self.writer.call(lambda: require_same_specs(self.tables.manifest, rows.table, rows.fields))
        self.writer.call(lambda: self.drain(rows))

    def write_graph(self, name: str, graph_def: bytes) -> None:
        """Writes a graph for TensorBoard, and waits. Any thread may call it."""
        self.writer.call(lambda: self.tensorboard.write_graph(name, graph_def))

    def drain_soon(self) -> None:
        """Asks for a drain, and does not wait. Any thread may call it, even in a finalizer."""
        self.writer.ask(self.drain)

    def write(self, rows: Rows) -> None:
        """Writes rows to their table, and hands them to the subscribers and the user's sinks."""
        # After a failure, the last checkpoint's own row may still find room.
        if not len(rows) or (self.failure is not None and rows.table != layout.CHECKPOINTS):
            return
        try:
            self.tables.write(rows)
        except (OSError, RunFolderError) as error:
            self._note_failure(error)
            return
        self.non_finite.write(rows)
        for subscriber in self._row_subscribers:
            subscriber(rows)
        self._user_sinks.write(rows)

    def drain(self, *extra: Rows) -> Counters:
        """Writes every step so far, and then `extra`. Returns the counters that they lead to."""
        taken = self.step_counts.read()
        outside = self._outside_counters(taken.train_steps)
        try:
            # A user's sink that calls the monitor is in the middle of a drain, and starts no other.
            if self._user_sinks.is_calling:
                for rows in extra:
                    self.write(rows)
            elif self._can_drain:
                self._write_up_to(taken.sequence_number, outside, extra)
        except BaseException as error:
            self._stop_draining(error)
        now = _with_own_counts(outside, self.own_progress())
        on_first_progress = self._on_first_progress
        if on_first_progress is not None and now.counts != self.at_start.counts:
            self._on_first_progress = None
            on_first_progress()
        return now

    def preview(self) -> Preview | None:
        """Returns a preview of the agent's training steps that follow the drain just made."""
        if self.failure is not None or self._user_sinks.is_calling:
            return None
        for buffer, plan in reversed(self._buffers.items()):
            if plan.phase == "train" and policy_names.is_own(plan.policy) and buffer.written():
                opened = self.recorder.open_episodes(plan)
                if Preview.is_possible(plan, opened):
                    return Preview(plan, opened, buffer.peek, buffer.written(), self._drained_up_to)
        return None

    def drain_if_crowded(self) -> bool:
        """Drains if a buffer is filling up, and returns whether it did."""
        if self.step_counts.read().sequence_number == self._drained_up_to:
            return False
        if not any(buffer.is_crowded() for buffer in self._buffers):
            return False
        self.drain()
        return True

    def catch_up(self, *, at_once: bool = False) -> Counters:
        """Drains, reads the workers' new episodes, and updates TensorBoard and MLflow.

        at_once: also does the work that is otherwise put off for a while, to save time.
        """
        now = self.drain()
        try:
            self.tables.require_intact()
        except RunFolderError as error:
            self._note_failure(error)
        worker_episodes = self.workers.new_episodes(may_lag=not at_once)
        if worker_episodes is not None:
            for subscriber in self._row_subscribers:
                subscriber(worker_episodes)
        if self.failure is None:
            self.tensorboard.keep_up(now, at_once=at_once)
        self.notable.keep_up(at_once=at_once)
        self.mlflow.keep_up(now)
        return now

    def flush(self) -> Counters:
        """Catches up at once, and flushes the user's sinks."""
        now = self.catch_up(at_once=True)
        self._user_sinks.flush()
        return now

    def mark_exception(self) -> None:
        """Lists the episodes in progress as cut off by an exception."""
        self.drain()
        if self.failure is None:
            self.notable.mark_exception()

    def own_progress(self) -> Progress:
        """Returns this process's counts, whether or not the tables have the rows."""
        if self._can_drain:
            return self.recorder.progress
        # The steps' types alone say what the buffers held.
        written = self.recorder.written_counts
        taken = self.step_counts.read().step_types
        counts = WrittenCounts(
            written.episodes, written.env_steps, written.step_types
        ).including_buffered(taken)
        episodes, env_steps = counts or (written.episodes, written.env_steps)
        return replace(self.recorder.progress, episodes=episodes, env_steps=env_steps)

    def log_unrecorded_episodes(self) -> None:
        """Says in train.log how many episodes have no row, and why."""
        unrecorded = self.recorder.unrecorded_episodes
        counts = [f"{count} ({cause})" for cause, count in unrecorded.items() if count]
        if counts:
            self._log.once(f"Episodes with steps but no row, since the start: {', '.join(counts)}.")

    def close(self) -> None:
        self.scalars.is_open = False
        self.notable.close()
        self._user_sinks.close()
        self.tensorboard.flush(for_the_last_time=True)
        self.recorder.close()
        self._buffers.clear()
        self.log_unrecorded_episodes()

    def _write_up_to(self, sequence_number: int, outside: Counters, extra: Sequence[Rows]) -> None:
        self._drained_up_to = sequence_number
        queued = list(self.scalars.take(sequence_number, self.tables.loss_fields))
        for queued_at, rows in queued:
            steps_before = queued_at if self._keeps_metrics_in_order else sequence_number
            self.recorder.drain(steps_before, outside)
            self.write(rows)
        self.recorder.drain(sequence_number, outside)
        for rows in extra:
            self.write(rows)
        for subscriber in self._drain_subscribers:
            subscriber(sequence_number)
        if self.failure is None:
            self.last_consistent = self._consistent_point()

    def _look_for_notable(self, rows: BlockRows) -> None:
        if self.failure is None:  # otherwise the tables lack these episodes
            self.notable.add(rows)

    def _outside_counters(self, train_steps: int) -> Counters:
        """Returns the counters without this process's own episodes and env steps."""
        episodes, env_steps = self.workers.totals()
        return Counters(episodes, env_steps, train_steps, self.seconds())

    def _consistent_point(self) -> ConsistentPoint:
        return ConsistentPoint(copy.deepcopy(self.recorder.progress), dict(self.tables.lengths))

    def _note_failure(self, error: BaseException) -> None:
        if self.failure is None:
            self.failure = error

    def _stop_draining(self, error: BaseException) -> None:
        """Handles a failure of the writer's own work, after which no buffer can be emptied."""
        self._note_failure(error)
        self._can_drain = False
        for buffer in self._buffers:
            buffer.close()


def _saved_notable(settings: Settings, state: RunState) -> dict[str, SavedPhase]:
    if state.notable is None and state.progress.next_episode_ids:
        return notable.recover(Source(settings.folder, settings.worker))
    return state.notable or {}


def _with_own_counts(outside: Counters, own: Progress) -> Counters:
    return outside._replace(
        episodes=outside.episodes + own.episodes, env_steps=outside.env_steps + own.env_steps
    )
