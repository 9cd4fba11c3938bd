"""One open run: its threads, sinks and saver, from the lock to the last flush."""

import time
import traceback
from contextlib import ExitStack, suppress
from dataclasses import asdict
from functools import partial
from typing import Any

from tfa_monitor.adapters import variables
from tfa_monitor.capture.stock_metrics import StockMetrics
from tfa_monitor.checkpoints import schedule
from tfa_monitor.checkpoints.saver import Saver
from tfa_monitor.errors import RunFolderError
from tfa_monitor.rows.recorder import Recorder
from tfa_monitor.rows.scalars import ScalarQueue
from tfa_monitor.session.attachments import Attachments
from tfa_monitor.session.loop import Loop
from tfa_monitor.session.progress_bar import RecentReturns
from tfa_monitor.session.start import Settings, open_folder
from tfa_monitor.sinks.non_finite import NonFiniteCheck
from tfa_monitor.sinks.tensorboard.graphs import write_graph
from tfa_monitor.sinks.tensorboard.projector import Projector
from tfa_monitor.sinks.tensorboard.sink import TensorBoardSink
from tfa_monitor.sinks.writer_thread import WriterThread
from tfa_monitor.store import layout, lock
from tfa_monitor.store.files import write_json
from tfa_monitor.store.log import Log
from tfa_monitor.store.read.workers import WorkerEpisodes
from tfa_monitor.store.rows import Sink
from tfa_monitor.store.schema import Counters

_OVERDUE_SECONDS = 30.0


