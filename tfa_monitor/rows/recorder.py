"""Puts the steps of all drivers in order, numbers them, and hands their rows to the sinks."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tfa_monitor.adapters.variables import reader
from tfa_monitor.capture.attachment import Attachment
from tfa_monitor.capture.buffer import Block, StepCounts
from tfa_monitor.errors import RunFolderError
from tfa_monitor.rows.episodes import LAST, EpisodeTracker
from tfa_monitor.rows.scalars import ScalarQueue
from tfa_monitor.rows.steps import BlockRows, amounts, amounts_per_step
from tfa_monitor.store.log import Log
from tfa_monitor.store.progress import Progress
from tfa_monitor.store.rows import Array, Rows, Sink
from tfa_monitor.store.schema import Counters


class Recorder:
    """`progress` counts what the sinks have been given; `counters` what has happened."""

    def __init__(
        self,
        progress: Progress,
        sinks: Sequence[Sink],
        scalars: ScalarQueue,
        workers: Callable[[], tuple[int, int]],
        train_step: Any,
        log: Log,
    ) -> None:
        self.progress = progress
        self._sinks, self._scalars, self._workers, self._log = sinks, scalars, workers, log
        self.counts = StepCounts()
        self.count_train_steps_by(train_step)
        self.streams: list[Attachment] = []
        self.lock = threading.RLock()
        self.failure: Exception | None = None
        self._trackers: dict[tuple[int, str], EpisodeTracker] = {}
        self._resumed_at = progress.episodes, progress.env_steps
        self._origin = time.monotonic() - progress.seconds
        self._drained = (0, 0, 0)
        self._unseen_endings = 0
        self._unrecorded: Counter[str] = Counter()

    def count_train_steps_by(self, variable: Any) -> None:
        self.train_step = variable
        self._reader = reader(self.counts.variable, *([] if variable is None else [variable]))

    def _read(self) -> tuple[tuple[int, int, int], int]:
        """The step counts' totals, and the train steps."""
        counts, *train_steps = self._reader()
        return self.counts.totals(counts), int(sum(train_steps))

    def add(self, stream: Attachment) -> None:
        tracker = EpisodeTracker(stream.batch_size, amounts_per_step(stream.plan.shapes))
        with self.lock:
            self._trackers.setdefault((id(stream.env), stream.plan.phase), tracker)
            self.streams = [*self.streams, stream]

    def seconds(self) -> float:
        return round(time.monotonic() - self._origin, 6)

    def counters(self) -> Counters:
        """Exact without waiting for the writer, since the graph counts steps as they happen."""
        (endings, steps, _), train_steps = self._read()
        if endings != self._drained[0] and any(
            tracker.may_end_unseen_episode
            for (_, phase), tracker in list(self._trackers.items())
            if phase == "train"
        ):
            self.drain()
        worker_episodes, worker_steps = self._workers()
        return Counters(
            self._resumed_at[0] + endings - self._unseen_endings + worker_episodes,
            self._resumed_at[1] + steps + worker_steps,
            train_steps,
            self.seconds(),
        )

    def is_crowded(self) -> bool:
        if self._read()[0] == self._drained:
            return False
        return any(4 * s.observer.buffer.size() >= s.observer.buffer.capacity for s in self.streams)

    def drain(self) -> None:
        """After a failure it still empties the buffers, so that no driver waits for ever."""
        with self.lock:
            counts, _ = self._read()
            for stream in self.streams:
                stream.pull()
            while self.streams:
                first, *others = sorted(self.streams, key=lambda stream: stream.next_tick)
                # A later step may have overtaken one that another buffer got after its pull.
                if first.next_tick > counts[2]:
                    break
                block = first.take_until(min([counts[2], *(s.next_tick - 1 for s in others)]))
                self.attempt(self._record, first, block)
            self._drained = counts
            for rows in self._scalars.take():
                self.attempt(self.write, rows)

    def attempt(self, task: Callable[..., None], *args: Any) -> None:
        """Keeps a failure for the caller's thread. Nothing is written after one."""
        if self.failure is None:
            try:
                task(*args)
            except Exception as error:
                self.failure = error

    def require_sound(self) -> None:
        if self.failure is not None:
            raise RunFolderError(f"recording has failed: {self.failure!r}") from self.failure

    def write(self, rows: Rows) -> None:
        if len(rows):
            with self.lock:
                for sink in self._sinks:
                    sink.write(rows)

    def _record(self, stream: Attachment, block: Block) -> None:
        plan, progress = stream.plan, self.progress
        tracker = self._trackers[id(stream.env), plan.phase]
        for (env, phase), other in self._trackers.items():
            if env == id(stream.env) and other is not tracker:
                self._unrecorded[f"{phase}, cut off by a reset"] += other.cut_open_episodes()
        tracker.hand_over(stream.chain.name)
        first_id = progress.next_episode_ids[plan.phase]
        types = block["step_type"], block["next_step_type"]
        accounts = tracker.account(*types, amounts(plan, block), first_id)
        others = (0, 0) if plan.phase == "train" else self._workers()
        _, train_steps = self._read()
        start = Counters(progress.episodes + others[0], progress.env_steps + others[1], train_steps)
        for rows in BlockRows(plan, block, accounts, tracker, start, self._running_times):
            self.write(rows)
        finished = int(np.count_nonzero(accounts.finished))
        unseen = int(np.count_nonzero(types[1] == LAST)) - finished
        progress.next_episode_ids[plan.phase] += accounts.started
        self._unrecorded[f"{plan.phase}, cut off by a reset"] += accounts.cut
        self._unrecorded[f"{plan.phase}, begun before the monitor saw them"] += unseen
        if plan.phase == "train":
            progress.episodes += finished
            progress.env_steps += int(np.count_nonzero(accounts.real))
            self._unseen_endings += unseen

    def _running_times(self, wall_times: Array) -> Array:
        return np.round(wall_times - time.time() + self.seconds(), 6)

    def log_unrecorded_episodes(self) -> None:
        counts = [f"{count} ({why})" for why, count in self._unrecorded.items() if count]
        if counts:
            self._log.once(f"Episodes with steps but no row, since the start: {', '.join(counts)}.")

    def close(self) -> None:
        self.drain()
        for stream in self.streams:
            stream.close()
        for (_, phase), tracker in self._trackers.items():
            self._unrecorded[f"{phase}, still open at the end"] += tracker.cut_open_episodes()
