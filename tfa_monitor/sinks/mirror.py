"""Copies a run to its mirror in the background, and brings in its workers' tables."""

import threading
import time
from pathlib import Path

from tfa_monitor.store.log import Log
from tfa_monitor.store.mirror.copies import WorkerCopies
from tfa_monitor.store.mirror.identity import Identity
from tfa_monitor.store.mirror.journal import MAX_INTERVAL_SECONDS, Journal
from tfa_monitor.store.mirror.remote import Remote, describe_error
from tfa_monitor.store.mirror.upload import MirrorTaken, Uploader

_MIN_INTERVAL_SECONDS = 1.0
_INTERVAL_SHARE = 1 / 30
MAX_WAIT_SECONDS = 600.0
MAX_STALL_SECONDS = 60.0


class _Stopped(BaseException):
    """Ends a copy that nobody waits for any more."""


class Mirror:
    """Commits after each save, and at intervals in between. No call but `finish` ever waits.

    The interval grows with the time since the start. So a short run is seen at once, and a long
    one makes few requests.

    journal: the writer's own. It belongs to the copying thread from now on.
    workers: for a learner, the copies to keep up to date.
    """

    def __init__(
        self,
        folder: Path,
        remote: Remote,
        journal: Journal,
        identity: Identity,
        workers: WorkerCopies | None,
        log: Log,
    ) -> None:
        self._folder = folder
        self._remote = remote
        self._workers = workers
        self._log = log
        self._uploader = Uploader(folder, journal, identity, self._note_progress)
        self._started_at = time.monotonic()
        self._progress_at = self._started_at
        self._is_due = threading.Event()
        self._is_closing = threading.Event()
        self._is_stopped = False
        self._thread = threading.Thread(target=self._run, name="tfa_monitor mirror", daemon=True)

    def start(self) -> None:
        self._uploader.state.write(self._folder)
        self._thread.start()
        if self._workers is not None:
            name = "tfa_monitor workers"
            arguments = [self._workers]
            threading.Thread(target=self._follow, args=arguments, name=name, daemon=True).start()

    def copy_soon(self) -> None:
        """Has a save copied, without waiting for the interval."""
        self._is_due.set()

    def finish(self) -> None:
        """Waits for the last copy, unless that stalls or takes too long."""
        self._remote.keep_working_at_exit()
        began = time.monotonic()
        self._progress_at = began
        self._is_closing.set()
        self._is_due.set()
        try:
            self._thread.join(2)
            if self._thread.is_alive():
                self._log.announce(f"Waiting for the last copy to {self._remote.address}.")
            while self._thread.is_alive() and self._is_worth_waiting(began):
                self._thread.join(0.1)
        finally:
            self._is_stopped = True
        if self._thread.is_alive():
            has = self._uploader.state.checkpoint or "no checkpoint"
            self._log.announce(
                f"The last copy did not reach {self._remote.address}, which has {has}. Keep "
                f"{self._folder}: the next start there sends the rest.",
                "WARNING",
            )

    def _is_worth_waiting(self, began: float) -> bool:
        now = time.monotonic()
        return now - began < MAX_WAIT_SECONDS and now - self._progress_at < MAX_STALL_SECONDS

    def _interval(self) -> float:
        seconds = _INTERVAL_SHARE * (time.monotonic() - self._started_at)
        return min(max(seconds, _MIN_INTERVAL_SECONDS), MAX_INTERVAL_SECONDS)

    def _note_progress(self) -> None:
        if self._is_stopped:
            raise _Stopped
        self._progress_at = time.monotonic()

    def _run(self) -> None:
        try:
            while not self._is_stopped:
                self._is_due.clear()
                is_last = self._is_closing.is_set()
                interval = self._interval()
                is_complete = self._copy(None if is_last else interval)
                if is_last and is_complete:
                    return
                # However often the script saves, it must not have to share its Python all the time.
                self._is_closing.wait(_MIN_INTERVAL_SECONDS)
                if is_last and self._uploader.state.error:
                    time.sleep(_MIN_INTERVAL_SECONDS)
                elif not is_last:
                    self._is_due.wait(interval - _MIN_INTERVAL_SECONDS)
        except MirrorTaken as error:
            self._note_failure(str(error))
            self._log.announce(
                f"Nothing more is copied, since {error}. Training goes on.", "WARNING"
            )
        except _Stopped:
            pass

    def _copy(self, next_in_seconds: float | None) -> bool:
        """Makes one commit, and returns whether the mirror then has everything."""
        had_failed = self._uploader.state.error is not None
        try:
            is_complete = self._uploader.commit(next_in_seconds)
        except MirrorTaken:
            raise
        except Exception as error:
            if self._is_stopped:
                raise _Stopped from None
            self._log.failure(f"Copying to {self._remote.address}", error, "and is tried again")
            self._note_failure(describe_error(error))
            return False
        if had_failed:
            self._log.info(f"Copying to {self._remote.address} works again.")
        with self._log.best_effort(f"Deleting old checkpoints from {self._remote.address}"):
            self._uploader.delete_garbage()
        return is_complete

    def _note_failure(self, cause: str) -> None:
        state = self._uploader.state
        state.error = cause
        with self._log.best_effort("Noting the mirror's failure"):
            if self._folder.is_dir():
                state.write(self._folder)

    def _follow(self, workers: WorkerCopies) -> None:
        while not self._is_closing.wait(self._interval() / 2):
            update_workers(self._remote, workers, self._log)


def update_workers(remote: Remote, workers: WorkerCopies, log: Log) -> None:
    """Fetches what the workers have sent. One that fails stays where it was last seen."""
    with log.best_effort(f"Listing the workers in {remote.address}"):
        for worker in remote.workers():
            with log.best_effort(f"Fetching the tables of worker {worker}"):
                workers.update(worker)