class Session:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.final: Counters | None = None
        settings.folder.mkdir(parents=True, exist_ok=True)
        self._lock = lock.acquire(settings.folder)
        try:
            self._open(settings)
        except BaseException:
            self._lock.release()
            raise

    def _open(self, settings: Settings) -> None:
        adapter, saved, run_dir = settings.adapter, settings.saved, settings.run_dir
        self.log = log = Log(settings.folder)
        start, self._tables, config_is_news = open_folder(settings, log)
        state, board = start.state, layout.board_folder(run_dir, settings.worker)
        self.resumed_from = str(start.prefix) if start.prefix else None
        self.write_graph = partial(write_graph, board)
        self._workers = WorkerEpisodes(run_dir, state.workers) if settings.worker is None else None
        self._board = TensorBoardSink(board, state.counters, time.monotonic)
        if config_is_news:
            self._board.write_config(self._tables.manifest["config"])
        self._projector = Projector(settings.folder, board, settings.labels.nodes)
        self._non_finite, returns = NonFiniteCheck(log, state.first_non_finite), RecentReturns()
        # These follow the workers' episodes too, which are in no table of this process.
        self._followers: list[Sink] = [self._board, returns]
        self._follow_workers()  # before the score follows: other weights played these episodes
        self.saver: Saver | None = None
        if settings.worker is None:
            every, keep = settings.checkpoint_every, settings.keep
            self.saver = Saver(run_dir, saved, start, every, keep, self._tables, log)
            self._followers.append(self.saver.score)
        self.scalars = ScalarQueue(adapter.other_losses)
        self.recorder = Recorder(
            state.progress,
            [self._tables, self._non_finite, self._projector, *self._followers],
            self.scalars,
            self._workers.totals if self._workers else lambda: (0, 0),
            None if adapter.agent is None else adapter.agent.train_step_counter,
            log,
        )
        self.attachments = Attachments(
            adapter,
            saved.stock_metrics,
            settings.sampling,
            self.recorder,
            self._tables,
            self.write_graph,
            log,
        )
        self._at_start = self.counters()
        self._stock = StockMetrics(saved.stock_metrics, self.scalars, self._at_start, log)
        self.loop = Loop(settings.folder, self, state.progress, returns)
        self._due_since: float | None = None
        self._beat("running")
        self._writer = WriterThread(self.recorder, self._each_second)

    def counters(self) -> Counters:
        return self.final or self.recorder.counters()

    def require_open(self) -> None:
        if self.final is not None:
            raise RuntimeError(
                f"the Monitor of {self.settings.folder} is closed, or a newer one has taken over"
            )
        self.recorder.require_sound()

    def check_restored_variables(self, *, for_the_last_time: bool) -> None:
        saver, agent = self.saver, self.settings.adapter.agent
        if saver is None or saver.restored_checksum is None:
            return
        if variables.inspect(agent)[0] != saver.restored_checksum:
            self.log.warn(
                "The agent's variables have changed since they were restored. agent.initialize(), "
                "common.Checkpointer and train.Learner overwrite them: build the Monitor last."
            )
        if for_the_last_time:
            saver.restored_checksum = None

    def at_safe_point(self, now: Counters) -> None:
        self.require_open()
        if now.env_steps == (self.loop.last_safe_point or self._at_start).env_steps:
            self.attachments.warn_of_uncalled(at_end=False, resumed=bool(self.resumed_from))
        self._stock.log_if_due(now)
        if self.saver and (units := schedule.reached(self.saver.due, now)):
            self._save_unless_ruined(units[0])

    def save(self, reason: str, number: int = 0, options: Any = None) -> str:
        if self.saver is None or self._workers is None:
            raise RunFolderError("a worker saves no checkpoints: its learner does")
        with self.recorder.lock:
            now = self._flush()
            self.recorder.log_unrecorded_episodes()
            so_far = self.recorder.progress, self._non_finite.first, self._workers.position
            path = self.saver.save(reason, now, *so_far, number, options)
            self._projector.export(unless_fresh=True)
            self._beat("running")
        return path

    def _save_unless_ruined(self, reason: str) -> None:
        try:
            self.save(reason)
        except FloatingPointError as error:
            self.log.warn(f"Training has diverged: {error}.")

    def _flush(self) -> Counters:
        self._stock.log(self.counters())
        self.recorder.drain()
        self.recorder.require_sound()
        self._follow_workers()
        self._board.flush()
        now = self.counters()
        self.recorder.progress.seconds = now.seconds
        return now

    def _follow_workers(self) -> None:
        if self._workers and (rows := self._workers.new_episodes()) is not None:
            for sink in self._followers:
                sink.write(rows)

    def _each_second(self) -> None:
        self._follow_workers()
        self._beat("running")
        if self._lacks_safe_points():
            self._due_since = self._due_since or time.monotonic()
            if time.monotonic() - self._due_since > _OVERDUE_SECONDS:
                self.log.announce(schedule.OVERDUE, "WARNING")
                self._due_since = float("inf")

    def _lacks_safe_points(self) -> bool:
        if self.saver is None or self.loop.is_used:
            return False
        return bool(schedule.reached(self.saver.due, self.counters()))

    def _beat(self, state: str, error: str | None = None) -> None:
        now, progress = self.counters(), self.recorder.progress
        # A worker's counts are those of its rows, because it restarts from them.
        written = asdict(progress) if self.saver is None else {"iterations": progress.iterations}
        beat = {
            "state": state,
            "wall_time": time.time(),
            **now._asdict(),
            **written,
            "seconds": now.seconds,
            "limits": self.loop.limits,
            "next_checkpoint": self.saver.due if self.saver else {},
            "error": error,
            "first_non_finite": self._non_finite.first,
            "lengths": self._tables.lengths,
        }
        write_json(self.settings.folder / layout.STATUS, beat, durable=False)

    def pause(self, reason: str) -> None:
        self.close(save_as=reason, state="paused")

    def close(self, *, save_as: str | None, state: str, error: BaseException | None = None) -> None:
        """Saves only if `save_as` gives a reason. With an `error`, raises no second one."""
        if self.final is not None:
            return
        self._writer.stop()
        self.loop.close_bar()
        with ExitStack() as finally_:
            finally_.callback(self._lock.release)
            finally_.callback(self.loop.stop)
            try:
                self._wind_down(save_as)
            except BaseException as failure:
                self._report("failed", error or failure)
                if error is None:
                    raise
                error.add_note(f"While closing, tfa_monitor failed too: {failure!r}")
            else:
                self._report(state, error)

    def _wind_down(self, save_as: str | None) -> None:
        try:
            self.attachments.close()
            self.recorder.close()
            overdue, now = self._lacks_safe_points(), self._flush()
            iterations = self.recorder.progress.iterations
            if save_as and self.saver and not self.saver.is_current(now, iterations):
                self._save_unless_ruined(save_as)
            self._projector.export()
            self.recorder.log_unrecorded_episodes()
            if save_as == "exit":
                self._warn_of_what_never_came(overdue)
        finally:
            self.final = self.counters()

    def _warn_of_what_never_came(self, overdue: bool) -> None:
        if overdue:
            self.log.warn(schedule.OVERDUE)
        self.attachments.warn_of_uncalled(at_end=True, resumed=bool(self.resumed_from))
        for stream in self.recorder.streams:
            if stream.plan.probe and stream.observer.was_called:
                stream.plan.probe.warn_of_unseen_keys()
        if self.saver and self.counters()[:3] != self._at_start[:3]:
            self.saver.warn_if_unscored()

    def _report(self, state: str, error: BaseException | None) -> None:
        now = self.counters()
        with suppress(OSError):  # on a full disk, the caller must still get the first error
            if error is not None:
                self.log.info("".join(traceback.format_exception(error)), "ERROR")
            self._beat(state, None if error is None else f"{type(error).__name__}: {error}")
            say = self.log.announce if state == "paused" else self.log.info
            at = f"{now.episodes:,} episodes and {now.env_steps:,} env steps"
            say(f"{state.capitalize()} at {at}.")
